// Package memcluster runs the bundled server, alone or as an ensemble, on a
// network in memory whose links fail on demand. It works inside
// testing/synctest, and has the faults of package testrig under the same names.
package memcluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/faultnet"
	"github.com/conclave-go/conclave/internal/memnet"
	"github.com/conclave-go/conclave/server"
)

// Patience bounds a step that is quick unless something is wrong.
const Patience = time.Minute

// A Cluster lasts as long as its test.
type Cluster struct {
	Members []*Member
	// Network reaches the members directly, where [Member.Pause] has no effect.
	Network memnet.Network

	adjust func(*server.Config)
}

// A Member is one server.
type Member struct {
	cluster *Cluster
	id      int64
	dir     string
	server  atomic.Pointer[server.Server] // nil while stopped
	clients *faultnet.Network
	toPeer  map[string]*faultnet.Network // by the peer's address
}

// Start returns when every member serves. If adjust is not nil, it edits a
// member's configuration at each start.
func Start(t testing.TB, members int, adjust func(*server.Config)) *Cluster {
	t.Helper()
	c := &Cluster{adjust: adjust}
	newLink := func() *faultnet.Network {
		link := faultnet.New(c.Network.Dial)
		t.Cleanup(link.Close)
		return link
	}
	for i := range members {
		c.Members = append(c.Members, &Member{cluster: c, id: int64(i + 1), dir: t.TempDir(), clients: newLink()})
	}
	for _, m := range c.Members {
		m.toPeer = make(map[string]*faultnet.Network)
		for _, peer := range c.Members {
			m.toPeer[peer.peerAddr()] = newLink()
		}
	}
	for _, m := range c.Members {
		t.Cleanup(func() { check.OK(t, m.Kill(context.Background())) })
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	check.OK(t, c.StartAll(ctx))
	return c
}

// StartAll starts the members that are stopped, and waits until all serve.
func (c *Cluster) StartAll(ctx context.Context) error {
	for _, m := range c.Members {
		if m.Server() == nil {
			if err := m.Start(ctx); err != nil {
				return err
			}
		}
	}
	return c.waitReady(ctx)
}

func (c *Cluster) waitReady(ctx context.Context) error {
	for _, m := range c.Members {
		if err := m.Server().WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// URL names every member.
func (c *Cluster) URL() string {
	hosts := make([]string, len(c.Members))
	for i, m := range c.Members {
		hosts[i] = m.Addr()
	}
	return "zk://" + strings.Join(hosts, ",")
}

// Dial connects a client to the member that has the address.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	for _, m := range c.Members {
		if m.Addr() == address {
			return m.clients.Dial(ctx, network, address)
		}
	}
	return c.Network.Dial(ctx, network, address)
}

// Leader waits until exactly one member says that it leads, and returns it.
func (c *Cluster) Leader(ctx context.Context) (*Member, error) {
	for {
		var leaders []*Member
		for _, m := range c.Members {
			if s := m.Server(); s != nil && (len(c.Members) == 1 || s.Status().Mode == server.Leader) {
				leaders = append(leaders, m)
			}
		}
		if len(leaders) == 1 {
			return leaders[0], nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return nil, fmt.Errorf("%d members lead: %w", len(leaders), ctx.Err())
		}
	}
}

// Addr is where clients reach the member through [Cluster.Dial].
func (m *Member) Addr() string { return fmt.Sprintf("member%d:2181", m.id) }

func (m *Member) peerAddr() string { return fmt.Sprintf("member%d:2888", m.id) }

// Server is nil while the member is stopped.
func (m *Member) Server() *server.Server { return m.server.Load() }

// Start starts a member with the data that it had. It does not wait for a quorum.
func (m *Member) Start(ctx context.Context) (err error) {
	c := m.cluster
	cfg := server.Config{DataDir: m.dir, NoSync: true, TickTime: 500 * time.Millisecond, MaxSessionTimeout: time.Hour, MaxConnectionsPerIP: -1}
	if cfg.Listener, err = c.Network.Listen(m.Addr()); err != nil {
		return err
	}
	if len(c.Members) > 1 {
		if cfg.PeerListener, err = c.Network.Listen(m.peerAddr()); err != nil {
			return err
		}
		cfg.ID = m.id
		for _, peer := range c.Members {
			cfg.Members = append(cfg.Members, server.Member{ID: peer.id, PeerAddress: peer.peerAddr()})
		}
		cfg.DialPeer = func(ctx context.Context, address string) (net.Conn, error) {
			return m.toPeer[address].Dial(ctx, "tcp", address)
		}
	}
	if c.adjust != nil {
		c.adjust(&cfg)
	}
	started, err := server.Start(ctx, cfg)
	m.server.Store(started)
	return err
}

// Stop shuts the member down in good order, if it runs.
func (m *Member) Stop() error {
	if s := m.server.Swap(nil); s != nil {
		return s.Close()
	}
	return nil
}

// Kill stops the member with no handover, as a crash would.
func (m *Member) Kill(context.Context) error {
	if m.Server() == nil {
		return nil
	}
	m.eachPeerLink((*faultnet.Network).Partition)
	defer m.eachPeerLink((*faultnet.Network).Heal)
	m.eachPeerLink((*faultnet.Network).Disconnect)
	return m.Stop()
}

// Wipe removes the data of a member that is stopped.
func (m *Member) Wipe() error { return os.RemoveAll(m.dir) }

// CutFromPeers holds back all that passes between the member and the others.
// Clients still reach it.
func (m *Member) CutFromPeers(context.Context) error {
	m.eachPeerLink((*faultnet.Network).Partition)
	return nil
}

// RejoinPeers undoes [Member.CutFromPeers].
func (m *Member) RejoinPeers(context.Context) error {
	m.eachPeerLink((*faultnet.Network).Heal)
	return nil
}

// Pause makes the member silent to all, as a frozen process is. Unlike one, it
// still runs its timers.
func (m *Member) Pause(ctx context.Context) error {
	m.clients.Partition()
	return m.CutFromPeers(ctx)
}

// Resume undoes [Member.Pause].
func (m *Member) Resume(ctx context.Context) error {
	m.clients.Heal()
	return m.RejoinPeers(ctx)
}

func (m *Member) eachPeerLink(do func(*faultnet.Network)) {
	for _, peer := range m.cluster.Members {
		do(m.toPeer[peer.peerAddr()])
		do(peer.toPeer[m.peerAddr()])
	}
}
