package idgen

import (
	"context"
	"errors"
	"path"
	"sync"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// A Worker is a hold on a worker number. It is safe for concurrent use.
type Worker struct {
	snowflake *Snowflake
	hold      *core.Hold
	held      context.Context
	number    int
	raise     chan struct{} // asks for a higher ceiling now

	mu      sync.Mutex
	time    int64     // the timestamp in use
	since   time.Time // when it came into use
	count   int64     // of the IDs that bear it
	stopped bool
	ceiling int64         // stored; timestamps stay below it
	raised  chan struct{} // closed after the next attempt to raise it
	err     error         // of the last attempt
}

func newWorker(s *Snowflake, hold *core.Hold, number int, start, ceiling int64) *Worker {
	w := &Worker{
		snowflake: s, hold: hold, held: hold.Context(), number: number, raise: make(chan struct{}, 1),
		time: start, since: time.Now(), ceiling: ceiling, raised: make(chan struct{}),
	}
	s.client.Go(w.keepAhead) // if the client has closed, the hold is ending
	return w
}

// Number is the worker number.
func (w *Worker) Number() int { return w.number }

// Context ends when the hold does: at Release, or before a timeout can give the
// number to another. context.Cause then gives [recipes.ErrReleased] or
// [recipes.ErrHoldLost].
func (w *Worker) Context() context.Context { return w.held }

// Token is the fencing token: greater than that of every earlier hold on the number.
func (w *Worker) Token() int64 { return w.hold.Token() }

// Guard is a step that makes a [recipes.Client.Commit] fail with
// [recipes.ErrHoldLost] once the number can have passed to another.
func (w *Worker) Guard() recipes.Op { return w.hold.Guard() }

// Next returns an ID, greater than those it returned before the call. Once the
// hold has ended it fails with the cause. If the clock steps back, IDs keep the
// latest time they had until it catches up.
func (w *Worker) Next(ctx context.Context) (int64, error) {
	for mayBeStale := true; ; {
		id, raised, err := w.next()
		if id == 0 && err == nil {
			err = w.await(ctx, raised)
			// The first attempt that a call waits for may have begun before the call,
			// and failed on a clock or a node that has been put right since.
			if raised != nil && mayBeStale && ctx.Err() == nil {
				mayBeStale = false
				continue
			}
		}
		if id != 0 || err != nil {
			return id, failed("next ID", w.snowflake.path, err)
		}
	}
}

// next returns no ID if the millisecond is full, or if the ceiling must be raised.
func (w *Worker) next() (id int64, raised <-chan struct{}, _ error) {
	if w.held.Err() != nil {
		return 0, nil, context.Cause(w.held)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := max(w.snowflake.clock(), w.time)
	if now == w.time && w.count > maxCount {
		// Running ahead of a clock that is behind, but no faster than it runs.
		if time.Since(w.since) < time.Millisecond {
			return 0, nil, nil
		}
		now++
	}
	switch {
	case w.stopped:
		return 0, nil, core.ErrReleased
	case now > maxTime:
		return 0, nil, w.snowflake.errTooLate()
	case now >= w.ceiling:
		return 0, w.raised, nil
	case now > w.time:
		w.time, w.since, w.count = now, time.Now(), 0
	}
	w.count++
	return now<<(workerBits+countBits) | int64(w.number)<<countBits | (w.count - 1), nil, nil
}

func (w *Worker) await(ctx context.Context, raised <-chan struct{}) error {
	if raised == nil {
		time.Sleep(time.Millisecond / 10)
		return ctx.Err()
	}
	wakeup.Send(w.raise)
	select {
	case <-raised:
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.err
	case <-w.held.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// keepAhead keeps the ceiling most of a session timeout ahead, so that IDs flow
// through any outage that the hold survives.
func (w *Worker) keepAhead(ctx context.Context) {
	ctx, cancel := core.Within(ctx, w.hold)
	defer cancel()
	timeout := w.hold.Session().Timeout()
	for {
		select {
		case <-time.After(timeout / 4):
		case <-w.raise:
		case <-ctx.Done():
			if errors.Is(context.Cause(w.held), core.ErrHoldLost) {
				_ = w.hold.Release(ctx) // no ID is made under it, so the number need not wait for its holder
			}
			return
		}
		w.mu.Lock()
		ceiling := max(max(w.snowflake.clock(), w.time)+timeout.Milliseconds(), w.ceiling)
		w.mu.Unlock()
		err := w.snowflake.errTooLate()
		if ceiling-timeout.Milliseconds() <= maxTime {
			err = w.store(ctx, ceiling)
		}
		if ctx.Err() != nil {
			continue
		}
		w.mu.Lock()
		if w.err = err; err == nil {
			w.ceiling = ceiling
		}
		close(w.raised)
		w.raised = make(chan struct{})
		w.mu.Unlock()
	}
}

// store writes the ceiling. The version keeps an attempt whose reply was lost
// from landing on top of a later one.
func (w *Worker) store(ctx context.Context, ceiling int64) error {
	session, lease := w.hold.Session(), path.Base(w.hold.Node())
	for {
		at, err := w.snowflake.readSlot(ctx, session, w.number)
		if err != nil {
			return err
		}
		_, err = session.Commit(ctx, w.hold.Guard(), at.write(ceiling, lease))
		if errors.Is(err, core.ErrHoldLost) {
			_ = w.hold.Confirm(ctx) // a guard can learn of the loss before the watch
		}
		if !core.LostRace(err) && !errors.Is(err, backend.ErrUnknownOutcome) {
			return err
		}
	}
}

// stop makes no more IDs, and returns a timestamp above all it made.
func (w *Worker) stop() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	return w.time + 1
}

// Release ends the hold and frees the number, in the background if the service
// does not answer within ctx. [recipes.ErrHoldLost] says that the hold had ended
// earlier, and [recipes.ErrPermission] that the client may not remove its lease.
// There is no other error. Calling Release again does no harm.
func (w *Worker) Release(ctx context.Context) error {
	if unused := w.stop(); w.held.Err() == nil {
		// Giving back the unused time lets the next holder's IDs bear the true one.
		within, cancel := core.Within(ctx, w.hold)
		defer cancel()
		_ = w.store(within, unused)
	}
	return w.hold.Release(ctx)
}
