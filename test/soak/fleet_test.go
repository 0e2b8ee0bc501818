package soak

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/conclave-go/conclave/backend"
)

func (r *run) startFleet() (audits []func()) {
	r.startLiveSemaphore()
	return []func(){r.startShards(), r.startCron(), r.startRate()}
}

// A fleetTally counts something that must go on happening.
type fleetTally struct {
	what  string
	count func() int64
}

// awaitFleet requires that no recipe for a fleet has stalled. One that had would keep every rule.
func (r *run) awaitFleet() bool {
	before := make([]int64, len(r.tallies))
	for i, tally := range r.tallies {
		before[i] = tally.count()
	}
	for i, tally := range r.tallies {
		if !r.await(tally.what, func() bool { return tally.count() > before[i] }) {
			return false
		}
	}
	return r.awaitOwners()
}

// A fleetBug is planted as a [bug] is, and may also make nodes of other sessions look gone.
type fleetBug struct {
	bug
	hidden string // a directory
}

var fleetBugs = []fleetBug{
	{bug: bug{name: "a shard's claim is overlooked", complaint: "got " + shardsPath, round: round{blackHole, false}}, hidden: shardsPath + "/claims/"},
	{bug: bug{name: "an instant is claimed on no condition", complaint: "claimed twice", round: round{blackHole, false},
		edit: func(ops []backend.Op) []backend.Op {
			for i, op := range ops {
				ops[i].Conditional = op.Conditional && !strings.HasPrefix(op.Path, cronPath)
			}
			return ops
		}}},
	{bug: bug{name: "an instant is claimed without its write", complaint: "instant skipped", round: round{blackHole, false}, rounds: 1,
		edit: withCreates(dispatchedPath+"/", func(op *backend.Op) {
			if strings.HasSuffix(op.Path, "5-") {
				op.Path = cronPath + "/astray/0-"
			}
		})}},
	{bug: bug{name: "a live semaphore misses its holders", complaint: "got " + livePath, round: round{blackHole, false}}, hidden: livePath + "/.semaphore/holders/"},
	{bug: bug{name: "a share outlasts its session", complaint: "rate exceeded", round: round{blackHole, true}, proofError: 20 * time.Second}},
}

func fleetSchemeOf(index int) string { return fmt.Sprint("plantedinfleet", index) }

func init() {
	for i, b := range fleetBugs {
		backend.Register(fleetSchemeOf(i), func(ctx context.Context, cfg backend.Config) (backend.Service, error) {
			cfg.Scheme = "zk"
			service, err := backend.New(ctx, cfg)
			return blindService{buggyService{service, b.bug}, b.hidden}, err
		})
	}
}

func TestBugsPlantedInAFleetAreCaught(t *testing.T) {
	t.Parallel()
	for i, b := range fleetBugs {
		t.Run(b.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				violations, _ := execute(t, inMemory(t, quickSilence), plan{
					timeout: longTimeout, clients: 6, fleet: true, scheme: fleetSchemeOf(i), sought: b.complaint,
					rounds: slices.Repeat([]round{b.round}, cmp.Or(b.rounds, 4)),
				})
				requireComplaints(t, violations, b.complaint)
			})
		})
	}
}

type blindService struct {
	backend.Service
	hidden string
}

func (s blindService) Open(ctx context.Context, onState func(backend.State)) (session, error) {
	sighted, err := s.Service.Open(ctx, onState)
	return blindSession{sighted, s.hidden}, err
}

type blindSession struct {
	session
	hidden string
}

func (s blindSession) Get(ctx context.Context, path string, watch *backend.Watch) (backend.Node, error) {
	node, err := s.session.Get(ctx, path, watch)
	if err == nil && s.hidden != "" && strings.HasPrefix(path, s.hidden) && node.Owner != s.ID() {
		return backend.Node{}, backend.ErrNotFound
	}
	return node, err
}

func (s blindSession) List(ctx context.Context, dir string, watch *backend.Watch) ([]backend.Entry, error) {
	entries, err := s.session.List(ctx, dir, watch)
	if dir+"/" == s.hidden {
		return nil, err
	}
	return entries, err
}
