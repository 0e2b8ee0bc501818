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
	var nearest departure
	defer func() { nearest.stop() }()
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
		case nearest.entry != blockers[last]:
			// Watched from the start, so that the handoff itself needs no request.
			nearest.stop()
			if nearest, err = w.watchDeparture(ctx, blockers[last]); err != nil {
				return err
			}
		}
		switch {
		case w.self.isReader() || slices.ContainsFunc(blockers, entry.mayLeaveReader):
			err = w.awaitDeparture(ctx, &nearest)
		case last > 1:
			err = w.awaitGone(ctx, blockers[last-1])
		default:
			if err = w.hold.PrepareCatchUp(ctx); err == nil && last == 1 {
				err = w.awaitGone(ctx, blockers[0])
			}
			if err == nil {
				err = w.awaitDeparture(ctx, &nearest)
			}
			if err == nil {
				return w.hold.CatchUp(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
	return err
}

// A departure is a watch on an entry. It has no trigger once the entry is gone.
type departure struct {
	entry
	trigger *core.Trigger
}

func (d *departure) stop() {
	if d.trigger != nil {
		d.trigger.Stop()
		d.trigger = nil
	}
}

func (w *waiter) watchDeparture(ctx context.Context, e entry) (departure, error) {
	d := departure{e, core.NewTrigger(ctx)}
	_, err := w.session.Get(ctx, core.Join(w.Dir, e.Name), d.trigger.Watch())
	if errors.Is(err, backend.ErrNotFound) {
		d.stop()
		return d, nil
	}
	return d, err
}

func (w *waiter) awaitDeparture(ctx context.Context, d *departure) error {
	for d.trigger != nil {
		gone, err := w.session.Await(ctx, d.trigger)
		if d.stop(); err == nil && !gone {
			*d, err = w.watchDeparture(ctx, d.entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *waiter) awaitGone(ctx context.Context, e entry) error {
	d, err := w.watchDeparture(ctx, e)
	defer d.stop()
	if err != nil {
		return err
	}
	return w.awaitDeparture(ctx, &d)
}

// mayLeaveReader is the one exception to entries never arriving ahead: a
// Curator writer that downgrades gives its read entry its own sequence number.
func (e entry) mayLeaveReader() bool { return strings.Contains(e.Name, Write) }

// awaitChange waits for e to change or go, unless it is already as wanted.
func (w *waiter) awaitChange(ctx context.Context, e entry, wanted func(backend.Node) bool) error {
	trigger := core.NewTrigger(ctx)
	defer trigger.Stop()
	node, err := w.session.Get(ctx, core.Join(w.Dir, e.Name), trigger.Watch())
	switch {
	case errors.Is(err, backend.ErrNotFound):
		return nil
	case err != nil || wanted(node):
		return err
	}
	_, err = w.session.Await(ctx, trigger)
	return err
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
			err = w.awaitChange(ctx, at.ahead[len(at.ahead)-1], func(node backend.Node) bool {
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
