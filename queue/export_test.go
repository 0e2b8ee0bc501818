package queue

import (
	"context"
	"encoding/json"

	"github.com/conclave-go/conclave/internal/core"
)

// OnEngine is New for a client of the scripted backend.
func OnEngine(client *core.Client, path string) *Queue[int] {
	return open[int](newStore(client, path), settings{maxAttempts: defaultMaxAttempts, marshal: json.Marshal, unmarshal: json.Unmarshal})
}

// BucketSize is how many items a Queue adds between two seals.
const BucketSize = bucketSize

// SealNext makes the next item that the Queue adds at a priority start a bucket.
func (q *Queue[T]) SealNext(priority int64) { q.SealAfter(priority, 0) }

// SealAfter is SealNext once so many more have gone into a lane that exists.
func (q *Queue[T]) SealAfter(priority int64, items int) {
	for _, kind := range []string{readyLane, retryLane} {
		f := q.store.fifo(lane{kind, priority})
		f.mu.Lock()
		f.untilSeal = items
		f.mu.Unlock()
	}
}

// CountClaims makes the Queue believe that it has n more open claims.
func (q *Queue[T]) CountClaims(n int64) { q.consumer.claims.Add(n) }

// OpenClaims is how many the Queue counts against its limit.
func (q *Queue[T]) OpenClaims() int { return int(q.consumer.claims.Load()) }

// StartDealer makes the Queue's client deal, as if it had lost races.
func (q *Queue[T]) StartDealer(ctx context.Context) error {
	s, err := q.store.client.Session(ctx)
	if err != nil {
		return err
	}
	return startDealer(ctx, q.store, s)
}

// FindDealer makes the Queue a customer, as if it had lost a race.
func (q *Queue[T]) FindDealer(ctx context.Context) error {
	s, err := q.store.client.Session(ctx)
	if err == nil {
		_, err = q.consumer.customer.findDealer(ctx, s)
	}
	return err
}
