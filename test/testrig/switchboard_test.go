package testrig

import (
	"net/netip"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
)

func TestMembersListenWhereTheKernelPicksNoPort(t *testing.T) {
	const firstEphemeralPort = 32768 // in a new container
	s := newSwitchboard(&peerNetwork{subnet: netip.MustParsePrefix("127.0.0.0/28")}, 4)
	defer s.close()
	l := check.Must(s.wire(ZooKeeper, Options{Members: 3, ChainedObservers: 1}))(t)
	ports := map[int]bool{l.observerMasterPort: true}
	for _, member := range l.members {
		for _, port := range member.ports {
			ports[port] = true
		}
	}
	check.Equal(t, len(ports), 9)
	for port := range ports {
		if port >= firstEphemeralPort {
			t.Errorf("a member may find its port %d taken", port)
		}
	}
}
