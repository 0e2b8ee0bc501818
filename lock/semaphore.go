package lock

import (
	"context"
	"fmt"

	"github.com/conclave-go/conclave/internal/line"
	"github.com/conclave-go/conclave/recipes"
)

// maxPermits keeps a listing of the holders under ZooKeeper's 1 MB.
const maxPermits = 10_000

// A Semaphore admits the first N in line. N travels in each entry, and a
// contender that disagrees with those ahead of it fails with [recipes.ErrMismatch].
// To change N, use a new path or let the line empty.
// Its tokens follow the order of arrival.
type Semaphore struct {
	locker locker
}

// NewSemaphore returns the semaphore at path, with 1 to 10,000 permits.
func NewSemaphore(client *recipes.Client, path string, permits int, options ...Option) *Semaphore {
	l := newLocker(client, "semaphore", path, line.PermitLabel(permits), options)
	if permits < 1 || permits > maxPermits {
		l.invalid = fmt.Errorf("%w: it has %d permits and must have from 1 to %d", recipes.ErrInvalid, permits, maxPermits)
	}
	return &Semaphore{l}
}

// Lock waits for one permit. The context bounds only the wait.
func (s *Semaphore) Lock(ctx context.Context) (*Hold, error) { return s.locker.lock(ctx) }

// TryLock fails with [ErrLocked] if no permit is free.
func (s *Semaphore) TryLock(ctx context.Context) (*Hold, error) { return s.locker.tryLock(ctx) }

// Do is [Mutex.Do] for one permit.
func (s *Semaphore) Do(ctx context.Context, work func(ctx context.Context, h *Hold) error) error {
	return s.locker.do(ctx, work)
}
