package presence

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
)

const (
	// rivalTimeouts is how many session timeouts a dead rival's node may last:
	// a failover starts its timeout afresh.
	rivalTimeouts = 3
	refusalPause  = time.Second
)

var (
	errRival      = fmt.Errorf("%w: it has another owner; is the name in use twice?", backend.ErrExists)
	errPersistent = fmt.Errorf("%w: it is persistent; delete it or choose another name", backend.ErrExists)
)

// A keeper is the one goroutine that writes the node, so writes stay in order.
type keeper struct {
	*Node
	session *core.Session
	// owner is the session of the last create that may have been applied, and
	// created identifies its node once that has been read.
	owner, created int64
	unsettled      bool // a write may yet land
	rivalSince     time.Time
}

func (k *keeper) run(ctx context.Context) {
	for warned := false; ctx.Err() == nil; {
		data, edition := k.wanted()
		switch err := k.round(ctx, data, edition); {
		case errors.Is(err, core.ErrClosed):
			k.task.Cancel(core.ErrClosed)
		case err == nil, ctx.Err() != nil, callsForAnotherLook(err):
			warned = false
		default:
			if !warned {
				k.client.Logger().Warn("cannot keep a node in place", "path", k.path, "error", err)
			}
			warned = true
			k.report(status{edition: edition, obstacle: err, refused: true})
			wakeup.Sleep(ctx, refusalPause)
		}
	}
	k.goneErr = k.withdraw(k.task.ClientContext())
}

// callsForAnotherLook reports whether reading the node again is all the answer that err needs.
func callsForAnotherLook(err error) bool {
	return core.LostRace(err) || errors.Is(err, backend.ErrSessionExpired) || errors.Is(err, backend.ErrUnknownOutcome)
}

// round reads the node, then makes one repair or waits for a change.
func (k *keeper) round(ctx context.Context, data []byte, edition int) error {
	s, err := k.client.Session(ctx)
	if err != nil {
		return err
	}
	k.session = s
	trigger := core.NewTrigger(ctx)
	defer trigger.Stop()
	node, ours, err := k.read(ctx, trigger.Watch())
	if err != nil {
		return err
	}
	now := status{edition: edition}
	var overdue <-chan time.Time
	switch {
	case !node.Exists():
		k.rivalSince = time.Time{}
		k.report(now)
		err := k.commit(ctx, backend.Create(k.path, data, backend.Ephemeral))
		if err == nil || k.unsettled {
			k.owner, k.created = s.ID(), 0
		}
		return err
	case ours && node.Owner != s.ID(): // it would go when the old session times out
		return k.commit(ctx, backend.Delete(k.path).If(node.Version))
	case ours && !bytes.Equal(node.Data, data):
		return k.commit(ctx, backend.Set(k.path, data).If(node.Version))
	case ours:
		now.storedIn = s
	case node.Owner == 0:
		now.obstacle, now.refused = errPersistent, true
	default:
		if k.rivalSince.IsZero() {
			k.rivalSince = time.Now()
		}
		left := rivalTimeouts*s.Timeout() - time.Since(k.rivalSince)
		if now.obstacle, now.refused = errRival, left <= 0; !now.refused {
			overdue = time.After(left)
		}
	}
	if now.refused {
		k.client.Logger().Warn("another node is in the way", "path", k.path, "error", now.obstacle)
	}
	k.report(now)
	select {
	case <-trigger.Fired():
	case <-k.edited:
	case <-overdue:
	case <-s.Context().Done():
	case <-ctx.Done():
	}
	return nil
}

// read returns the zero Node if there is none.
func (k *keeper) read(ctx context.Context, watch *backend.Watch) (_ backend.Node, ours bool, _ error) {
	if k.unsettled {
		if err := k.session.Sync(ctx); err != nil {
			return backend.Node{}, false, err
		}
		k.unsettled = false
	}
	node, err := k.session.Get(ctx, k.path, watch)
	if errors.Is(err, backend.ErrNotFound) {
		return backend.Node{}, false, nil
	}
	// The owner alone would not tell two keepers on one client apart.
	if ours = node.Owner != 0 && node.Owner == k.owner && (k.created == 0 || k.created == node.Created); ours {
		k.created = node.Created
	}
	return node, ours, err
}

func (k *keeper) commit(ctx context.Context, op backend.Op) error {
	_, err := k.session.Commit(ctx, op)
	k.unsettled = errors.Is(err, backend.ErrUnknownOutcome)
	return err
}

// withdraw deletes the node, unless the end of the session sees to that.
func (k *keeper) withdraw(ctx context.Context) error {
	for k.owner != 0 {
		node, ours, err := k.read(ctx, nil)
		if ours {
			err = k.commit(ctx, backend.Delete(k.path).If(node.Version))
		}
		switch {
		case err == nil, ctx.Err() != nil, k.session.Context().Err() != nil, errors.Is(err, backend.ErrSessionExpired):
			return nil
		case !callsForAnotherLook(err):
			return err
		}
	}
	return nil
}
