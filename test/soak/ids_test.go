package soak

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/conclave-go/conclave/idgen"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// An idSet is the IDs that one path has given out.
type idSet struct {
	path string

	mu      sync.Mutex
	seen    map[int64]struct{}
	highest int64
}

func newIDSet(name string) *idSet {
	return &idSet{path: workDir + "/" + name, seen: make(map[int64]struct{})}
}

func (s *idSet) greatest() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.highest
}

// draw records some IDs from next, and returns the last, or the first error.
func (r *run) draw(s *idSet, count int, next func(context.Context) (int64, error)) (id int64, err error) {
	for range count {
		if id, err = next(r.working); err != nil {
			return 0, err
		}
		s.mu.Lock()
		if _, seen := s.seen[id]; seen {
			r.ledger.violate("ID twice: %d from %s", id, s.path)
		}
		s.seen[id], s.highest = struct{}{}, max(s.highest, id)
		s.mu.Unlock()
	}
	return id, nil
}

// startIDs has every client draw from each kind of generator.
func (r *run) startIDs() (audit func()) {
	sequence, blocks, flakes, leased := newIDSet("sequence"), newIDSet("blocks"), newIDSet("snowflake"), newIDSet("workers")
	r.idSets = []*idSet{sequence, blocks, flakes, leased}
	numbers := make([]*resource, len(r.clients)/2) // too few to go round
	for i := range numbers {
		numbers[i] = &resource{name: fmt.Sprint("worker number ", i), permits: 1, freedOnLoss: true}
	}
	for _, c := range r.clients {
		ordered := idgen.NewSequence(c.Client, sequence.path)
		r.work(func() {
			floor := sequence.greatest()
			if id, err := r.draw(sequence, 1, ordered.Next); !r.failed(c, err) && id <= floor {
				r.ledger.violate("ID out of order: %s got %d after %d had been given", c.name, id, floor)
			}
			wakeup.Sleep(r.working, r.timeout/4)
		})
		for set, next := range map[*idSet]func(context.Context) (int64, error){
			blocks: idgen.NewBlocks(c.Client, blocks.path, idgen.WithBlockSize(100)).Next,
			// Each number that was ever leased keeps a node, so a long run needs a bound that it soon reaches.
			flakes: idgen.NewSnowflake(c.Client, flakes.path, idgen.WithWorkers(0, 3*len(r.clients))).Next,
		} {
			r.work(func() {
				_, err := r.draw(set, 10, next)
				r.failed(c, err)
				wakeup.Sleep(r.working, r.timeout/20)
			})
		}
		scarce := idgen.NewSnowflake(c.Client, leased.path, idgen.WithWorkers(0, len(numbers)-1))
		r.work(func() { r.leaseNumber(c, scarce, leased, numbers) })
	}
	return func() { r.report.ids = len(sequence.seen) + len(blocks.seen) + len(flakes.seen) + len(leased.seen) }
}

func (r *run) leaseNumber(c *client, generator *idgen.Snowflake, set *idSet, numbers []*resource) {
	worker, err := generator.Lease(r.working)
	if r.failed(c, err) {
		return
	}
	r.hold(&grant{holder: worker, client: c, resource: numbers[worker.Number()]}, true, func() {
		if _, err := r.draw(set, 100, worker.Next); !errors.Is(err, recipes.ErrHoldLost) {
			r.failed(c, err)
		}
	})
	if err := worker.Release(r.t.Context()); !errors.Is(err, recipes.ErrHoldLost) {
		r.failed(c, err)
	}
}
