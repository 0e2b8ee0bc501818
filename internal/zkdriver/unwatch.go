package zkdriver

import (
	"context"
	"time"

	"github.com/conclave-go/conclave/internal/shrink"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/internal/zkwire"
)

// A watch that nobody waits on any more would stay on the server until its path
// changed, which for many is never. So a session on a pipeline removes it. It
// waits a moment first, since most such watches fire or are wanted again by then.
const (
	unwatchDelay = 100 * time.Millisecond
	// unwatchBatch is how many removals are in flight, and how many cut the delay short.
	unwatchBatch = 256
)

// dropIfUnwanted forgets a watch that has no subscriber, or has it removed.
func (w *Watches) dropIfUnwanted(key WatchKey, shared *sharedWatch) {
	switch {
	case len(shared.subscribers) > 0:
	case shared.arming == notArmed:
		w.forget(key)
	default:
		w.unwanted[key] = struct{}{}
		wakeup.Send(w.someUnwanted)
		if len(w.unwanted) >= unwatchBatch {
			wakeup.Send(w.manyUnwanted)
		}
	}
}

func (s *Session) removeUnwantedWatches() {
	for {
		select {
		case <-s.Watches.someUnwanted:
		case <-s.ctx.Done():
			return
		}
		select {
		case <-time.After(unwatchDelay):
		case <-s.Watches.manyUnwanted:
		case <-s.ctx.Done():
			return
		}
		for s.removeBatch() {
		}
	}
}

// removeBatch reports whether there may be more to remove. Without a link there is
// not: the server has dropped the watches, and the next link restores only those wanted.
func (s *Session) removeBatch() bool {
	var wait func(context.Context) ([]zkwire.Reply, error)
	s.mu.Lock() // so that the watches are those of this link
	if l := s.link.Load(); l != nil {
		wait = s.Watches.postRemovals(l.pipeline)
	}
	s.mu.Unlock()
	if wait == nil {
		return false
	}
	_, err := wait(s.ctx) // A watch that has just fired is refused, which does no harm.
	return err == nil
}

// postRemovals returns nil if no watch is unwanted.
//
// It queues the requests under the lock. A new subscriber takes that lock before it
// sends its read, so either it is seen here and its watch is spared, or its read
// reaches the server after the removal and sets the watch anew.
func (w *Watches) postRemovals(p Pipeline) (wait func(context.Context) ([]zkwire.Reply, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	removals := w.takeTreeRemovals()
	for key := range w.unwanted {
		if len(removals) == unwatchBatch {
			break
		}
		w.forget(key)
		if w.sharesWithTree(key) {
			continue
		}
		removal := zkwire.Request{Op: zkwire.OpRemoveWatches, Path: key.Path, Type: zkwire.WatcherData}
		if key.Children {
			removal.Type = zkwire.WatcherChildren
		}
		removals = append(removals, removal)
	}
	if len(removals) == 0 {
		w.shrink()
		return nil
	}
	return p.Post(removals...)
}

func (w *Watches) shrink() {
	if w.peak.Due(len(w.shared), 4*unwatchBatch) {
		w.shared, w.unwanted = shrink.Copy(w.shared), shrink.Copy(w.unwanted)
	}
}
