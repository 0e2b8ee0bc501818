package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

const defaultGrace = 30 * time.Second

// poolBackOff keeps an item for 75 s at least over the default five attempts.
var poolBackOff = backOff{5 * time.Second, 10 * time.Minute}

type poolSettings struct{ grace time.Duration }

// A WorkOption adjusts a pool.
type WorkOption func(*poolSettings)

// WithGrace is how long the handlers of a pool that is shutting down may go on
// before their contexts end. The default is 30 s.
func WithGrace(grace time.Duration) WorkOption { return func(s *poolSettings) { s.grace = grace } }

// Work runs a pool of workers, each of which calls handle for one item after another
// as [Queue.Consume] does. It differs from that in three ways:
//
//   - A failed item is retried after a delay. Without [WithBackOff] that starts at 5 s,
//     so that the default five attempts ride out an outage of more than a minute.
//   - When ctx ends it takes no more items, but the handlers' contexts last for the
//     time of [WithGrace]. An item whose handler fails after that keeps its attempt.
//   - It tells the client's logger of each failure.
//
// It returns once every handler has, with the context's error, [recipes.ErrClosed],
// or an error that retrying cannot mend, such as [recipes.ErrPermission].
func (q *Queue[T]) Work(ctx context.Context, workers int, handle func(ctx context.Context, c *Claim[T]) error, options ...WorkOption) error {
	s := poolSettings{grace: defaultGrace}
	for _, option := range options {
		option(&s)
	}
	switch {
	case workers < 1 || workers > MaxClaims:
		return q.store.failed("work", fmt.Errorf("%w: a pool has 1 to %d workers, not %d", backend.ErrInvalid, MaxClaims, workers))
	case s.grace < 0 || handle == nil:
		return q.store.failed("work", fmt.Errorf("%w: a pool needs a handler, and a grace of zero or more", backend.ErrInvalid))
	}

	taking, stopTaking := context.WithCancel(ctx)
	defer stopTaking()
	handling, stopHandling := context.WithCancelCause(context.WithoutCancel(ctx))
	var grace sync.WaitGroup
	defer grace.Wait()
	defer stopHandling(nil)
	grace.Go(func() {
		<-taking.Done()
		wakeup.Sleep(handling, s.grace)
		stopHandling(errGraceOver)
	})

	p := pool[T]{worker: worker[T]{queue: q, handle: handle, handling: handling, backOff: cmp.Or(q.backOff, poolBackOff), logs: true}, stop: stopTaking}
	for range workers {
		p.start(taking)
	}
	p.running.Wait()
	return p.err
}

var errGraceOver = fmt.Errorf("%w: the pool's grace period is over", context.Canceled)

type pool[T any] struct {
	worker  worker[T]
	stop    func()
	running sync.WaitGroup

	ending sync.Once
	err    error // of the first worker to return
}

// start adds a worker, and another in its stead if a handler ends its goroutine.
func (p *pool[T]) start(ctx context.Context) {
	p.running.Go(func() {
		err := errGoexit
		defer func() {
			if errors.Is(err, errGoexit) {
				p.start(ctx)
				return
			}
			p.ending.Do(func() { p.err = err })
			p.stop()
		}()
		err = p.worker.run(ctx)
	})
}
