package soak

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/faultnet"
	"github.com/conclave-go/conclave/internal/memcluster"
	"github.com/conclave-go/conclave/server"
	"github.com/conclave-go/conclave/test/testrig"
)

// A cluster has three members that vote. One with observers has two more.
const (
	voters = 3
	// observer learns from the leader, and chained from a follower, its observer master.
	observer, chained = voters, voters + 1
)

// A member is one server, in any of the rigs.
type member[M any] interface {
	comparable
	faulty
	StallTo(M) (release func())
}

type faulty interface {
	Addr() string
	Kill(context.Context) error
	Start(context.Context) error
	Pause(context.Context) error
	Resume(context.Context) error
	CutFromPeers(context.Context) error
	RejoinPeers(context.Context) error
	StallFromClients() (release func())
	StallToClients() (release func())
}

type cluster struct {
	scheme  string
	dial    faultnet.DialFunc // nil for TCP
	members []faulty
	leader  func(context.Context) (int, error)
	// stall holds back what one member sends to another.
	stall func(from, to int) (release func())
	// spreading are the members whose address leads to any member, working or not.
	spreading []int
	// master is nil without observers, and digestMismatches unless this is ZooKeeper.
	master           func(context.Context) (int, error)
	digestMismatches func(ctx context.Context, member int) (int, error)
	// postgres is nil unless this is PostgreSQL.
	postgres *testrig.Cluster
	// shortRun has the rounds that it plays in go test ./...
	shortRun []round
}

func newCluster[M member[M]](scheme string, members []M, leader func(context.Context) (M, error)) *cluster {
	c := &cluster{
		scheme: scheme,
		leader: func(ctx context.Context) (int, error) {
			m, err := leader(ctx)
			return slices.Index(members, m), err
		},
		stall: func(from, to int) func() { return members[from].StallTo(members[to]) },
	}
	for _, m := range members {
		c.members = append(c.members, m)
	}
	return c
}

func (c *cluster) everyMember() []int {
	all := make([]int, len(c.members))
	for i := range all {
		all[i] = i
	}
	return all
}

func (c *cluster) url(scheme string, timeout time.Duration, members ...int) string {
	if c.postgres != nil {
		return fmt.Sprintf("%s?sslmode=disable&namespace=soak&session=%v", c.postgres.URL(), timeout)
	}
	var hosts []string
	for _, m := range members {
		hosts = append(hosts, c.members[m].Addr())
	}
	return fmt.Sprintf("%s://%s/soak?session=%v", scheme, strings.Join(hosts, ","), timeout)
}

// timing is the settings that have a leader ping twice a tick, and members
// give a link up after some silence. A stall must be shorter than that to be
// survived, so only a silence near the session timeout lets one do its worst.
func timing(tick, silence time.Duration) []string {
	const joining = 20 * time.Second
	return []string{
		fmt.Sprint("tickTime=", tick.Milliseconds()),
		fmt.Sprint("syncLimit=", int(silence/tick)), fmt.Sprint("initLimit=", int(joining/tick)),
	}
}

func inContainers(t *testing.T, service *testrig.Service, options testrig.Options) (*cluster, *testrig.Cluster) {
	options.Members, options.Stallable = voters, true
	rig := testrig.Start(t, service, options)
	return newCluster(service.Scheme, rig.Members, rig.Leader), rig
}

func onZooKeeper(t *testing.T, options testrig.Options) *cluster {
	c, rig := inContainers(t, testrig.ZooKeeper, options)
	c.digestMismatches = func(ctx context.Context, member int) (int, error) {
		return rig.Members[member].Counter(ctx, "zk_digest_mismatches_count")
	}
	if options.ChainedObservers > 0 {
		c.master = func(ctx context.Context) (int, error) {
			m, err := rig.ObserverMaster(ctx)
			return slices.Index(rig.Members, m), err
		}
	}
	return c
}

func withObservers(t *testing.T, settings []string) *cluster {
	return onZooKeeper(t, testrig.Options{Observers: 1, ChainedObservers: 1, Settings: settings})
}

func onEtcd(t *testing.T, settings ...string) *cluster {
	c, _ := inContainers(t, testrig.Etcd, testrig.Options{Settings: settings})
	return c
}

// patientEtcd is the longest election timeout that still allows a lease of the given length.
func patientEtcd(timeout time.Duration) string {
	return fmt.Sprint("--election-timeout=", (timeout * 65 / 100).Milliseconds())
}

// A proxied member is reached through a proxy, which its faults leave running.
type proxied struct {
	faulty
	proxy string
}

func (p proxied) Addr() string { return p.proxy }

// behindProxies gives each member of etcd a gRPC proxy. The last spreads its
// requests over all members.
func behindProxies(t *testing.T) *cluster {
	c := onEtcd(t)
	var addrs []string
	for i, m := range c.members {
		addrs = append(addrs, m.Addr())
		endpoints := addrs[i:]
		if i == len(c.members)-1 {
			endpoints = addrs
			c.spreading = append(c.spreading, i)
		}
		c.members[i] = proxied{m, testrig.StartEtcdProxy(t, endpoints...).Addr()}
	}
	return c
}

func inProcesses(t *testing.T, settings []string) *cluster {
	e := testrig.StartEnsemble(t, testrig.Options{Members: voters, Settings: settings})
	return newCluster("zk", e.Members, e.Leader)
}

// inMemory has members give a link up after the given silence.
func inMemory(t *testing.T, silence time.Duration) *cluster {
	m := memcluster.Start(t, voters, func(cfg *server.Config) { cfg.PeerTimeout = silence })
	c := newCluster("zk", m.Members, m.Leader)
	c.dial = m.Dial
	return c
}
