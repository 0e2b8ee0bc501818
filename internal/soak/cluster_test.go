package soak

import (
	"context"
	"slices"
	"testing"

	"github.com/conclave-go/conclave/internal/faultnet"
	"github.com/conclave-go/conclave/internal/memcluster"
	"github.com/conclave-go/conclave/internal/testrig"
)

const clusterSize = 3

// A member is one server, in any of the rigs.
type member interface {
	comparable
	faulty
}

type faulty interface {
	Addr() string
	Kill(context.Context) error
	Start(context.Context) error
	Pause(context.Context) error
	Resume(context.Context) error
	CutFromPeers(context.Context) error
	RejoinPeers(context.Context) error
}

type cluster struct {
	scheme  string
	dial    faultnet.DialFunc // nil for TCP
	members []faulty
	leader  func(context.Context) (int, error)
}

func newCluster[M member](scheme string, members []M, leader func(context.Context) (M, error)) *cluster {
	c := &cluster{scheme: scheme, leader: func(ctx context.Context) (int, error) {
		m, err := leader(ctx)
		return slices.Index(members, m), err
	}}
	for _, m := range members {
		c.members = append(c.members, m)
	}
	return c
}

func inContainers(t *testing.T, service *testrig.Service, settings ...string) *cluster {
	c := testrig.Start(t, service, testrig.Options{Members: clusterSize, Settings: settings})
	return newCluster(service.Scheme, c.Members, c.Leader)
}

func inProcesses(t *testing.T) *cluster {
	e := testrig.StartEnsemble(t, testrig.Options{Members: clusterSize})
	return newCluster("zk", e.Members, e.Leader)
}

func inMemory(t *testing.T) *cluster {
	m := memcluster.Start(t, clusterSize, nil)
	c := newCluster("zk", m.Members, m.Leader)
	c.dial = m.Dial
	return c
}
