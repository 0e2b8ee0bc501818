package queue

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/follow"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// bellLife is how long a bell is kept unused, since a Queue is never closed.
const bellLife = 2 * time.Second

// A bell is the node in which a customer finds its hands. It serves one want after
// another and is followed throughout, so a hand costs one read at most.
type bell struct {
	session *core.Session
	id      uint64
	node    string
	watch   *follow.Single
	deaf    bool // the watch may not tell of the next change
	used    time.Time
	version backend.Version // zero if it must be read
}

// An answer is a hand that was read from a bell.
type answer struct {
	hand
	modified int64
	guess    guess
}

// readyBell sees to it that the customer has a bell, and knows its version.
func (c *customer) readyBell(ctx context.Context, s *core.Session) error {
	if c.bell == nil || c.bell.session != s {
		b := &bell{session: s, id: newSerials(1), deaf: true}
		b.node, c.bell = c.store.bellNode(b.id), b
		b.watch = follow.WatchSingle(s, b.node)
		c.store.client.Go(func(ctx context.Context) { c.retire(ctx, b) })
	}
	b := c.bell
	b.used = time.Now()
	for b.version == 0 {
		node, err := s.Get(ctx, b.node, nil)
		b.version = node.Version
		if errors.Is(err, backend.ErrNotFound) {
			_, err = s.Commit(ctx, backend.Create(b.node, []byte("{}"), backend.Ephemeral))
		}
		if unlessLostRace(err) != nil {
			return err
		}
	}
	return nil
}

// retire deletes a bell once it has gone unused.
func (c *customer) retire(ctx context.Context, b *bell) {
	for retired := false; !retired && wakeup.Sleep(ctx, bellLife) && c.turn.enter(ctx) == nil; c.turn.exit() {
		retired = time.Since(b.used) >= bellLife
		if retired {
			b.watch.Close()
			b.session.CommitLater(backend.Delete(b.node))
		}
		if retired && c.bell == b {
			c.bell = nil
		}
	}
}

// forget is for a bell that may have been rung unheard.
func (b *bell) forget() { b.version = 0 }

// await returns the answer to a want, or nil if none has come within patience. If lead is
// positive and shorter than that, it reads the bell after so long, rung or not.
func (b *bell) await(ctx context.Context, w want, lead, patience time.Duration) (*answer, error) {
	deadline, guessed := time.Now().Add(patience), noGuess
	guesses := lead > 0 && lead < patience
	if guesses {
		rung, err := b.listen(ctx, lead)
		if err != nil {
			return nil, err
		} else if !rung {
			guessed = hit
		}
	}
	for mustRead := guesses || b.deaf; ; mustRead = false {
		if !mustRead {
			if rung, err := b.listen(ctx, time.Until(deadline)); !rung {
				return nil, err
			}
		}
		switch a, err := b.read(ctx, w); {
		case err != nil:
			return nil, err
		case a != nil:
			a.guess = guessed
			return a, nil
		case guessed == hit:
			guessed = miss
		}
	}
}

func (b *bell) listen(ctx context.Context, patience time.Duration) (rung bool, _ error) {
	timeout := time.NewTimer(core.NotYet(patience))
	defer timeout.Stop()
	select {
	case <-b.watch.Changed():
		return true, nil
	case <-timeout.C:
		return false, nil
	case <-b.session.Context().Done():
		return false, b.session.Client().Interrupted(ctx, context.Cause(b.session.Context()))
	case <-ctx.Done():
		return false, b.session.Client().Interrupted(ctx, ctx.Err())
	}
}

// read returns nil unless the bell holds the answer to the want.
func (b *bell) read(ctx context.Context, w want) (*answer, error) {
	node, err := b.watch.Read(ctx)
	b.deaf = err != nil
	a := &answer{modified: node.Modified}
	if err != nil || node.Version == w.bellVersion || json.Unmarshal(node.Data, &a.hand) != nil || a.First != w.first {
		return nil, err
	}
	b.version = node.Version
	select {
	case <-b.watch.Changed(): // the read overtook the event, which has used up its watch
		b.deaf = true
	default:
	}
	return a, nil
}
