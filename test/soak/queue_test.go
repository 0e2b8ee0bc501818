package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes"
)

const (
	queuePath = workDir + "/queue"
	// doneDir gets an entry for an item in the commit that acknowledges it.
	doneDir = workDir + "/done"
)

// items is the record of a queue's work.
type items struct {
	mu     sync.Mutex
	claims map[string]*resource
	put    []string
}

func (it *items) resource(value string) *resource {
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.claims[value] == nil {
		it.claims[value] = &resource{name: "item " + value, permits: 1}
	}
	return it.claims[value]
}

// startQueue gives each client a producer, a steady consumer and a busy one.
func (r *run) startQueue() (audit func()) {
	record := &items{claims: make(map[string]*resource)}
	r.items = record
	for i, c := range r.clients {
		q, count := queue.New[string](c.Client, queuePath, queue.WithMaxAttempts(0)), 0
		r.work(func() {
			count++
			value := fmt.Sprintf("%d.%d", i, count)
			// A put outlives the run, so that its outcome is always known.
			if !r.failed(c, q.Put(r.t.Context(), value)) {
				record.mu.Lock()
				record.put = append(record.put, value)
				record.mu.Unlock()
			}
			wakeup.Sleep(r.working, r.timeout/4)
		})
		r.work(func() { r.consume(c, q, record, true) })
		r.work(func() { r.consume(c, q, record, false) })
	}
	return func() { r.auditQueue(record.put) }
}

func (r *run) consume(c *client, q *queue.Queue[string], record *items, steady bool) {
	claim, err := q.Take(r.working)
	if r.failed(c, err) {
		return
	}
	r.hold(&grant{holder: claim, client: c, resource: record.resource(claim.Value)}, steady, func() {})
	if err := acknowledge(r.t.Context(), claim); !errors.Is(err, recipes.ErrHoldLost) {
		r.failed(c, err)
	}
}

func acknowledge(ctx context.Context, claim *queue.Claim[string]) error {
	return claim.Ack(ctx, recipes.Create(doneDir+"/"+claim.Value+"-", nil, recipes.PersistentSequential))
}

// drain acknowledges what is left in a queue of the first client's.
func (r *run) drain(q *queue.Queue[string], acknowledge func(context.Context, *queue.Claim[string]) error) {
	ctx := r.t.Context()
	r.await("the queue is empty", func() bool {
		for {
			claim, err := q.TryTake(ctx)
			if err != nil || acknowledge(ctx, claim) != nil {
				break
			}
		}
		stats := check.Must(q.Stats(ctx))(r.t)
		return stats.Len()+stats.Claimed == 0
	})
}

// auditQueue drains the queue, and requires that each item was done once.
func (r *run) auditQueue(put []string) {
	ctx, c := r.t.Context(), r.clients[0]
	r.drain(queue.New[string](c.Client, queuePath, queue.WithMaxAttempts(0)), acknowledge)
	done := make(map[string]int)
	names := check.Must(c.Children(ctx, doneDir))(r.t)
	for _, other := range r.clients {
		if check.OK(r.t, other.Sync(ctx)); !slices.Equal(names, check.Must(other.Children(ctx, doneDir))(r.t)) {
			r.ledger.violate("the service has diverged: %s and %s list different items as done", c.name, other.name)
		}
	}
	for _, name := range names {
		value, _, _ := strings.Cut(name, "-")
		done[value]++
	}
	for _, value := range put {
		switch done[value] {
		case 0:
			r.ledger.violate("item lost: %s was put and never done", value)
		case 1:
		default:
			r.ledger.violate("item repeated: %s was done %d times", value, done[value])
		}
	}
	r.report.items += len(put)
}
