package queue

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
)

// A move is one atomic step of an item: it deletes the nodes where the item
// was, and appends it to a lane. An Ack has no lane.
type move struct {
	from []backend.Op
	to   *fifo
	item record
}

// place sends an item to its priority's lane, or on towards its due time.
func (s *store) place(item record, now time.Time) move {
	if remaining := item.Due - now.UnixMilli(); remaining > 0 {
		l := delayFor(remaining)
		item.Wake = now.UnixMilli() + l.n
		if item.Due-item.Wake < delaySteps[0].Milliseconds() { // too little for another step
			item.Wake = item.Due
		}
		return move{to: s.fifo(l), item: item}
	}
	item.Due, item.Wake = 0, 0
	return move{to: s.fifo(lane{readyLane, int64(item.Priority)}), item: item}
}

// release sends a taken item back to the front, as if it had not been delivered.
func (s *store) release(item record) move {
	item.Attempts, item.Final = item.Attempts-1, false
	return move{to: s.fifo(lane{retryLane, int64(item.Priority)}), item: item}
}

// fail sends a taken item back to the front, or after a delay to the back, or
// after its last attempt to the dead letters.
func (s *store) fail(item record, reason string, delay time.Duration) move {
	final, now := item.Final, time.Now()
	item.Final, item.Error = false, strings.ToValidUTF8(reason[:min(len(reason), maxErrorSize)], "")
	switch {
	case final && s.dead != nil:
		return move{to: s.dead.fifo(lane{readyLane, 0}), item: item}
	case final || delay > 0: // a rejected dead letter goes to the back
		item.Due = dueAfter(now, delay)
		return s.place(item, now)
	}
	return move{to: s.fifo(lane{retryLane, int64(item.Priority)}), item: item}
}

// apply makes the moves in as few commits as keep each lane's order, and
// returns the error of each. One that is refused does not stop the others.
func (s *store) apply(ctx context.Context, nodes core.Nodes, commit committer, moves []move) []error {
	errs, left := make([]error, len(moves)), make([]int, len(moves))
	for i := range left {
		left[i] = i
	}
	for len(left) > 0 {
		to := moves[left[0]].to
		group := slices.DeleteFunc(slices.Clone(left), func(i int) bool { return moves[i].to != to })
		group = group[:s.fitting(len(group), func(i int) (ops, bytes int) { return moves[group[i]].cost() })]

		var ops []backend.Op
		var owners []int
		var items []record
		for _, i := range group {
			ops, items = append(ops, moves[i].from...), append(items, moves[i].item)
			owners = append(owners, slices.Repeat([]int{i}, len(moves[i].from))...)
		}
		var err error
		if to == nil {
			_, err = commit(ctx, ops...)
		} else {
			err = to.append(ctx, nodes, commit, ops, items)
		}
		if refused := core.RefusedOp(err); refused >= 0 && refused < len(owners) {
			group = owners[refused : refused+1]
		}
		for _, i := range group {
			errs[i] = err
		}
		left = slices.DeleteFunc(left, func(i int) bool { return slices.Contains(group, i) })
	}
	return errs
}

func (m move) cost() (ops, bytes int) {
	if m.to == nil {
		return len(m.from), 0
	}
	return len(m.from) + 1, m.item.size()
}

// tidy makes moves that any consumer may be making at the same time.
func (s *store) tidy(ctx context.Context, nodes core.Nodes, moves []move) error {
	for _, err := range s.apply(ctx, nodes, nodes.Commit, moves) {
		// An item that was given children by hand would be tried again for ever.
		if unlessRaced(err) != nil || errors.Is(err, backend.ErrNotEmpty) {
			return err
		}
	}
	return nil
}
