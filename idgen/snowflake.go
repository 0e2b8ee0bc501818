package idgen

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
)

// MaxWorker is the highest worker number of a [Snowflake].
const MaxWorker = 1023

const (
	workerBits, countBits = 10, 12

	maxCount = 1<<countBits - 1
	maxTime  = 1<<(63-workerBits-countBits) - 1
)

var defaultEpoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// A SnowflakeOption adjusts a [Snowflake].
type SnowflakeOption func(*snowflakeSettings)

type snowflakeSettings struct {
	epoch       int64
	first, last int
	now         func() time.Time
}

// WithEpoch sets the time that IDs count from, for 69 years. The default is the
// start of 2025, UTC. All users of a path must agree, or get [recipes.ErrMismatch].
func WithEpoch(epoch time.Time) SnowflakeOption {
	return func(s *snowflakeSettings) { s.epoch = epoch.UnixMilli() }
}

// WithWorkers leases only the numbers from first to last. Sites that have their
// own clusters stay apart by having their own ranges.
func WithWorkers(first, last int) SnowflakeOption {
	return func(s *snowflakeSettings) { s.first, s.last = first, last }
}

// A Snowflake hands out IDs that sort by the time at which they were made, as
// far as the makers' clocks agree. Up to 1,024 workers can each make 4,096 a
// millisecond, with no round trip. It is safe for concurrent use.
//
// An ID is a zero bit, 41 bits of milliseconds since the epoch, 10 of the worker
// number, and 12 of a count within the millisecond.
//
// Uniqueness does not depend on clocks. A worker stores how far its timestamps
// may go before it uses them, and the number's next holder starts from there.
type Snowflake struct {
	client  *core.Client
	path    string
	invalid error
	snowflakeSettings

	leasing chan struct{} // held to change worker
	worker  atomic.Pointer[Worker]
}

// NewSnowflake returns the generator at path, which the first call creates.
func NewSnowflake(client *recipes.Client, path string, options ...SnowflakeOption) *Snowflake {
	s := &Snowflake{
		client: core.Of(client), path: path, invalid: checkPath(path), leasing: make(chan struct{}, 1),
		snowflakeSettings: snowflakeSettings{epoch: defaultEpoch.UnixMilli(), last: MaxWorker, now: time.Now},
	}
	for _, option := range options {
		option(&s.snowflakeSettings)
	}
	if s.first < 0 || s.first > s.last || s.last > MaxWorker {
		s.invalid = fmt.Errorf("%w: workers %d to %d are not a range within 0 to %d", backend.ErrInvalid, s.first, s.last, MaxWorker)
	}
	return s
}

// clock returns the time in an ID's terms.
func (s *Snowflake) clock() int64 { return s.now().UnixMilli() - s.epoch }

// Next returns an ID, greater than those it returned before the call. It leases
// a worker number on first use and keeps it until Release. When the lease is lost
// it stops, and waits for another.
func (s *Snowflake) Next(ctx context.Context) (int64, error) {
	for {
		w := s.worker.Load()
		if w != nil {
			id, err := w.Next(ctx)
			if !errors.Is(err, core.ErrHoldLost) && !errors.Is(err, core.ErrReleased) {
				return id, err
			}
		}
		if err := s.replace(ctx, w); err != nil {
			return 0, failed("next ID", s.path, err)
		}
	}
}

func (s *Snowflake) replace(ctx context.Context, ended *Worker) error {
	select {
	case s.leasing <- struct{}{}:
		defer func() { <-s.leasing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.worker.Load() != ended {
		return nil
	}
	var floor int64
	if ended != nil {
		floor = ended.stop()
	}
	w, err := s.lease(ctx, floor)
	if err == nil {
		s.worker.Store(w)
	}
	return err
}

// Release is [Worker.Release] for the number that Next leased, if any. Closing
// the client frees it too. A later Next leases another.
func (s *Snowflake) Release(ctx context.Context) error {
	if w := s.worker.Load(); w != nil {
		return w.Release(ctx)
	}
	return nil
}

// Lease waits for a free worker number, for a program that wants the hold itself.
// The context bounds only the wait.
func (s *Snowflake) Lease(ctx context.Context) (*Worker, error) {
	w, err := s.lease(ctx, 0)
	return w, failed("lease a worker number", s.path, err)
}

// Parts returns what an ID of this epoch is made of.
func (s *Snowflake) Parts(id int64) (made time.Time, worker, count int) {
	return time.UnixMilli(s.epoch + id>>(workerBits+countBits)), int(id >> countBits & MaxWorker), int(id & maxCount)
}
