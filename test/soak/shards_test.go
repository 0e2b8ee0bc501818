package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes/shard"
)

const shardsPath = workDir + "/shards"

// startShards has every client a member. The last keeps leaving and joining, so that
// faults meet handovers.
func (r *run) startShards() (audit func()) {
	shards := make([]*resource, 2*len(r.clients))
	for i := range shards {
		shards[i] = &resource{name: fmt.Sprintf("%s-%d", shardsPath, i), permits: 1, freedOnLoss: true}
	}
	r.shards = shards
	var owned atomic.Int64
	for i, c := range r.clients {
		own := func(ctx context.Context, h *shard.Hold) error {
			g := &grant{holder: h, client: c, resource: shards[h.Number()]}
			r.ledger.admit(g)
			defer r.ledger.giveUp(g)
			owned.Add(1)
			r.writeGuarded(g, h.Guard())
			<-ctx.Done()
			wakeup.Sleep(r.working, r.timeout/50)
			r.writeGuarded(g, h.Guard())
			return nil
		}
		r.work(func() {
			stay := r.working
			if i == len(r.clients)-1 {
				var leave context.CancelFunc
				stay, leave = context.WithTimeout(r.working, r.timeout/4+rand.N(r.timeout))
				defer leave()
			}
			err := shard.NewNumbered(c.Client, shardsPath, len(shards)).Run(stay, own, shard.WithID(fmt.Sprint("member-", i)))
			if stay.Err() == nil {
				r.failed(c, err)
			}
			wakeup.Sleep(r.working, r.timeout/4)
		})
	}
	return func() {
		for _, res := range shards {
			r.auditWrites(res)
		}
		r.report.fleet = append(r.report.fleet, fmt.Sprint(owned.Load(), " holds of shards"))
	}
}

// awaitOwners requires that no shard is left without an owner.
func (r *run) awaitOwners() bool {
	return !slices.ContainsFunc(r.shards, func(res *resource) bool {
		return !r.await(res.name+" has an owner", func() bool { return len(r.ledger.holding(res)) > 0 })
	})
}
