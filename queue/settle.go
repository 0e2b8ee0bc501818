package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
)

// A claim is a delivery under a hold, and how it was settled.
type claim struct {
	delivery
	store    *store
	consumer *consumer
	hold     *core.Hold
	unwatch  func() bool

	mu   sync.Mutex
	verb string // how it is being settled, or empty while it is open

	done chan struct{}
	err  error // set before done is closed
}

func newClaim(from *consumer, d delivery, hold *core.Hold) *claim {
	c := &claim{delivery: d, store: from.store, consumer: from, hold: hold, done: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unwatch = context.AfterFunc(hold.Context(), func() {
		// With the node gone there is no reason to wait for the holder.
		if cause := context.Cause(hold.Context()); errors.Is(cause, backend.ErrNotFound) || errors.Is(cause, backend.ErrSessionExpired) {
			_ = c.store.settle(hold.Context(), "abandon", []*claim{c}, nil)
		}
	})
	return c
}

func (d delivery) removal() []backend.Op {
	return []backend.Op{backend.Delete(d.claimNode()), backend.Delete(d.node)}
}

// begin ends the hold. It reports whether this call is the one that settles the
// claim, and why it cannot be settled by verb, if so.
func (c *claim) begin(verb string) (first bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unwatch()
	first, lost := c.hold.Detach()
	if first {
		c.verb = verb
		c.consumer.claims.Add(-1)
	}
	if lost == nil && c.verb != verb {
		return false, fmt.Errorf("%w: the claim was settled by %s", core.ErrReleased, c.verb)
	}
	return first, lost
}

func (c *claim) finish(err error) {
	c.err = err
	close(c.done)
}

func (c *claim) await(ctx context.Context) error {
	select {
	case <-c.done:
	case <-ctx.Done():
		if errors.Is(context.Cause(ctx), core.ErrReleased) {
			// ctx rests on the claim, as a handler's does, so settling has ended it.
			deadline, has := ctx.Deadline()
			if !has {
				deadline = time.Now().Add(c.session.Timeout())
			}
			ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
			defer cancel()
			return c.await(ctx)
		}
	}
	select {
	case <-c.done:
		return c.err
	default:
		return fmt.Errorf("%w: %w", backend.ErrUnknownOutcome, ctx.Err())
	}
}

// settle ends claims and moves their items as planned. The work is the client's
// rather than the caller's, so that no item is left behind when ctx ends.
func (s *store) settle(ctx context.Context, verb string, claims []*claim, plan func(record) move) error {
	var open []*claim
	var moves []move
	var lost []delivery
	errs := make([]error, len(claims))
	for i, c := range claims {
		var first bool
		if first, errs[i] = c.begin(verb); first && errs[i] != nil {
			lost = append(lost, c.delivery)
		} else if first {
			m := plan(c.item)
			m.from = append(c.removal(), m.from...)
			open, moves = append(open, c), append(moves, m)
		}
	}
	if len(lost) > 0 {
		s.client.Go(func(ctx context.Context) { s.handBack(ctx, lost, s.failure(reasonLost)) })
	}
	if len(open) > 0 && !s.client.Go(func(ctx context.Context) { s.commitSettlement(ctx, open, moves) }) {
		for _, c := range open {
			c.finish(fmt.Errorf("%w: %w", core.ErrHoldLost, core.ErrClosed))
		}
	}
	for i, c := range claims {
		if errs[i] == nil {
			errs[i] = c.await(ctx)
		}
	}
	return s.failed(verb, errors.Join(errs...))
}

func (s *store) commitSettlement(ctx context.Context, claims []*claim, moves []move) {
	nodes := s.client.Nodes()
	// Only CommitOnce can tell an Ack whose reply was lost from a lost claim.
	for i, err := range s.apply(ctx, nodes, nodes.CommitOnce, moves) {
		c := claims[i]
		if refusal, ok := errors.AsType[*backend.Error](err); ok && outrun(err) && (refusal.Path == c.node || refusal.Path == c.claimNode()) {
			c.finish(fmt.Errorf("%w: %w", core.ErrHoldLost, err))
			s.handBack(ctx, []delivery{c.delivery}, s.failure(reasonLost))
			continue
		}
		if err != nil {
			s.handBack(ctx, []delivery{c.delivery}, s.failure(err.Error()))
		}
		c.finish(err)
	}
	s.reportDepthSoon()
}

func (s *store) failure(reason string) func(record) move {
	return func(item record) move { return s.fail(item, reason, 0) }
}

// releaseLater returns items that were taken but never reached a caller.
func (s *store) releaseLater(taken []delivery) {
	if len(taken) > 0 {
		s.client.Go(func(ctx context.Context) { s.handBack(ctx, taken, s.release) })
	}
}

// handBack returns items that nobody is working on, whichever of their nodes
// are left. If it cannot, they go back when their session ends.
func (s *store) handBack(ctx context.Context, taken []delivery, plan func(record) move) {
	nodes := s.client.Nodes()
	moves := make([]move, len(taken))
	for i, d := range taken {
		moves[i] = plan(d.item)
		moves[i].from = d.removal()
	}
	for len(moves) > 0 && ctx.Err() == nil {
		var again []move
		for i, err := range s.apply(ctx, nodes, nodes.Commit, moves) {
			m := moves[i]
			refusal, _ := errors.AsType[*backend.Error](err)
			switch {
			case errors.Is(err, backend.ErrUnknownOutcome):
				core.Sleep(ctx, 10*time.Millisecond)
			case errors.Is(err, backend.ErrNotFound) && len(m.from) == 2:
				if refusal.Path == m.from[1].Path {
					m.to = nil // the item is gone; only its claim is left
				}
				m.from = slices.DeleteFunc(m.from, func(op backend.Op) bool { return op.Path == refusal.Path })
			default:
				if err != nil && !errors.Is(err, backend.ErrNotFound) && ctx.Err() == nil {
					s.client.Logger().Error("cannot hand an item back; it waits until the session ends", "queue", s.root, "error", err)
				}
				continue
			}
			again = append(again, m)
		}
		moves = again
	}
}
