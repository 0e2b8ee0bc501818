package testrig

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/internal/faultnet"
)

// A layout is how the members of a cluster reach each other.
type layout struct {
	members []peerAddress
	// observerMasterPort is where followers listen for observers, or zero.
	observerMasterPort int
}

// A peerAddress has a port for each of [Service.peerPorts].
type peerAddress struct {
	host  string
	ports []int
}

// A switchboard carries the traffic between containers through this process,
// where each direction of each link has a valve. It listens on the gateway of
// the members' private network, with a port for each port of each member, and
// knows a sender by its address. So all members have the same list of members,
// as etcd requires. Each listens on the same port numbers as its relays.
type switchboard struct {
	network    *peerNetwork
	valves     [][]faultnet.Valve // by sender, then receiver
	forwarders []*forwarder
	// fixedPort, if set, is where members listen instead.
	fixedPort uint16
}

func newSwitchboard(network *peerNetwork, members int) *switchboard {
	s := &switchboard{network: network, valves: make([][]faultnet.Valve, members)}
	for i := range s.valves {
		s.valves[i] = make([]faultnet.Valve, members)
	}
	return s
}

// wire opens the relays that a cluster needs, and says where they are.
func (s *switchboard) wire(service *Service, options Options) (l layout, err error) {
	if service.peersUseClientPort {
		s.fixedPort = service.clientPort.Num()
	}
	for member := range s.valves {
		address := peerAddress{host: s.network.gateway().String(), ports: make([]int, len(service.peerPorts))}
		for i := range address.ports {
			if address.ports[i], err = s.open(func() int { return member }, dialPatiently); err != nil {
				return l, err
			}
		}
		l.members = append(l.members, address)
	}
	if options.ChainedObservers > 0 {
		// An observer tries this one port on each voter in turn, and here the
		// voters all have one address. So the relay takes the turns.
		var turn atomic.Int64
		l.observerMasterPort, err = s.open(func() int { return int(turn.Add(1)) % options.voters() }, dialTCP)
	}
	return l, err
}

// Members listen on their relays' port numbers, so those lie below the ports that the kernel
// picks from. In a container it gives those to outgoing connections and to Docker's name server.
const firstRelayPort, lastRelayPort = 20000, 20999

// open starts a relay on the first port that is free.
func (s *switchboard) open(receiver func() int, dial func(context.Context, string) (net.Conn, error)) (_ int, err error) {
	for port := uint16(firstRelayPort); port <= lastRelayPort; port++ {
		var f *forwarder
		f, err = forward(netip.AddrPortFrom(s.network.gateway(), port), func(from net.Addr) route {
			return s.route(s.sender(from), receiver(), port, dial)
		})
		if err == nil {
			s.forwarders = append(s.forwarders, f)
			return int(port), nil
		}
	}
	return 0, fmt.Errorf("%w: stalls between containers need Docker's bridges on this host, as on Linux (%w)", ErrMissing, err)
}

func (s *switchboard) route(sender, receiver int, port uint16, dial func(context.Context, string) (net.Conn, error)) route {
	if sender < 0 {
		// A member that has left the network gets here by its default route. It must hear nothing.
		shut := new(faultnet.Valve)
		faultnet.Shut(shut)
		return route{out: shut, back: shut}
	}
	target := netip.AddrPortFrom(s.network.address(receiver), cmp.Or(s.fixedPort, port)).String()
	return route{
		dial: func(ctx context.Context) (net.Conn, error) { return dial(ctx, target) },
		out:  &s.valves[sender][receiver], back: &s.valves[receiver][sender],
	}
}

// sender returns the member that has the address, or -1.
func (s *switchboard) sender(from net.Addr) int {
	ip := from.(*net.TCPAddr).AddrPort().Addr().Unmap()
	for member := range s.valves {
		if s.network.address(member) == ip {
			return member
		}
	}
	return -1
}

// dialPatiently repeats a refused dial for a moment, as a ZooKeeper follower
// does while its new leader opens its port. Through a relay the follower sees
// no refusal, only a hang-up, and would start another election.
func dialPatiently(ctx context.Context, addr string) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err = poll(ctx, func() (err error) {
		conn, err = dialTCP(ctx, addr)
		return err
	})
	return conn, err
}

func (s *switchboard) close() {
	for _, f := range s.forwarders {
		f.close()
	}
}
