package cache

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tidwall/btree"
	"golang.org/x/sync/errgroup"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
)

const (
	readsAtOnce = 32
	// refusalPause is how soon a refused read is tried again: no watch tells
	// when access is granted.
	refusalPause = 5 * time.Second
)

// follow walks the subtree afresh in each session.
func (c *Cache) follow() {
	for c.ctx.Err() == nil {
		s, err := c.client.Session(c.ctx)
		if err == nil {
			err = c.walkIn(s)
		}
		switch {
		case c.ctx.Err() != nil || errors.Is(err, core.ErrClosed):
			return
		case !errors.Is(err, backend.ErrSessionExpired):
			c.client.Logger().Warn("cannot read a cached subtree", "path", c.root, "error", err)
			c.update(func() { c.readBy, c.refusal = nil, err })
			core.Sleep(c.ctx, refusalPause)
		}
	}
}

// A walk reads the subtree in one session, then again wherever a watch fires.
type walk struct {
	*Cache
	session *core.Session
	copy    btree.Map[string, backend.Node]
	touched []string // where copy differs from what is published
	places  int
	refused map[*place]struct{}

	firedMu sync.Mutex
	fired   map[*place]reads
	wake    chan struct{}
}

// reads is a set of the two ways to read a place.
type reads int

const (
	readNode reads = 1 << iota
	readChildren
	wasDeleted // not a read: what a watch may add to one
)

// A place is a path that its parent lists: a node, a directory or both.
type place struct {
	path     string
	depth    int
	parent   *place
	children map[string]*place
	ctx      context.Context // ends its watches, and those below it
	cancel   context.CancelFunc

	unwatched reads // those with no watch standing
	doubted   bool  // to be listed, even if watched
	node      backend.Node
	listing   []string // from the latest visit, if listed
	listed    bool
	refusal   error
}

