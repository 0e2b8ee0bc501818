package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/cron"
)

const (
	cronPath       = workDir + "/cron"
	dispatchedPath = cronPath + "/dispatched"
)

// startCron has every client offer to run two jobs each second: one under a hold, and one that is a
// commit, which makes up for every instant that it has missed.
func (r *run) startCron() (audit func()) {
	const everySecond = "@every 1s"
	job := &resource{name: cronPath + "/held", permits: 1, freedOnLoss: true}
	var claimed sync.Map
	var runs, dispatches atomic.Int64
	r.tallies = append(r.tallies, fleetTally{"a job runs", runs.Load}, fleetTally{"an instant is dispatched", dispatches.Load})
	for _, c := range r.clients {
		r.work(func() {
			r.failed(c, cron.New(c.Client, job.name, everySecond, cron.WithAttempts(2)).Run(r.working, func(ctx context.Context, h *cron.Hold) error {
				if _, twice := claimed.LoadOrStore(h.Instant, true); twice {
					r.ledger.violate("claimed twice: %s got %v", c.name, h.Instant)
				}
				g := &grant{holder: h, client: c, resource: job}
				r.ledger.admit(g)
				defer r.ledger.giveUp(g)
				runs.Add(1)
				wakeup.Sleep(ctx, rand.N(r.timeout/5))
				r.writeGuarded(g, h.Guard())
				return nil
			}))
		})
		r.work(func() {
			every := cron.New(c.Client, cronPath+"/commit", everySecond, cron.WithCatchUp(1000))
			r.failed(c, every.Dispatch(r.working, func(ctx context.Context, at cron.Instant, claim recipes.Op) error {
				err := c.CommitOnce(ctx, claim, recipes.Create(fmt.Sprintf("%s/%d-", dispatchedPath, at.Scheduled.Unix()), nil, recipes.PersistentSequential))
				if err == nil {
					dispatches.Add(1)
				}
				return err
			}))
		})
	}
	return func() {
		r.auditWrites(job)
		names := check.Must(r.clients[0].Children(r.t.Context(), dispatchedPath))(r.t)
		var previous, instant int64
		for i, name := range names {
			check.Must(fmt.Sscanf(name, "%d-", &instant))(r.t)
			if instant <= previous {
				r.ledger.violate("claimed twice: %d was dispatched after %d", instant, previous)
			} else if i > 0 && instant > previous+1 {
				r.ledger.violate("instant skipped: %d was dispatched after %d", instant, previous)
			}
			previous = instant
		}
		r.report.fleet = append(r.report.fleet, fmt.Sprint(int(runs.Load())+len(names), " runs of jobs"))
	}
}
