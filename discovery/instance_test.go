package discovery

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/recipes"
)

func TestVersion1(t *testing.T) {
	stored := check.Must(os.ReadFile("testdata/v1.json"))(t)
	want := Instance{
		Service: "orders", ID: "a", Address: "10.0.0.5:8080", TLSPort: 8443, Weight: 3, Draining: true,
		Metadata: map[string]string{"zone": "west"}, Registered: time.UnixMilli(1700000000123).UTC(), Payload: []byte(`"note"`),
	}
	if got := check.Must(decode("/services/orders/a", stored))(t); !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, want %+v", got, want)
	}
	if got := check.Must(encode(want))(t); string(got) != string(stored) {
		t.Errorf("wrote %s, want %s", got, stored)
	}
}

func TestOthersEntries(t *testing.T) {
	for data, want := range map[string]string{
		`{"name":"s","address":"h","port":80,"enabled":true,"future":[1]}`: "h:80",
		`{"name":"s","address":"h","port":null,"sslPort":443}`:             "h:443",
		`{"name":"s","address":"fe80::1","port":80}`:                       "[fe80::1]:80",
		`{"name":"s","address":null,"port":80}`:                            "",
		"{\r\n \"address\": \"h\"\r\n}\r\n":                                "",
	} {
		if got := check.Must(decode("/s/id", []byte(data)))(t); got.Address != want || got.Weight != 1 || got.Draining {
			t.Errorf("%s gave %+v", data, got)
		}
	}
	for data, cause := range map[string]string{
		`10.0.0.5:80`:               "invalid character",
		`null`:                      "no \"name\"",
		`{"name":"s","port":70000}`: "port",
		`{"name":"s","weight":-1}`:  "weight",
		`{"name":"s","conclave":2}`: "upgrade",
	} {
		if _, err := decode("/s/id", []byte(data)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gave %v, want a word about %q", data, err, cause)
		}
	}
}

func TestBadInstances(t *testing.T) {
	for _, address := range []string{"", "host", ":80", "0.0.0.0:80", "[::]:80", "h:0", "h:65536", "h:http", "http://h:80", " h:80", "u@h:80"} {
		check.Is(t, check.Err(encode(Instance{Address: address})), recipes.ErrInvalid)
	}
	for _, bad := range []Instance{
		{Weight: -1}, {Weight: MaxWeight + 1}, {TLSPort: 1 << 16}, {Metadata: map[string]string{"k": "\xff"}},
		{Payload: []byte("{")}, {Payload: []byte(`{"zone":"west"}`)},
	} {
		bad.Address = "h:80"
		check.Is(t, check.Err(encode(bad)), recipes.ErrInvalid)
	}
}