func (c *Cache) walkIn(s *core.Session) error {
	w := &walk{Cache: c, session: s, refused: map[*place]struct{}{}, wake: make(chan struct{}, 1)}
	root := w.newPlace(c.ctx, c.root, nil)
	defer root.cancel()
	if err := w.refresh(map[*place]reads{root: 0}); err != nil {
		return err
	}
	// The last session's copy is replaced whole, so nothing vanishes meanwhile.
	w.touched = differences(c.Snapshot(), Snapshot{nodes: &w.copy})
	for retried := time.Now(); ; {
		c.publish(s, &w.copy, w.touched)
		w.touched = nil
		var retries <-chan time.Time
		if len(w.refused) > 0 {
			retries = time.After(core.NotYet(refusalPause - time.Since(retried)))
		}
		select {
		case <-w.wake:
		case retried = <-retries:
			for p := range w.refused {
				w.mark(p, 0)
			}
		case <-s.Context().Done():
			return context.Cause(s.Context())
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
		w.firedMu.Lock()
		fired := w.fired
		w.fired = nil
		w.firedMu.Unlock()
		if err := w.refresh(fired); err != nil {
			return err
		}
	}
}

func differences(before, after Snapshot) (paths []string) {
	for path, old := range before.All() {
		if node, _ := after.Get(path); !core.SameNode(old, node) {
			paths = append(paths, path)
		}
	}
	for path := range after.All() {
		if _, known := before.Get(path); !known {
			paths = append(paths, path)
		}
	}
	return paths
}

func (w *walk) newPlace(ctx context.Context, path string, parent *place) *place {
	p := &place{path: path, parent: parent, unwatched: readNode | readChildren}
	if parent != nil {
		p.depth = parent.depth + 1
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	w.places++
	return p
}

func (w *walk) mark(p *place, outdated reads) {
	w.firedMu.Lock()
	defer w.firedMu.Unlock()
	if w.fired == nil {
		w.fired = make(map[*place]reads)
	}
	w.fired[p] |= outdated
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *walk) watch(p *place, read reads) *backend.Watch {
	return &backend.Watch{Context: p.ctx, IfMissing: p.parent == nil, Notify: func(deleted bool) {
		if deleted {
			w.mark(p, read|wasDeleted)
		} else {
			w.mark(p, read)
		}
	}}
}

// refresh visits the places that fired, and those found below them, a level at
// a time from the top.
func (w *walk) refresh(fired map[*place]reads) error {
	levels := make(map[int]map[*place]struct{})
	add := func(p *place) {
		if levels[p.depth] == nil {
			levels[p.depth] = make(map[*place]struct{})
		}
		levels[p.depth][p] = struct{}{}
	}
	for p, outdated := range fired {
		p.unwatched |= outdated &^ wasDeleted
		add(p)
		// Listing the parent first, though its watch has yet to fire, spares
		// watching a missing path, which ZooKeeper would remember for good.
		if outdated&wasDeleted != 0 && p.parent != nil {
			p.parent.doubted = true
			add(p.parent)
		}
	}
	for depth := 0; len(levels) > 0; depth++ {
		level := levels[depth]
		delete(levels, depth)
		var visits errgroup.Group
		visits.SetLimit(readsAtOnce)
		for p := range level {
			if p.ctx.Err() != nil {
				delete(level, p)
				continue
			}
			visits.Go(func() error { return w.visit(p) })
		}
		if err := visits.Wait(); err != nil {
			return err
		}
		for p := range level {
			w.record(p, add)
		}
		if w.places > w.maxNodes {
			return fmt.Errorf("%w: the subtree has over %d nodes; cache less of it, or use WithMaxNodes", backend.ErrTooLarge, w.maxNodes)
		}
	}
	return w.ctx.Err()
}

// visit reads what is unwatched of p. Below the root, a refusal only hides p.
func (w *walk) visit(p *place) error {
	err := w.read(p)
	if p.parent == nil || !core.Unreadable(err) {
		p.refusal = nil
		return err
	}
	if p.refusal == nil {
		w.client.Logger().Warn("a node is left out of a cache", "error", err)
	}
	if p.unwatched&readNode != 0 { // else only its listing was refused
		p.node = backend.Node{}
	}
	p.refusal, p.listing, p.listed = err, nil, true
	p.unwatched |= readChildren
	return nil
}

func (w *walk) read(p *place) error {
	if p.unwatched&readNode != 0 && p.path != "/" {
		node, err := w.session.Get(p.ctx, p.path, w.watch(p, readNode))
		if err != nil && !errors.Is(err, backend.ErrNotFound) {
			return err
		}
		// Below the root, the parent's listing tells when a missing node appears.
		if p.node = node; node.Exists() || p.parent == nil {
			p.unwatched &^= readNode
		}
	}
	switch {
	case p.node.Owner != 0: // ephemeral, so childless
		p.listing, p.listed = nil, true
	case p.depth < w.maxDepth && (p.unwatched&readChildren != 0 || p.doubted):
		var watch *backend.Watch
		if p.unwatched&readChildren != 0 {
			watch = w.watch(p, readChildren)
		}
		entries, err := w.session.List(p.ctx, p.path, watch)
		if err != nil {
			return err
		}
		p.listing, p.listed, p.doubted = core.Names(p.path, entries), true, false
		p.unwatched &^= readChildren
	}
	return nil
}

// record takes in a visit, and passes on the children that need one.
func (w *walk) record(p *place, visit func(*place)) {
	w.store(p.path, p.node)
	if delete(w.refused, p); errors.Is(p.refusal, backend.ErrPermission) {
		w.refused[p] = struct{}{}
	}
	if !p.listed {
		return
	}
	former := p.children
	p.children = make(map[string]*place, len(p.listing))
	for _, name := range p.listing {
		child := former[name]
		if delete(former, name); child == nil {
			child = w.newPlace(p.ctx, core.Join(p.path, name), p)
		}
		if p.children[name] = child; child.unwatched&readNode != 0 {
			visit(child)
		}
	}
	p.listing, p.listed = nil, false
	for _, child := range former {
		w.forget(child)
	}
}

func (w *walk) forget(p *place) {
	p.cancel()
	w.places--
	delete(w.refused, p)
	w.store(p.path, backend.Node{})
	for _, child := range p.children {
		w.forget(child)
	}
}

func (w *walk) store(path string, node backend.Node) {
	if core.LikeDirectory(node) && !w.emptyNodes {
		node = backend.Node{}
	}
	if old, _ := w.copy.Get(path); core.SameNode(old, node) {
		return
	}
	if w.touched = append(w.touched, path); node.Exists() {
		w.copy.Set(path, node)
	} else {
		w.copy.Delete(path)
	}
}
