package soak

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/conclave-go/conclave/backend"
)

type (
	commitFunc = func(context.Context, []backend.Op) ([]backend.Result, error)
	session    = backend.Session
)

// A bug is planted in the ZooKeeper driver, under a scheme of its own.
type bug struct {
	name, complaint string
	round           round
	rounds          int // at most, and two unless set

	proofError time.Duration // in sessions of ten seconds
	// firstProofError is added only to a proof that follows an idle spell.
	firstProofError time.Duration
	oneHost         bool // of those in the URL
	edit            func([]backend.Op) []backend.Op
	wrap            func(commitFunc) commitFunc
	created         func(int64) int64 // in commits and reads alike, or a hold would disown its node
	list            func([]backend.Entry) []backend.Entry
}

// untilCaught is plenty of rounds for a bug that shows only by chance. A run ends at its complaint.
const untilCaught = 40

var bugs = []bug{
	{name: "a proof lasts too long", complaint: "overlap: client", round: round{blackHole, true}, proofError: 6 * time.Second},
	{name: "a first proof lasts too long", complaint: "while sleeper", round: round{deafThenMute, true}, rounds: untilCaught, firstProofError: 6 * time.Second},
	{name: "a proof is too short", complaint: "needless loss", round: round{blackHole, false}, rounds: untilCaught, proofError: -4750 * time.Millisecond},
	{name: "a silent member is never left", complaint: "needless loss", round: round{cutFollower, true}, rounds: untilCaught, oneHost: true},
	{name: "a semaphore misses a holder", complaint: "semaphore-2 while", round: round{blackHole, false},
		list: func(entries []backend.Entry) []backend.Entry {
			if len(entries) > permits && strings.Contains(entries[0].Name, "-n2-") {
				return entries[1:]
			}
			return entries
		}},
	{name: "tokens come round again", complaint: "token out of order", round: round{blackHole, false},
		created: func(zxid int64) int64 { return zxid%16 + 1 }},
	{name: "guards are ignored", complaint: "stale write", round: round{blackHole, true},
		edit: func(ops []backend.Op) []backend.Op {
			return slices.DeleteFunc(ops, func(op backend.Op) bool { return op.Guard })
		}},
	{name: "versions are ignored", complaint: "ID twice", round: round{blackHole, false},
		edit: func(ops []backend.Op) []backend.Op {
			for i, op := range ops {
				ops[i].Conditional = op.Conditional && !strings.HasPrefix(op.Path, workDir+"/blocks")
			}
			return ops
		}},
	{name: "a put is acknowledged and dropped", complaint: "item lost", round: round{blackHole, false},
		wrap: func(commit commitFunc) commitFunc {
			return func(ctx context.Context, ops []backend.Op) ([]backend.Result, error) {
				last := ops[len(ops)-1]
				if !strings.HasPrefix(last.Path, queuePath+"/items/") || !strings.HasSuffix(string(last.Data), "1.3") {
					return commit(ctx, ops)
				}
				results, err := commit(ctx, ops[:len(ops)-1])
				return append(results, backend.Result{Path: last.Path}), err
			}
		}},
	{name: "a key is not kept", complaint: "key repeated", round: round{blackHole, false},
		edit: withCreates(groupedPath+"/keys/", func(op *backend.Op) { op.Mode = backend.PersistentSequential })},
	{name: "a group is not found", complaint: "group out of order", round: round{blackHole, false}, rounds: 4,
		edit: withCreates(groupedPath+"/groups/", func(op *backend.Op) { op.Mode = backend.PersistentSequential })},
	{name: "a group has two claims", complaint: "got group ", round: round{blackHole, false},
		edit: withCreates(groupedPath+"/groups/", func(op *backend.Op) { op.Mode = backend.PersistentSequential })},
	{name: "a commit is repeated", complaint: "item repeated", round: round{blackHole, false},
		wrap: func(commit commitFunc) commitFunc {
			return func(ctx context.Context, ops []backend.Op) ([]backend.Result, error) {
				results, err := commit(ctx, ops)
				if last := ops[len(ops)-1:]; err == nil && strings.HasPrefix(last[0].Path, queuePath+"/items/") && last[0].Mode.IsSequential() {
					_, err = commit(ctx, last)
				}
				return results, err
			}
		}},
}

