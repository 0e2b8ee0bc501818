package line

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
)

// awaitTurn waits until no conflicting entry is ahead. No entry can arrive
// ahead later, so once those in one listing are all gone there is no need for
// another. Far back in line, a waiter therefore wakes one turn early to list
// again, which keeps the listing out of the handoff. A release wakes two
// waiters at most, besides the readers that it admits.
func (w *waiter) awaitTurn(ctx context.Context, at place) (err error) {
	for ; err == nil; at, err = w.look(ctx, nil) {
		blockers := at.ahead
		if w.self.isReader() {
			blockers = slices.DeleteFunc(blockers, entry.isReader)
		}
		last := len(blockers) - 1
		switch {
		case last < 0:
			return nil
		case w.NoWait:
			return ErrBusy
		case w.self.isReader() || slices.ContainsFunc(blockers, entry.mayLeaveReader):
			err = w.awaitGone(ctx, blockers[last])
		case last > 1:
			err = w.awaitGone(ctx, blockers[last-1])
		default:
			for _, blocker := range blockers {
				if err := w.awaitGone(ctx, blocker); err != nil {
					return err
				}
			}
			return w.hold.Confirm(ctx)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// mayLeaveReader is the one exception to entries never arriving ahead: a
// Curator writer that downgrades gives its read entry its own sequence number.
func (e entry) mayLeaveReader() bool { return strings.Contains(e.Name, Write) }

func (w *waiter) awaitGone(ctx context.Context, e entry) error {
	for {
		if gone, err := w.awaitChange(ctx, e, nil); gone || err != nil {
			return err
		}
	}
}

// awaitChange waits for e to change or go, unless it is already as wanted.
func (w *waiter) awaitChange(ctx context.Context, e entry, wanted func(backend.Node) bool) (gone bool, _ error) {
	trigger := core.NewTrigger(ctx)
	defer trigger.Stop()
	node, err := w.session.Get(ctx, core.Join(w.Dir, e.Name), trigger.Watch())
	switch {
	case errors.Is(err, backend.ErrNotFound):
		return true, nil
	case err != nil || wanted != nil && wanted(node):
		return false, err
	}
	return w.session.Await(ctx, trigger)
}

// awaitPermit waits until fewer than permits entries are ahead. Only the first
// waiter watches the directory. Each of the others watches the entry before
// it, whose owner rewrites it on being admitted, so a release wakes two
// waiters however many permits there are.
func (w *waiter) awaitPermit(ctx context.Context, at place, permits int) (err error) {
	var seen int64 // the rewrite that the latest listing came after
	for len(at.ahead) >= permits {
		switch {
		case w.NoWait:
			return ErrBusy
		case len(at.ahead) == permits:
			at, err = w.awaitVacancy(ctx, permits)
		default:
			_, err = w.awaitChange(ctx, at.ahead[len(at.ahead)-1], func(node backend.Node) bool {
				unseen := node.Modified != node.Created && node.Modified != seen
				seen = node.Modified
				return unseen
			})
			if err == nil {
				at, err = w.look(ctx, nil)
			}
		}
		if err != nil {
			return err
		}
	}
	if at.behind > 0 {
		w.session.CommitLater(backend.Set(w.hold.Node(), w.Data))
	}
	return nil
}

func (w *waiter) awaitVacancy(ctx context.Context, permits int) (place, error) {
	for {
		trigger := core.NewTrigger(ctx)
		at, err := w.look(ctx, trigger.Watch())
		full := err == nil && len(at.ahead) >= permits
		if full {
			_, err = w.session.Await(ctx, trigger)
		}
		trigger.Stop()
		if err != nil || !full {
			return at, err
		}
	}
}
