package testrig

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
)

func TestFaultsMoveTheLeader(t *testing.T) {
	for _, service := range []*Service{ZooKeeper, Etcd} {
		t.Run(service.Name, func(t *testing.T) {
			t.Parallel()
			cluster := Start(t, service, Options{Members: 3})
			for _, fault := range []struct {
				name     string
				do, undo func(*Member, context.Context) error
			}{
				{"cut", (*Member).CutFromPeers, (*Member).RejoinPeers},
				{"pause", (*Member).Pause, (*Member).Resume},
				{"kill", (*Member).Kill, (*Member).Start},
				{"stop", (*Member).Stop, (*Member).Start},
			} {
				ctx, cancel := context.WithTimeout(t.Context(), dockerTimeout)
				defer cancel()
				old, err := cluster.Leader(ctx)
				check.OK(t, err)
				t.Log(fault.name, old)
				check.OK(t, fault.do(old, ctx))
				check.OK(t, poll(ctx, func() error {
					leader, err := cluster.Leader(ctx)
					if leader == old {
						return errors.New("the leader has not changed")
					}
					return err
				}))
				if fault.name == "cut" && !answers(t, old.Addr(), time.Minute) {
					t.Error("clients cannot reach a member that is cut only from its peers")
				}
				check.OK(t, fault.undo(old, ctx))
				check.OK(t, cluster.WaitReady(ctx))
			}
			checkCutFromClients(t, cluster.Members[0])
			checkPortsAreOnLoopback(t, cluster.Members[0])
		})
	}
}

func checkCutFromClients(t *testing.T, m *Member) {
	m.CutFromClients()
	if answers(t, m.Addr(), 300*time.Millisecond) {
		t.Error("a member that is cut from its clients answered one")
	}
	m.RejoinClients()
	if !answers(t, m.Addr(), time.Minute) {
		t.Error("a member that rejoined its clients does not answer")
	}
}

func checkPortsAreOnLoopback(t *testing.T, m *Member) {
	info, err := m.container.Inspect(t.Context())
	check.OK(t, err)
	for port, bindings := range info.NetworkSettings.Ports {
		for _, binding := range bindings {
			if !binding.HostIP.IsLoopback() {
				t.Errorf("port %s is published on %s", port, binding.HostIP)
			}
		}
	}
}

// answers sends what ZooKeeper takes for a command and etcd for an HTTP request.
func answers(t *testing.T, addr string, patience time.Duration) bool {
	conn, err := net.Dial("tcp", addr)
	check.OK(t, err)
	defer conn.Close()
	check.OK(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, "ruok / HTTP/1.0\r\n\r\n")
	check.OK(t, err)
	_, err = conn.Read(make([]byte, 1))
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

func TestMissingImageSaysHowToGetIt(t *testing.T) {
	_, err := sharedEngine()
	Require(t, err)
	t.Setenv("CONCLAVE_TEST_ETCD_IMAGE", "conclave-test/absent:local")
	_, err = Launch(t.Context(), Etcd, Options{})
	if !errors.Is(err, ErrMissing) || !strings.Contains(err.Error(), "build-images.sh") {
		t.Fatalf("got %v", err)
	}
}