// withCreates returns an edit of the creates below a directory.
func withCreates(dir string, edit func(*backend.Op)) func([]backend.Op) []backend.Op {
	return func(ops []backend.Op) []backend.Op {
		for i, op := range ops {
			if op.Kind == backend.OpCreate && strings.HasPrefix(op.Path, dir) {
				edit(&ops[i])
			}
		}
		return ops
	}
}

func schemeOf(index int) string { return fmt.Sprint("planted", index) }

func init() {
	for i, b := range bugs {
		var opened atomic.Int64
		backend.Register(schemeOf(i), func(ctx context.Context, cfg backend.Config) (backend.Service, error) {
			cfg.Scheme = "zk"
			if b.oneHost {
				cfg.Hosts = []string{cfg.Hosts[opened.Add(1)%int64(len(cfg.Hosts))]}
			}
			service, err := backend.New(ctx, cfg)
			return buggyService{service, b}, err
		})
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	t.Parallel()
	for i, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				violations, _ := execute(t, inMemory(t, quickSilence), plan{
					timeout: 10 * time.Second, clients: 6, steady: 8, busy: 2, scheme: schemeOf(i), sought: b.complaint,
					rounds: slices.Repeat([]round{b.round}, cmp.Or(b.rounds, 2)),
				})
				requireComplaints(t, violations, b.complaint)
			})
		})
	}
}

// The member's count is gone by the end of the run, as it is after a restart.
func TestADivergedServiceIsNamed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, readings := inMemory(t, quickSilence), 0
		c.digestMismatches = func(context.Context, int) (int, error) {
			readings++
			if readings == 2 {
				return 1, nil
			}
			return 0, nil
		}
		repeats := slices.IndexFunc(bugs, func(b bug) bool { return b.complaint == "item repeated" })
		violations, _ := execute(t, c, plan{
			timeout: longTimeout, clients: 6, steady: 2, scheme: schemeOf(repeats), rounds: []round{{killLeader, false}},
		})
		if len(violations) < 2 || !strings.Contains(violations[0], "member 1 ") || !strings.Contains(violations[0], "ZOOKEEPER-4712") {
			t.Errorf("the violations do not start with their cause:\n%s", strings.Join(violations, "\n"))
		}
	})
}

type buggyService struct {
	backend.Service
	bug bug
}

func (s buggyService) Open(ctx context.Context, onState func(backend.State)) (session, error) {
	good, err := s.Service.Open(ctx, onState)
	return &buggySession{session: good, bug: s.bug, proved: time.Now()}, err
}

type buggySession struct {
	session
	bug    bug
	proved time.Time // One goroutine makes all proofs.
}

func (s *buggySession) Prove(ctx context.Context) (time.Time, error) {
	until, err := s.session.Prove(ctx)
	if time.Since(s.proved) > longTimeout {
		until = until.Add(s.bug.firstProofError)
	}
	s.proved = time.Now()
	return until.Add(s.bug.proofError), err
}

func (s *buggySession) Commit(ctx context.Context, ops []backend.Op) ([]backend.Result, error) {
	if s.bug.edit != nil {
		ops = s.bug.edit(slices.Clone(ops))
	}
	if s.bug.wrap != nil {
		return s.bug.wrap(s.session.Commit)(ctx, ops)
	}
	results, err := s.session.Commit(ctx, ops)
	for i, result := range results {
		if s.bug.created != nil && result.Created != 0 {
			results[i].Created = s.bug.created(result.Created)
		}
	}
	return results, err
}

func (s *buggySession) Get(ctx context.Context, path string, watch *backend.Watch) (backend.Node, error) {
	node, err := s.session.Get(ctx, path, watch)
	if s.bug.created != nil && node.Owner != 0 {
		node.Created = s.bug.created(node.Created)
	}
	return node, err
}

func (s *buggySession) List(ctx context.Context, dir string, watch *backend.Watch) ([]backend.Entry, error) {
	entries, err := s.session.List(ctx, dir, watch)
	if s.bug.list != nil {
		entries = s.bug.list(entries)
	}
	return entries, err
}

func requireComplaints(t *testing.T, violations []string, complaints ...string) {
	t.Helper()
	for _, complaint := range complaints {
		if !mentions(violations, complaint) {
			t.Errorf("no complaint of %q among:\n%s", complaint, strings.Join(violations, "\n"))
		}
	}
}
