package core

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// A call that fails must often undo what it had begun: take its node out of a
// barrier, or put an item back. Its context has ended by then, so the work is
// the client's. But if the call merely started that work and returned, whatever
// its caller did next would race it: a second try would count the node of the
// first, and the next holder of a lock would take items out of order.
//
// So the call stays for its clean-up as long as the service answers. If the
// service is silent the call returns, and the client's next call on that path
// waits for the clean-up instead.

// The service counts as out of reach when it leaves a request unanswered for
// this fraction of the session timeout, or for leastSilence if that is longer.
const (
	silenceFraction = 10
	leastSilence    = 500 * time.Millisecond
)

// cleanUps are those under way, by path. Each channel is closed when one ends.
type cleanUps struct {
	mu     sync.Mutex
	byPath map[string][]chan struct{}
}

func (u *cleanUps) add(path string) chan struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byPath == nil {
		u.byPath = make(map[string][]chan struct{})
	}
	done := make(chan struct{})
	u.byPath[path] = append(u.byPath[path], done)
	return done
}

func (u *cleanUps) finish(path string, done chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.byPath[path] = slices.DeleteFunc(u.byPath[path], func(other chan struct{}) bool { return other == done })
	if len(u.byPath[path]) == 0 {
		delete(u.byPath, path)
	}
	close(done)
}

func (u *cleanUps) at(path string) []chan struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.byPath[path])
}

// CleanUp runs task as [Client.Go] does, and waits for it while the service is
// in reach, for a session timeout at most. Until the task ends it holds up
// [Client.AwaitCleanUps] for path. A closed client runs nothing.
func (c *Client) CleanUp(path string, task func(ctx context.Context)) {
	waiting, stopWaiting := context.WithCancel(context.Background())
	defer stopWaiting()
	c.cleanUpLater(path, func(ctx context.Context) {
		defer stopWaiting()
		task(ctx)
	})
	c.stayWhileInReach(waiting)
}

// cleanUpLater is CleanUp that does not stay. It is enough for a node that only
// keeps others waiting, as an entry in a line does.
func (c *Client) cleanUpLater(path string, task func(ctx context.Context)) {
	done := c.cleanUps.add(path)
	started := c.Go(func(ctx context.Context) {
		defer c.cleanUps.finish(path, done)
		task(ctx)
	})
	if !started {
		c.cleanUps.finish(path, done)
	}
}

// stayWhileInReach returns when ctx ends, or the service does not answer.
func (c *Client) stayWhileInReach(ctx context.Context) {
	s, err := c.current()
	if state, _ := c.State(); err != nil || state != backend.Connected {
		return
	}
	ctx, cancel := context.WithTimeout(Patient(ctx), s.Timeout())
	defer cancel()
	silence := max(s.Timeout()/silenceFraction, leastSilence)
	// Most clean-ups end within the first pause, and so cost no further request.
	pause := silence / 10
	for err == nil && wakeup.Sleep(ctx, pause) {
		probe, stop := context.WithTimeout(ctx, silence-pause)
		err = c.Nodes().Sync(probe)
		stop()
	}
}

// AwaitCleanUps waits for those at path that began before the call.
func (c *Client) AwaitCleanUps(ctx context.Context, path string) error {
	pending := c.cleanUps.at(path)
	if len(pending) == 0 {
		return nil
	}
	// A clean-up outlasts any outage. This fails if the caller's retry policy does not.
	if err := c.Nodes().Sync(ctx); err != nil {
		return err
	}
	for _, done := range pending {
		select {
		case <-done:
		case <-ctx.Done():
			return c.Interrupted(ctx, ctx.Err())
		}
	}
	return nil
}
