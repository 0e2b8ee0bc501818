package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// putBack returns items that were taken but never reached a caller. If the
// service is in reach, they are back when it returns.
func (s *store) putBack(taken []delivery) {
	if len(taken) > 0 {
		s.client.CleanUp(s.root, func(ctx context.Context) { s.handBackUnused(ctx, taken) })
	}
}

// putBackInDoubt is putBack for items that may not all have been taken.
func (s *store) putBackInDoubt(taken []delivery) {
	s.client.CleanUp(s.root, func(ctx context.Context) {
		// Or the take could land afterwards. This fails only with the session, and then it cannot.
		_ = taken[0].session.Sync(ctx)
		s.handBackUnused(ctx, taken)
	})
}

// handBackLost returns the items of claims that were lost. A session's claims are
// lost together but report it one by one, in any order. So it first recovers all
// that the session has abandoned, in the order in which they were taken.
func (s *store) handBackLost(ctx context.Context, lost []*claim) {
	nodes, session := s.client.Nodes(), sessionName(lost[0].session)
	var taken []delivery
	var moves []move
	sweeps := false
	for _, c := range lost {
		m := s.fail(c.item, reasonLost, 0)
		if errors.Is(c.hold.Ended(), ErrTimeLimit) {
			m = c.fail(ErrTimeLimit.Error())
		} else {
			sweeps = true
		}
		taken, moves = append(taken, c.delivery), append(moves, m)
	}
	if sweeps {
		_, _, _ = s.recovering.Do(session, func() (any, error) { // what fails here meets handBack too
			_, abandoned, err := s.taken(ctx, nodes, session, nil)
			if err == nil {
				err = s.recover(ctx, nodes, abandoned)
			}
			return nil, err
		})
	}
	s.handBack(ctx, taken, moves...)
}

// handBackUnused returns items as if they had not been delivered.
func (s *store) handBackUnused(ctx context.Context, taken []delivery) {
	moves := make([]move, len(taken))
	for i, d := range taken {
		moves[i] = s.release(d.item)
	}
	s.handBack(ctx, taken, moves...)
}

// handBack returns items that nobody is working on, each by its move, whichever of
// their nodes are left. If it cannot, they go back when their session ends. Each commit
// is settled before the next, as in [store.recover].
func (s *store) handBack(ctx context.Context, taken []delivery, moves ...move) {
	nodes := s.client.Nodes()
	// The node of an item that has lost its claim may be a tombstone by now, so it must be read.
	var toRead []string
	for i, d := range taken {
		moves[i] = d.leaveBy(moves[i])
		if d.item.needsClosing() {
			toRead = append(toRead, d.node)
		}
	}
	for len(moves) > 0 && ctx.Err() == nil {
		var left []delivery
		var again []move
		for i, err := range s.apply(ctx, nodes, nodes.CommitOnce, moves) {
			if m, retries := s.afterHandingBack(ctx, taken[i], moves[i], err); retries {
				left, again = append(left, taken[i]), append(again, m)
			} else if err != nil && !errors.Is(err, backend.ErrNotFound) { // its claim may still be there
				toRead = slices.DeleteFunc(toRead, func(node string) bool { return node == taken[i].node })
			}
		}
		taken, moves = left, again
	}
	if err := s.recover(ctx, nodes, toRead); err != nil {
		s.cannotHandBack(ctx, err)
	}
}

// afterHandingBack returns the move to try after one that ended with err, if any.
func (s *store) afterHandingBack(ctx context.Context, d delivery, m move, err error) (_ move, retries bool) {
	refusal, _ := errors.AsType[*backend.Error](err)
	switch {
	case errors.Is(err, backend.ErrUnknownOutcome):
		wakeup.Sleep(ctx, 10*time.Millisecond)
		return m, true
	case errors.Is(err, backend.ErrNotFound) && len(m.from) == 2:
		if refusal.Path == d.node {
			m.to = nil // the item is gone; only its claim is left
		} else if d.item.needsClosing() {
			return m, false
		}
		m.from = slices.DeleteFunc(m.from, func(op backend.Op) bool { return op.Path == refusal.Path })
		return m, true
	case err != nil && !errors.Is(err, backend.ErrNotFound):
		s.cannotHandBack(ctx, err)
	}
	return m, false
}

func (s *store) cannotHandBack(ctx context.Context, err error) {
	if ctx.Err() == nil {
		s.client.Logger().Error("cannot hand an item back; it waits until the session ends", "queue", s.root, "error", err)
	}
}
