package discovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/conclave-go/conclave/recipes"
)

// MaxWeight is the largest weight of an instance.
const MaxWeight = 1_000_000

// An Instance is one process that offers a service.
type Instance struct {
	// Service is the name that callers ask for. Case matters.
	Service string
	// ID is unique within the service. Register makes one up if it is empty.
	ID string
	// Address is the host:port at which callers reach the instance. It is empty
	// for an entry that another library registered without a host or a port.
	Address string
	// TLSPort, if not zero, is the port on the same host for https. If it is
	// the port in Address, the instance has no plain one.
	TLSPort int
	// Weight is its share of the calls under [Weighted] and [ConsistentHash],
	// up to [MaxWeight]. Zero means 1.
	Weight int
	// Metadata is for callers, such as a zone or a version.
	Metadata map[string]string
	// Draining instances are listed but not picked.
	Draining bool
	// Registered is when Register was called, by the instance's clock.
	Registered time.Time
	// Payload is Curator's payload, as JSON. Java cannot read an object unless
	// its "@class" field names a class.
	Payload json.RawMessage
}

// A record is Curator's ServiceInstance. Weight and metadata are extra fields,
// which Java ignores; as a payload they would fail every reader that expects
// a class of its own.
type record struct {
	Name        string          `json:"name"`
	ID          string          `json:"id"`
	Address     string          `json:"address"`
	Port        *uint16         `json:"port"`
	SSLPort     *uint16         `json:"sslPort"`
	Payload     json.RawMessage `json:"payload"`
	Registered  int64           `json:"registrationTimeUTC"`
	ServiceType string          `json:"serviceType"`
	URISpec     json.RawMessage `json:"uriSpec"`
	Enabled     *bool           `json:"enabled,omitempty"`

	Format   int               `json:"conclave"`
	Weight   int               `json:"weight"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

const formatVersion = 1

func encode(i Instance) ([]byte, error) {
	r, err := recordOf(i)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", recipes.ErrInvalid, err)
	}
	return json.Marshal(r)
}

func recordOf(i Instance) (record, error) {
	host, port, err := splitAddress(i.Address)
	if err != nil {
		return record{}, err
	}
	if i.TLSPort < 0 || i.TLSPort > math.MaxUint16 {
		return record{}, fmt.Errorf("the TLS port %d is not from 1 to 65535", i.TLSPort)
	}
	for key, value := range i.Metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return record{}, fmt.Errorf("the metadata at %q is not UTF-8", key)
		}
	}
	r := record{
		Name: i.Service, ID: i.ID, Address: host, Registered: i.Registered.UnixMilli(), ServiceType: "DYNAMIC",
		Format: formatVersion, Weight: cmp.Or(i.Weight, 1), Metadata: i.Metadata,
	}
	if int(port) != i.TLSPort {
		r.Port = &port
	}
	if i.TLSPort != 0 {
		r.SSLPort = new(uint16(i.TLSPort))
	}
	if i.Draining {
		r.Enabled = new(false)
	}
	if len(i.Payload) > 0 {
		r.Payload = i.Payload
	}
	return r, errors.Join(checkWeight(i.Weight), checkPayload(i.Payload))
}

func splitAddress(address string) (host string, port uint16, _ error) {
	host, digits, err := net.SplitHostPort(address)
	number, numberErr := strconv.ParseUint(digits, 10, 16)
	switch {
	case err != nil || numberErr != nil || number == 0 || strings.ContainsAny(host, "/@ \t\r\n"):
		return "", 0, fmt.Errorf("the address %q is not a host and a port, as in 10.0.0.5:8080", address)
	case host == "" || net.ParseIP(host).IsUnspecified():
		return "", 0, fmt.Errorf("the address %q is one to listen on; give the host that callers reach", address)
	}
	return host, uint16(number), nil
}

func checkWeight(weight int) error {
	if weight < 0 || weight > MaxWeight {
		return fmt.Errorf("the weight %d is not from 1 to %d", weight, MaxWeight)
	}
	return nil
}

// checkPayload refuses what would fail a Java caller's whole query.
func checkPayload(payload json.RawMessage) error {
	if len(payload) > 0 && !json.Valid(payload) {
		return errors.New("the payload is not JSON")
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(payload, &object) == nil && object != nil && object["@class"] == nil {
		return errors.New(`the payload is an object with no "@class", which Java cannot read; use Metadata instead`)
	}
	return nil
}

// decode takes the service and the ID from the path, which makes them unique.
func decode(nodePath string, data []byte) (Instance, error) {
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return Instance{}, err
	}
	switch {
	case r.Format > formatVersion:
		return Instance{}, fmt.Errorf("it has format %d; upgrade this program", r.Format)
	case r.Name == "" && r.Address == "":
		return Instance{}, errors.New(`it has no "name" and no "address"`)
	}
	if err := checkWeight(r.Weight); err != nil {
		return Instance{}, err
	}
	i := Instance{
		Service: path.Base(path.Dir(nodePath)), ID: path.Base(nodePath), Weight: cmp.Or(r.Weight, 1),
		Metadata: r.Metadata, Draining: r.Enabled != nil && !*r.Enabled, Registered: time.UnixMilli(r.Registered).UTC(),
	}
	if r.SSLPort != nil {
		i.TLSPort = int(*r.SSLPort)
	}
	port := i.TLSPort
	if r.Port != nil && *r.Port != 0 {
		port = int(*r.Port)
	}
	if r.Address != "" && port != 0 {
		i.Address = net.JoinHostPort(strings.Trim(r.Address, "[]"), strconv.Itoa(port))
	}
	if string(r.Payload) != "null" {
		i.Payload = r.Payload
	}
	return i, nil
}

// TLSAddress is the host with TLSPort, or Address if there is no such port.
func (i Instance) TLSAddress() string {
	host, _, err := net.SplitHostPort(i.Address)
	if err != nil || i.TLSPort == 0 {
		return i.Address
	}
	return net.JoinHostPort(host, strconv.Itoa(i.TLSPort))
}
