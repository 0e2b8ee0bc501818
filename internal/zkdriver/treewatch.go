package zkdriver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/internal/zkwire"
)

// A tree watch is ZooKeeper's persistent recursive watch, shared by all who follow
// one root. It belongs to one link: the server cannot tell what it missed between
// two, so it is not restored, and its listeners hear of a gap instead.
//
// Before 3.9 it does not live apart from the one-shot watches on its root. The driver
// takes every server for such a one, and keeps the two kinds apart itself:
//
//   - Adding it replaces the watch on the root's children. Those who wait on that
//     are woken, and set it again, which does the tree watch no harm.
//   - A watch on the root's node would replace it, so zkclient asks for none while
//     it stands. It brings those events itself. zkclient cannot wait to learn whether
//     it was refused, and then it brought nothing. So those who wait on the node are
//     woken whenever it is added, is removed or ends with its link.
//   - Removing a watch on the root's node would remove it, so that is left undone.
//   - It can be removed only with every other watch on the root. All who wait on
//     those are woken.

// A sharedTree is the listeners of the recursive watch on one root. It exists from
// before the watch is asked for until its removal is queued.
type sharedTree map[*listener]struct{}

// A listener is one backend.TreeWatch.
type listener struct {
	backend.TreeWatch
	root      string // as the server names it
	namespace string
	stop      func() bool // nil until the watch is set
}

var errNoTrees = fmt.Errorf("%w: this server is set up without recursive watches", errors.ErrUnsupported)

// WatchTree implements [backend.TreeWatcher].
func (s pipelinedSession) WatchTree(ctx context.Context, watch backend.TreeWatch) error {
	if s.isOld.Load() {
		return failed("watch", watch.Root, errOldServer)
	}
	if l := s.link.Load(); l != nil && l.refusesTrees.Load() {
		return failed("watch", watch.Root, errNoTrees)
	}
	sub := &listener{TreeWatch: watch, root: s.znode(watch.Root), namespace: s.cfg.Path}
	l := s.listen(sub)
	if l == nil {
		return failed("watch", watch.Root, s.hadNoEffect(ctx))
	}
	reply, err := l.Do(ctx, zkwire.Request{Op: zkwire.OpAddWatch, Path: sub.root, Type: zkwire.AddRecursive})
	err = s.explain(ctx, l, &reply, err, nothing)
	s.Watches.afterAdding(sub, err == nil)
	s.noteIfOld(err)
	if reply.Code == zkwire.MarshallingError { // as with WatchManagerOptimized
		l.refusesTrees.Store(true)
		err = errNoTrees
	}
	return failed("watch", watch.Root, err)
}

// listen adds a listener, and returns the link whose end will be its gap, if there is one.
func (s *Session) listen(sub *listener) *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.link.Load()
	if l == nil || s.ctx.Err() != nil {
		return nil
	}
	w := &s.Watches
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.trees[sub.root] == nil {
		w.trees[sub.root] = sharedTree{}
	}
	w.trees[sub.root][sub] = struct{}{}
	delete(w.unwantedTrees, sub.root)
	return l
}

// afterAdding is called once a listener's addWatch has been queued, or never will be.
// Only from then on may the listener leave, or the removal could overtake the addWatch.
func (w *Watches) afterAdding(sub *listener, succeeded bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wake(WatchKey{sub.root, false})
	w.wake(WatchKey{sub.root, true})
	switch {
	case !w.isListening(sub):
	case succeeded:
		sub.stop = context.AfterFunc(sub.Context, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.dropListener(sub)
		})
	default:
		w.dropListener(sub)
	}
}

func (w *Watches) isListening(sub *listener) bool {
	_, listening := w.trees[sub.root][sub]
	return listening
}

func (w *Watches) dropListener(sub *listener) {
	if !w.isListening(sub) {
		return
	}
	tree := w.trees[sub.root]
	delete(tree, sub)
	if len(tree) == 0 {
		w.unwantedTrees[sub.root] = struct{}{}
		wakeup.Send(w.someUnwanted)
	}
}

// wake has those who wait on a one-shot watch read again, since the server may have lost it.
func (w *Watches) wake(key WatchKey) {
	if shared := w.shared[key]; shared != nil {
		for sub := range shared.subscribers {
			sub.fire(false)
		}
	}
}

// takeTreeRemovals returns the requests that remove some unwanted tree watches. The
// caller must queue them before it unlocks w.mu.
func (w *Watches) takeTreeRemovals() (removals []zkwire.Request) {
	for root := range w.unwantedTrees {
		if len(removals) == unwatchBatch {
			break
		}
		delete(w.unwantedTrees, root)
		delete(w.trees, root)
		for _, key := range []WatchKey{{root, false}, {root, true}} {
			w.wake(key)
			w.forget(key)
		}
		removals = append(removals, zkwire.Request{Op: zkwire.OpRemoveWatches, Path: root, Type: zkwire.WatcherAny})
	}
	return removals
}

// sharesWithTree reports whether removing a one-shot watch could remove a tree watch.
func (w *Watches) sharesWithTree(key WatchKey) bool { return !key.Children && w.trees[key.Path] != nil }

var changeKinds = map[zkwire.EventType]backend.ChangeKind{
	zkwire.NodeCreated:     backend.NodeCreated,
	zkwire.NodeDataChanged: backend.NodeWritten,
	zkwire.NodeDeleted:     backend.NodeDeleted,
}

// tellTrees passes an event to the listeners at and above its path. It needs w.mu.
func (w *Watches) tellTrees(event zkwire.Event) {
	if len(w.trees) == 0 {
		return
	}
	kind := changeKinds[event.Type]
	if kind == 0 || !isWellFormed(event.Path) || path.Base(event.Path) == pinName {
		return
	}
	for root := event.Path; ; root = path.Dir(root) {
		for sub := range w.trees[root] {
			sub.tell(backend.Change{Kind: kind, Path: cmp.Or(event.Path[len(sub.namespace):], "/")})
		}
		if root == "/" {
			return
		}
	}
}

// isWellFormed keeps a damaged event from passing for one within a tree.
func isWellFormed(znode string) bool { return path.IsAbs(znode) && path.Clean(znode) == znode }

// tell looks at the context, since its end removes the listener only a little later.
func (sub *listener) tell(change backend.Change) {
	if sub.Context.Err() == nil {
		sub.Notify(change)
	}
}

// endTrees forgets the tree watches of a link that has ended.
func (w *Watches) endTrees(sessionGoesOn bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for root, tree := range w.trees {
		if sessionGoesOn {
			w.wake(WatchKey{root, false})
		}
		for sub := range tree {
			if sub.stop != nil {
				sub.stop()
			}
			if sessionGoesOn {
				sub.tell(backend.Change{Kind: backend.Gap})
			}
		}
	}
	clear(w.trees)
	clear(w.unwantedTrees)
}
