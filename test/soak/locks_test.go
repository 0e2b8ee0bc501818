package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"

	"github.com/conclave-go/conclave/election"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
)

// workDir has everything that the workload writes.
const workDir = "/work"

func isWorkload(request []byte) bool { return bytes.Contains(request, []byte(workDir)) }

// A turn is a hold on a lock or an election.
type turn struct {
	holder
	guard   recipes.Op
	release func(context.Context) error
	shared  bool
}

type kind struct {
	name    string
	permits int
	acquire func(ctx context.Context, c *recipes.Client, path string) (turn, error)
}

func lockTurn(h *lock.Hold, err error) (turn, error) {
	if err != nil {
		return turn{}, err
	}
	return turn{holder: h, guard: h.Guard(), release: h.Unlock}, nil
}

const permits = 2

var kinds = []kind{
	{"mutex", 1, func(ctx context.Context, c *recipes.Client, path string) (turn, error) {
		return lockTurn(lock.NewMutex(c, path).Lock(ctx))
	}},
	{"election", 1, func(ctx context.Context, c *recipes.Client, path string) (turn, error) {
		l, err := election.New(c, path).Campaign(ctx, "")
		if err != nil {
			return turn{}, err
		}
		return turn{holder: l, guard: l.Guard(), release: l.Resign}, nil
	}},
	{"semaphore", permits, func(ctx context.Context, c *recipes.Client, path string) (turn, error) {
		return lockTurn(lock.NewSemaphore(c, path, permits).Lock(ctx))
	}},
	{"read-write", 1, func(ctx context.Context, c *recipes.Client, path string) (turn, error) {
		if rand.N(2) == 0 {
			return lockTurn(lock.NewRWMutex(c, path).Lock(ctx))
		}
		t, err := lockTurn(lock.NewRWMutex(c, path).RLock(ctx))
		t.shared = true
		return t, err
	}},
}

// startLocks has each resource wanted by three more clients than it admits.
func (r *run) startLocks() (audit func()) {
	for i := range r.steady + r.busy {
		kind, steady := kinds[i%len(kinds)], i < r.steady
		res := &resource{name: fmt.Sprintf("%s/%s-%d", workDir, kind.name, i), permits: kind.permits}
		r.resources = append(r.resources, res)
		if steady {
			r.steadyResources = append(r.steadyResources, res)
		}
		for _, index := range r.random.Perm(len(r.clients))[:kind.permits+3] {
			r.work(func() { r.takeTurn(r.clients[index], kind, res, steady) })
		}
	}
	return func() {
		check.OK(r.t, r.clients[0].Sync(r.t.Context()))
		for _, res := range r.resources {
			r.auditWrites(res)
		}
	}
}

func (r *run) takeTurn(c *client, kind kind, res *resource, steady bool) {
	t, err := kind.acquire(r.working, c.Client, res.name)
	if r.failed(c, err) {
		return
	}
	g := &grant{holder: t, client: c, resource: res, shared: t.shared}
	r.hold(g, steady, func() {
		if res.permits == 1 && !t.shared {
			r.writeGuarded(g, t.guard)
		}
	})
	if err := t.release(r.t.Context()); !errors.Is(err, recipes.ErrHoldLost) {
		r.failed(c, err)
	}
}

// hold keeps a grant until the round is over, or for a moment. It calls use at
// the start, and again at the end if the hold is lost, as a holder would that
// had been paused. Such a holder is also slow to release, so a rival that gets
// in meanwhile owes that to a timeout.
func (r *run) hold(g *grant, steady bool, use func()) {
	roundOver, _ := r.currentRound()
	r.ledger.admit(g)
	defer r.ledger.giveUp(g)
	use()
	if !steady {
		wakeup.Sleep(r.working, rand.N(r.timeout/10))
	}
	if steady {
		select {
		case <-roundOver:
		case <-g.Context().Done():
		case <-r.working.Done():
		}
	}
	if g.lost() {
		if roundOver, playing := r.currentRound(); playing {
			select {
			case <-roundOver:
			case <-r.working.Done():
			}
		}
		use()
	}
}

// writeGuarded appends the hold's token to a log, if the guard lets it.
func (r *run) writeGuarded(g *grant, guard recipes.Op) {
	entry := recipes.Create(fmt.Sprintf("%s/%d-", g.resource.log(), g.Token()), nil, recipes.PersistentSequential)
	results, err := g.client.Commit(r.working, guard, entry)
	switch {
	case err == nil:
		r.ledger.noteWrite(g.resource, path.Base(results[len(results)-1].Path))
	case errors.Is(err, recipes.ErrHoldLost):
		if g.live() {
			r.ledger.violate("overlap: the guard of %s on %s failed while its context was live", g.client.name, g.resource.name)
		}
	case !errors.Is(err, recipes.ErrUnknownOutcome):
		r.failed(g.client, err)
	}
}

// auditWrites looks for every write that was acknowledged, and checks the tokens
// in the order that the service applied them.
func (r *run) auditWrites(res *resource) {
	names := check.Must(r.clients[0].Children(r.t.Context(), res.log()))(r.t)
	for _, name := range missing(r.ledger.written(res), names) {
		r.ledger.violate("write lost: %s/%s was acknowledged", res.log(), name)
	}
	var previous, token int64
	for _, name := range names {
		check.Must(fmt.Sscanf(name, "%d-", &token))(r.t)
		if token < previous {
			r.ledger.violate("stale write: %s took a write with token %d after one with %d", res.name, token, previous)
		}
		previous = token
		r.report.writes++
	}
}

// missing returns the wanted names that were not found.
func missing(wanted, found []string) []string {
	found = slices.Sorted(slices.Values(found))
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool {
		_, there := slices.BinarySearch(found, name)
		return there
	})
}
