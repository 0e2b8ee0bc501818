// Package testrig runs real ZooKeeper, etcd and PostgreSQL in containers, alone or as
// a cluster, and injects faults into their members. It is for tests only.
package testrig

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/conclave-go/conclave/test/testenv"
)

const pollInterval = 50 * time.Millisecond

// ErrMissing means that the machine lacks Docker or an image. The error that
// wraps it says how to get them.
var ErrMissing = errors.New("real services are not enabled")

// Options describe a cluster. The zero value is one member that syncs to disk.
type Options struct {
	// Members is how many members vote.
	Members int
	// Observers are further members of ZooKeeper, which do not vote, and learn
	// from the leader. ChainedObservers come last, and learn from a follower,
	// their observer master.
	Observers, ChainedObservers int
	// Stallable takes the traffic between containers through this process, for
	// [Member.StallTo].
	Stallable bool
	// InMemory keeps the data in memory, so that a busy disk cannot stall the
	// service. A member that stops then forgets everything.
	InMemory bool
	// SettableClock runs PostgreSQL under libfaketime, for [Member.SetClock].
	SettableClock bool
	// Monitored gives each process of an [Ensemble] an HTTP port, for [Process.Metrics].
	Monitored bool
	// Settings are lines of zoo.cfg or postgresql.conf, or flags of etcd. They override the rig's.
	Settings []string
	// JavaOptions go to ZooKeeper's JVM, in place of those that keep it small.
	JavaOptions []string
	// Files are put in each container, by absolute path.
	Files map[string][]byte

	weight weight // zero means memberWeight
}

func (o Options) voters() int { return max(o.Members, 1) }
func (o Options) size() int   { return o.voters() + o.Observers + o.ChainedObservers }

// A Cluster is a running service.
type Cluster struct {
	Members []*Member

	service     *Service
	engine      *engine
	layout      layout
	peers       *peerNetwork // nil for a single member
	switchboard *switchboard // nil unless stallable
}

// Start launches a cluster that lasts as long as the test. Without Docker or
// the image it skips the test.
func Start(t testing.TB, service *Service, options Options) *Cluster {
	t.Helper()
	cluster, err := Launch(t.Context(), service, options)
	Require(t, err)
	t.Cleanup(func() {
		if err := cluster.Close(); err != nil {
			t.Error(err)
		}
	})
	return cluster
}

// Require skips the test if err is [ErrMissing], and fails it on another error.
func Require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrMissing) {
		testenv.Missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Launch starts a cluster and waits until every member serves. The caller must
// close it.
func Launch(ctx context.Context, service *Service, options Options) (*Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, dockerTimeout)
	defer cancel()
	engine, err := sharedEngine()
	if err != nil {
		return nil, err
	}
	image, err := engine.findImage(ctx, service)
	if err != nil {
		return nil, err
	}
	c := &Cluster{service: service, engine: engine}
	if err := c.launch(ctx, image, options); err != nil {
		return nil, errors.Join(fmt.Errorf("start %s from %s: %w", service.Name, image, err), c.Close())
	}
	return c, nil
}

func (c *Cluster) launch(ctx context.Context, image string, options Options) error {
	layout, err := c.connectPeers(ctx, options)
	if err != nil {
		return err
	}
	c.layout = layout
	for i := range options.size() {
		c.Members = append(c.Members, &Member{Index: i, cluster: c})
	}
	err = c.each(func(m *Member) error {
		return m.create(ctx, image, c.service.program(m.Index, layout, options), options)
	})
	if err != nil {
		return err
	}
	return c.WaitReady(ctx)
}

func (c *Cluster) connectPeers(ctx context.Context, options Options) (l layout, err error) {
	if options.size() == 1 {
		return layout{members: []peerAddress{{loopback.String(), c.service.peerPorts}}}, nil
	}
	if c.peers, err = c.engine.newPeerNetwork(ctx); err != nil {
		return l, err
	}
	if options.Stallable {
		c.switchboard = newSwitchboard(c.peers, options.size())
		return c.switchboard.wire(c.service, options)
	}
	for i := range options.size() {
		l.members = append(l.members, peerAddress{c.peers.address(i).String(), c.service.peerPorts})
	}
	if options.ChainedObservers > 0 {
		l.observerMasterPort = 2191
	}
	return l, nil
}

// Hosts lists the members' addresses, with commas, as a URL has them.
func (c *Cluster) Hosts() string {
	addrs := make([]string, len(c.Members))
	for i, m := range c.Members {
		addrs[i] = m.Addr()
	}
	return strings.Join(addrs, ",")
}

// URL names the whole cluster. Append a namespace and parameters to it.
func (c *Cluster) URL() string { return c.service.URL(c.Hosts()) }

// WaitReady waits until every member serves clients.
func (c *Cluster) WaitReady(ctx context.Context) error {
	return c.each(func(m *Member) error { return m.WaitReady(ctx) })
}

// Leader waits until exactly one member says that it leads, and returns it.
// Members that are stopped or paused have no say.
func (c *Cluster) Leader(ctx context.Context) (*Member, error) {
	var leaders []*Member
	err := poll(ctx, func() error {
		leaders = nil
		for _, m := range c.Members {
			if leads, err := m.probe(ctx); err == nil && leads {
				leaders = append(leaders, m)
			}
		}
		if len(leaders) != 1 {
			return fmt.Errorf("%d members of %s lead", len(leaders), c.service.Name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return leaders[0], nil
}

// Close removes the containers, their data and their network.
func (c *Cluster) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), dockerTimeout)
	defer cancel()
	err := c.each(func(m *Member) error { return m.remove(ctx) })
	if c.switchboard != nil {
		c.switchboard.close()
	}
	if c.peers != nil {
		err = errors.Join(err, c.peers.remove(ctx))
	}
	return err
}

func (c *Cluster) each(do func(*Member) error) error {
	errs := make([]error, len(c.Members))
	var all sync.WaitGroup
	for i, m := range c.Members {
		all.Go(func() { errs[i] = do(m) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// poll repeats check until it passes or ctx ends.
func poll(ctx context.Context, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(pollInterval):
		}
	}
}
