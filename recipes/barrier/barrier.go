// Package barrier makes processes wait: at a [Barrier] until someone lowers it,
// or at a [Double] barrier until enough have arrived, and again until all of
// those are done.
//
// Nobody passes a barrier that was raised before they began to wait, and nobody
// enters a double barrier before a whole round has arrived. Waiting carries on
// through outages and expired sessions. Both kinds can be used again.
//
// A barrier stays raised if the process that raised it dies, and is lowered if
// the servers lose their data. One that is lowered and raised again while a
// waiter is out of contact may not let that waiter through. In a double
// barrier, a participant that dies counts as done, so Leave does not show that
// the others' work succeeded.
//
// A Barrier can be shared with Curator's DistributedBarrier. A Double cannot be
// shared with Curator's.
package barrier

import (
	"context"
	"errors"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
)

// A Barrier is raised while there is a node at its path. It keeps no state of
// its own, so it is cheap to make and safe to share.
type Barrier struct {
	client *core.Client
	path   string
}

// New returns the barrier at path. Keep other nodes from below that path.
func New(client *recipes.Client, path string) *Barrier {
	return &Barrier{client: core.Of(client), path: path}
}

// Raise makes callers of Wait wait. If it is raised already, that is no error.
func (b *Barrier) Raise(ctx context.Context) error {
	return b.move(ctx, backend.Create(b.path, nil, backend.Persistent), backend.ErrExists)
}

// Lower lets every waiter through. If it is not raised, that is no error.
func (b *Barrier) Lower(ctx context.Context) error {
	return b.move(ctx, backend.Delete(b.path), backend.ErrNotFound)
}

// move commits once, because a repeat could undo someone else's next move.
func (b *Barrier) move(ctx context.Context, op backend.Op, needless error) error {
	if _, err := b.client.Nodes().CommitOnce(ctx, op); !errors.Is(err, needless) {
		return err
	}
	return nil
}

// Wait returns once the barrier is not raised, or has been lowered since the
// call began.
func (b *Barrier) Wait(ctx context.Context) error {
	if err := backend.CheckPath(b.path); err != nil {
		return core.Named("wait", b.path, err)
	}
	var raising int64 // which one is being waited out
	return core.Named("wait", b.path, until(ctx, b.client, func(ctx context.Context, s *core.Session, t *core.Trigger) (bool, error) {
		if raising == 0 {
			if err := s.Sync(ctx); err != nil {
				return false, err
			}
		}
		node, err := s.Get(ctx, b.path, t.Watch())
		if err != nil && !errors.Is(err, backend.ErrNotFound) {
			return false, err
		}
		if raising == 0 {
			raising = node.Created
		}
		return !node.Exists() || node.Created != raising, nil
	}))
}

// until calls look, and again whenever the trigger it sets fires, its session
// ends or a write of its has an unknown outcome, until it is done or fails.
func until(ctx context.Context, c *core.Client, look func(context.Context, *core.Session, *core.Trigger) (done bool, _ error)) error {
	ctx = core.Patient(ctx)
	for {
		s, err := c.Session(ctx)
		if err != nil {
			return err
		}
		t := core.NewTrigger(ctx)
		done, err := look(ctx, s, t)
		if err == nil && !done {
			_, err = s.Await(ctx, t)
		}
		t.Stop()
		if done || err != nil && !errors.Is(err, backend.ErrSessionExpired) && !errors.Is(err, backend.ErrUnknownOutcome) {
			return err
		}
	}
}
