package core

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/backend"
)

// These are documented in package recipes.
var (
	ErrHoldLost = errors.New("hold lost")
	ErrReleased = errors.New("hold released")
)

var errNodeDeleted = fmt.Errorf("its node was deleted: %w", backend.ErrNotFound)

// A Hold is the right to something, resting on one ephemeral node whose name
// is never reused. A recipe calls NewHold, creates the node, calls Bind, waits
// its turn by its own rules, and calls Grant. It always ends with Release or
// Detach, whether or not the hold was granted or has been lost.
type Hold struct {
	session       *Session
	kind, subject string // such as "mutex" and the lock's path
	began         time.Time

	ctx    context.Context
	cancel context.CancelCauseFunc

	rewatched atomic.Bool // so there was a moment when no watch was set

	mu         sync.Mutex
	node       string
	token      int64
	granted    time.Time
	detached   bool
	dependents map[*context.CancelCauseFunc]struct{}
}

// NewHold starts proving the session alive. The hold's context has the values
// of ctx. The wait reported to metrics counts from began.
func (s *Session) NewHold(ctx context.Context, kind, subject string, began time.Time) *Hold {
	h := &Hold{session: s, kind: kind, subject: subject, began: began}
	h.ctx, h.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	s.lease.add(h)
	return h
}

// Bind makes node the hold's: it takes the token from it, and ends the hold if
// it is deleted. Release removes the node even if Bind fails.
func (h *Hold) Bind(ctx context.Context, node string) error {
	h.mu.Lock()
	h.node = node
	h.mu.Unlock()
	return h.inspect(ctx, h.watch())
}

// Confirm checks that the node is still there.
func (h *Hold) Confirm(ctx context.Context) error { return h.inspect(ctx, nil) }

// CatchUp checks that the node outlasted whatever other watches have reported.
// Its own may be behind them, so a recipe that has waited calls this before Grant.
func (h *Hold) CatchUp(ctx context.Context) error {
	if watches, ok := h.session.backend.(backend.OrderedWatches); ok && watches.WatchesAreCurrent() && !h.rewatched.Load() {
		return context.Cause(h.ctx)
	}
	return h.Confirm(ctx)
}

func (h *Hold) inspect(ctx context.Context, watch *backend.Watch) error {
	node, err := h.session.Get(ctx, h.Node(), watch)
	if err != nil && !errors.Is(err, backend.ErrNotFound) {
		return err
	}
	h.mu.Lock()
	if h.token == 0 {
		h.token = node.Created
	}
	ours := node.Owner == h.session.ID() && node.Created == h.token
	h.mu.Unlock()
	if !ours {
		h.lose(errNodeDeleted)
	}
	return context.Cause(h.ctx)
}

func (h *Hold) watch() *backend.Watch {
	return &backend.Watch{Context: h.ctx, Notify: func(deleted bool) {
		if deleted {
			h.lose(errNodeDeleted)
			return
		}
		h.rewatched.Store(true)
		h.session.client.Go(func(ctx context.Context) {
			if err := h.inspect(ctx, h.watch()); err != nil {
				h.lose(err) // a hold that cannot be watched is not kept blind
			}
		})
	}}
}

// Grant waits for the session to be proven alive. From then on the hold ends
// before the service can time the session out.
func (h *Hold) Grant(ctx context.Context) error { return h.session.lease.grant(ctx, h) }

func (h *Hold) markGranted() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return context.Cause(h.ctx)
	}
	h.granted = time.Now()
	h.session.client.options.Metrics.Granted(h.kind, h.subject, h.granted.Sub(h.began))
	return nil
}

func (h *Hold) isGranted() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.granted.IsZero()
}

func (h *Hold) lose(reason error) {
	if h.ctx.Err() == nil {
		h.end(fmt.Errorf("%s %s: %w: %w", h.kind, h.subject, ErrHoldLost, reason))
	}
}

func (h *Hold) end(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return
	}
	for cancel := range h.dependents {
		(*cancel)(cause)
	}
	h.cancel(cause)
	if c := h.session.client; !h.granted.IsZero() {
		lost := errors.Is(cause, ErrHoldLost) && !errors.Is(cause, ErrClosed)
		c.options.Metrics.Ended(h.kind, h.subject, time.Since(h.granted), lost)
		if lost {
			// Off this goroutine: a slow log must not delay the other holds' ends.
			c.Go(func(context.Context) { c.log.Warn("hold lost", "token", h.Token(), "cause", cause) })
		}
	}
}

// Ended returns why the hold has ended, or nil. Unlike its context, it cannot be
// a moment behind a context from [Within].
func (h *Hold) Ended() error {
	h.session.lease.enforce()
	h.mu.Lock()
	defer h.mu.Unlock()
	return context.Cause(h.ctx)
}

// Detach ends the hold and leaves its node to the caller. It returns why the
// hold had been lost, if it had, and whether this was the first call.
func (h *Hold) Detach() (first bool, lost error) {
	h.session.lease.enforce()
	h.end(ErrReleased)
	h.mu.Lock()
	first, h.detached = !h.detached, true
	h.mu.Unlock()
	h.session.lease.remove(h)
	if cause := context.Cause(h.ctx); errors.Is(cause, ErrHoldLost) {
		lost = cause
	}
	return first, lost
}

// Release ends the hold and removes its node, in the background if the service
// does not answer within ctx. Its only error is why the hold had been lost.
func (h *Hold) Release(ctx context.Context) error {
	first, lost := h.Detach()
	switch node := h.Node(); {
	case !first || node == "":
	case lost != nil: // probably cut off, so do not wait
		h.session.CommitLater(backend.Delete(node))
	default:
		h.session.Remove(ctx, backend.Delete(node))
	}
	return lost
}

// Session is the session that the hold rests on.
func (h *Hold) Session() *Session { return h.session }

// Node is the path of the hold's node.
func (h *Hold) Node() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.node
}

// Token is the position of the node's creation in the cluster's history.
func (h *Hold) Token() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.token
}

// Guard makes a commit depend on the hold's node.
func (h *Hold) Guard() backend.Op {
	op := backend.Check(h.Node())
	op.Guard = true
	return op
}
