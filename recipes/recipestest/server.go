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
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/memcluster"
	"github.com/conclave-go/conclave/server"
)

// patience bounds a step that is quick unless something is wrong.
const patience = memcluster.Patience

// A Server is a single server or an ensemble. Call its methods from the test's
// own goroutine, as they may fail the test.
type Server struct {
	t       testing.TB
	cluster *memcluster.Cluster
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
	return &Server{t: t, cluster: memcluster.Start(t, members, configure)}
}

func configure(cfg *server.Config) {
	cfg.TTLNodes, cfg.MaxSessionTimeout, cfg.ContainerCheckInterval = true, 24*time.Hour, 10*time.Second
	if len(cfg.Members) == 0 {
		cfg.TickTime, cfg.MinSessionTimeout = 0, 100*time.Millisecond
	} else {
		// Holds need a session timeout of two ticks, for followers to report in time.
		cfg.MinSessionTimeout = 2 * cfg.TickTime
	}
}

func (s *Server) must(err error) {
	if err != nil {
		s.t.Helper()
		s.t.Fatal("recipestest:", err)
	}
}

// Start starts every member that is stopped, with the data it had, and waits
// until all are serving.
func (s *Server) Start() {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.must(s.cluster.StartAll(ctx))
}

// Stop stops every member. Sessions are kept, and their timeouts start afresh
// at Start.
func (s *Server) Stop() {
	for _, m := range s.cluster.Members {
		if err := m.Stop(); err != nil {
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
	for _, m := range s.cluster.Members {
		s.must(m.Wipe())
	}
	s.Start()
}

// KillLeader stops the leader as a crash would, with no handover. Start brings
// it back.
func (s *Server) KillLeader() {
	s.t.Helper()
	s.must(s.leader().Kill(context.Background()))
}

func (s *Server) leader() *memcluster.Member {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	leader, err := s.cluster.Leader(ctx)
	if err != nil {
		s.t.Fatalf("recipestest: %v; are most members stopped?", err)
	}
	return leader
}
