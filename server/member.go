package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/conclave-go/conclave/server/internal/replica"
)

// A Member is one server of an ensemble.
type Member struct {
	ID int64
	// PeerAddress is the host:port at which the other members reach it.
	PeerAddress string
	// ElectionPort is never opened, since elections use PeerAddress. It is kept for
	// the clients that read it from /zookeeper/config.
	ElectionPort int
	// Observer members serve clients but do not vote.
	Observer bool
	// ClientAddress is the host:port that /zookeeper/config gives to clients. It may be empty.
	ClientAddress string
}

// ParseMember reads a member in ZooKeeper's form:
//
//	server.ID=host:peerPort:electionPort[:participant|:observer][;[clientHost:]clientPort]
func ParseMember(line string) (Member, error) {
	m, err := parseMember(line)
	if err != nil {
		return Member{}, fmt.Errorf("member %q: %w", line, err)
	}
	return m, nil
}

var errMemberForm = errors.New("want server.ID=host:peerPort:electionPort[:participant|:observer][;[clientHost:]clientPort]")

func parseMember(line string) (m Member, err error) {
	key, value, _ := strings.Cut(line, "=")
	id, ok := strings.CutPrefix(strings.TrimSpace(key), "server.")
	if m.ID, err = strconv.ParseInt(id, 10, 64); !ok || err != nil || m.ID < 0 {
		return m, errMemberForm
	}
	if strings.Contains(value, "|") {
		return m, errors.New("a member may have only one peer address")
	}
	peer, client, hasClient := strings.Cut(value, ";")
	rest, last := cutLast(strings.TrimSpace(peer))
	if m.Observer = strings.EqualFold(last, "observer"); m.Observer || strings.EqualFold(last, "participant") {
		rest, last = cutLast(rest)
	}
	election, err := strconv.ParseUint(last, 10, 16)
	if m.PeerAddress, m.ElectionPort = rest, int(election); err != nil || !validAddress(m.PeerAddress) {
		return m, errMemberForm
	}
	if m.ClientAddress = strings.TrimSpace(client); hasClient {
		if !strings.Contains(m.ClientAddress, ":") {
			m.ClientAddress = "0.0.0.0:" + m.ClientAddress
		}
		if !validAddress(m.ClientAddress) {
			return m, errMemberForm
		}
	}
	return m, nil
}

func cutLast(s string) (before, after string) {
	i := strings.LastIndexByte(s, ':')
	return s[:max(i, 0)], s[i+1:]
}

func validAddress(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r == ';' || r == ',' }) {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}

// String returns the member in the form that ParseMember reads.
func (m Member) String() string {
	role := "participant"
	if m.Observer {
		role = "observer"
	}
	line := fmt.Sprintf("server.%d=%s:%d:%s", m.ID, m.PeerAddress, m.ElectionPort, role)
	if m.ClientAddress != "" {
		line += ";" + m.ClientAddress
	}
	return line
}

// A replica.Member's Info is stored. It is "electionPort;clientAddress".
func toReplicaMembers(members []Member) (converted []replica.Member) {
	for _, m := range members {
		info := strconv.Itoa(m.ElectionPort) + ";" + m.ClientAddress
		converted = append(converted, replica.Member{ID: replica.ID(m.ID), Addr: m.PeerAddress, Observer: m.Observer, Info: info})
	}
	return converted
}

func fromReplicaMembers(members []replica.Member) (converted []Member) {
	for _, m := range members {
		if m.Addr == "" {
			continue // a standalone server is nobody's peer
		}
		port, client, _ := strings.Cut(m.Info, ";")
		election, _ := strconv.Atoi(port)
		converted = append(converted, Member{int64(m.ID), m.Addr, election, m.Observer, client})
	}
	slices.SortFunc(converted, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return converted
}
