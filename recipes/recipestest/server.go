// Package recipestest gives a test its own server, and faults on demand.
//
//	client := recipestest.NewClient(t)
//	mutex := lock.NewMutex(client.Client, "/orders/17")
//
// The server is Conclave's own, on a network in memory, and everything is
// cleaned up when the test ends. It works inside testing/synctest, where
// timeouts take no real time. Unlike a real service it grants session
// timeouts down to 100 ms (an ensemble, 1 s), and does not wait for the disk.
package recipestest

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/faultnet"
	"github.com/conclave-go/conclave/internal/memnet"
	"github.com/conclave-go/conclave/server"
)

// patience bounds a step that is quick unless something is wrong.
const patience = time.Minute

// A Server is a single server or an ensemble. Call its methods from the test's
// own goroutine, as they may fail the test.
type Server struct {
	t       testing.TB
	network memnet.Network
	members []*member
	// links[a][b] carries the connections that member a opens to member b.
	links [][]*faultnet.Network

	mu sync.Mutex // guards each member's server
}

type member struct {
	dir    string
	server *server.Server // nil while stopped
}

// NewServer starts an empty server.
func NewServer(t testing.TB) *Server {
	t.Helper()
	return NewEnsemble(t, 1)
}

// NewEnsemble starts an empty ensemble of 1, 3, 5 or 7 members.
func NewEnsemble(t testing.TB, members int) *Server {
	t.Helper()
	if members < 1 || members > 7 || members%2 == 0 {
		t.Fatalf("recipestest: an ensemble has 1, 3, 5 or 7 members, not %d", members)
	}
	s := &Server{t: t}
	for range members {
		s.members = append(s.members, &member{dir: t.TempDir()})
		links := make([]*faultnet.Network, members)
		for i := range links {
			links[i] = faultnet.New(s.network.Dial)
			t.Cleanup(links[i].Close)
		}
		s.links = append(s.links, links)
	}
	t.Cleanup(s.Stop)
	s.Start()
	return s
}

func clientAddress(index int) string { return fmt.Sprintf("member%d:2181", index+1) }
func peerAddress(index int) string   { return fmt.Sprintf("member%d:2888", index+1) }

func (s *Server) url() string {
	hosts := make([]string, len(s.members))
	for i := range hosts {
		hosts[i] = clientAddress(i)
	}
	return "zk://" + strings.Join(hosts, ",")
}

func (s *Server) must(err error) {
	if err != nil {
		s.t.Helper()
		s.t.Fatal("recipestest:", err)
	}
}

func (s *Server) running(index int) *server.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[index].server
}

// Start starts every member that is stopped, with the data it had, and waits
// until all are serving.
func (s *Server) Start() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for i, m := range s.members {
		if s.running(i) == nil {
			started, err := server.Start(ctx, s.config(i))
			s.must(err)
			s.mu.Lock()
			m.server = started
			s.mu.Unlock()
		}
	}
	for i := range s.members {
		s.must(s.running(i).WaitReady(ctx))
	}
}

func (s *Server) config(index int) server.Config {
	listener, err := s.network.Listen(clientAddress(index))
	s.must(err)
	cfg := server.Config{
		DataDir: s.members[index].dir, NoSync: true, Listener: listener, TTLNodes: true,
		MinSessionTimeout: 100 * time.Millisecond, MaxSessionTimeout: 24 * time.Hour, ContainerCheckInterval: 10 * time.Second,
	}
	if len(s.members) == 1 {
		return cfg
	}
	// Holds need a session timeout of two ticks, for followers to report in time.
	cfg.ID, cfg.TickTime, cfg.MinSessionTimeout = int64(index+1), 500*time.Millisecond, time.Second
	cfg.PeerListener, err = s.network.Listen(peerAddress(index))
	s.must(err)
	links := make(map[string]*faultnet.Network)
	for i := range s.members {
		cfg.Members = append(cfg.Members, server.Member{ID: int64(i + 1), PeerAddress: peerAddress(i)})
		links[peerAddress(i)] = s.links[index][i]
	}
	cfg.DialPeer = func(ctx context.Context, address string) (net.Conn, error) {
		return links[address].Dial(ctx, "tcp", address)
	}
	return cfg
}

// Stop stops every member. Sessions are kept, and their timeouts start afresh
// at Start.
func (s *Server) Stop() {
	for i := range s.members {
		s.stop(i)
	}
}

func (s *Server) stop(index int) {
	s.mu.Lock()
	stopping := s.members[index].server
	s.members[index].server = nil
	s.mu.Unlock()
	if stopping != nil {
		if err := stopping.Close(); err != nil {
			s.t.Error("recipestest:", err)
		}
	}
}

// Restart is Stop, then Start.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

// Wipe restarts with all data and sessions lost.
func (s *Server) Wipe() {
	s.t.Helper()
	s.Stop()
	for _, m := range s.members {
		s.must(os.RemoveAll(m.dir))
	}
	s.Start()
}

// KillLeader stops the leader as a crash would, with no handover. Start brings
// it back.
func (s *Server) KillLeader() {
	s.t.Helper()
	leader := s.leader()
	var links []*faultnet.Network
	for other := range s.members {
		links = append(links, s.links[leader][other], s.links[other][leader])
	}
	for _, link := range links {
		link.Partition()
		link.Disconnect()
	}
	s.stop(leader)
	for _, link := range links {
		link.Heal()
	}
}

func (s *Server) leader() int {
	s.t.Helper()
	for began := time.Now(); time.Since(began) < patience; time.Sleep(time.Millisecond) {
		for i := range s.members {
			if m := s.running(i); m != nil && (len(s.members) == 1 || m.Status().Mode == server.Leader) {
				return i
			}
		}
	}
	s.t.Fatal("recipestest: there is no leader; are most members stopped?")
	return 0
}
