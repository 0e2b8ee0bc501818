// Package lock provides locks across processes: a [Mutex], an [RWMutex], a
// [Semaphore], and a [Multi] for several mutexes at once.
//
// All are fair: contenders are served in order of arrival. They exclude
// goroutines of one client just as they do other processes. Like sync.Mutex,
// none is re-entrant. A holder that is cut off sees its [Hold.Context] end
// before anyone else is granted the lock. A waiter whose session expires joins
// the line again by itself. A lock that no one holds or waits for leaves
// nothing behind, so a lock for each order is fine.
//
// No lock can stop a holder that ignores its context, is paused, or has its
// node deleted by hand. Protect writes with [Hold.Token] or [Hold.Guard].
//
// Mutex and RWMutex use the node names of Curator's InterProcessMutex and
// InterProcessReadWriteLock, so Java and Go services can share them. Semaphore
// is not Curator's.
package lock

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/line"
	"github.com/conclave-go/conclave/recipes"
)

// ErrLocked is the error of a TryLock that would have to wait.
var ErrLocked = line.ErrBusy

// An Option adjusts a lock.
type Option func(*locker)

// WithID names this contender in [Contenders]. The default is "host:pid".
func WithID(id string) Option { return func(l *locker) { l.request.Data = []byte(id) } }

var defaultID = sync.OnceValue(func() []byte {
	host, _ := os.Hostname()
	return fmt.Appendf(nil, "%s:%d", host, os.Getpid())
})

// A locker is one way of joining one line.
type locker struct {
	client  *core.Client
	request line.Request
	invalid error
}

func newLocker(client *recipes.Client, kind, path, label string, options []Option) locker {
	l := locker{client: core.Of(client), request: line.Request{Kind: kind, Dir: path, Label: label, Data: defaultID()}}
	for _, option := range options {
		option(&l)
	}
	return l
}

func (l locker) lock(ctx context.Context) (*Hold, error) {
	if l.invalid != nil {
		return nil, core.Named(l.request.Kind, l.request.Dir, l.invalid)
	}
	hold, err := line.Acquire(ctx, l.client, l.request)
	if err != nil {
		return nil, err
	}
	return &Hold{hold: hold}, nil
}

func (l locker) tryLock(ctx context.Context) (*Hold, error) {
	l.request.NoWait = true
	return l.lock(ctx)
}

func (l locker) do(ctx context.Context, work func(context.Context, *Hold) error) error {
	h, err := l.lock(ctx)
	if err != nil {
		return err
	}
	return core.Run(ctx, func(ctx context.Context) error { return work(ctx, h) }, h.hold)
}
