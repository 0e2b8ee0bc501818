package backendtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/conclave-go/conclave/backend"
)

// A listener is a tree watch of either kind.
type listener struct {
	c      *client
	root   string
	cancel context.CancelFunc
	// visited is what a TreeReader read. It is nil for a TreeWatcher.
	visited map[string]backend.Node
	onVisit func()

	mu      sync.Mutex
	pending []backend.Change
	more    chan struct{}
}

// listen returns nil if the driver or its service cannot watch a tree.
func (c *client) listen(root string, depth int) *listener {
	c.t.Helper()
	return c.listenAnd(root, depth, func() {})
}

// listenAnd calls onVisit for each node that a TreeReader reads.
func (c *client) listenAnd(root string, depth int, onVisit func()) *listener {
	c.t.Helper()
	c.sync()
	var l *listener
	err := c.t.retry(func() error {
		l = &listener{c: c, root: root, onVisit: onVisit, more: make(chan struct{}, 1)}
		return l.start(depth)
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	c.t.must(err)
	return l
}

func (l *listener) start(depth int) error {
	ctx, cancel := context.WithCancel(l.c.t.ctx)
	l.cancel = cancel
	watch := backend.TreeWatch{Context: ctx, Root: l.root, Depth: depth, Notify: l.record}
	switch session := l.c.Session.(type) {
	case backend.TreeReader:
		l.visited = map[string]backend.Node{}
		return session.ReadTree(l.c.t.ctx, watch, func(path string, node backend.Node) error {
			l.visited[path] = node
			l.onVisit()
			return nil
		})
	case backend.TreeWatcher:
		return session.WatchTree(l.c.t.ctx, watch)
	}
	return errors.ErrUnsupported
}

func (l *listener) record(change backend.Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = append(l.pending, change)
	select {
	case l.more <- struct{}{}:
	default:
	}
}

func (l *listener) pop() (change backend.Change, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 {
		return change, false
	}
	change, l.pending = l.pending[0], l.pending[1:]
	return change, true
}

// next waits for a change, which must be in the subtree unless it is a gap.
func (l *listener) next(what string) backend.Change {
	t := l.c.t
	t.Helper()
	change, ok := l.pop()
	for !ok {
		await(t, l.more, fmt.Sprintf("a watch on the tree at %s to hear of %s", l.root, what))
		change, ok = l.pop()
	}
	if change.Kind != backend.Gap && !strings.HasPrefix(change.Path+"/", strings.TrimSuffix(l.root, "/")+"/") {
		t.Errorf("a watch on the tree at %s heard of %s, which is outside it", l.root, change.Path)
	}
	return change
}

// hear waits for the next change to a path, and returns the other paths heard of meanwhile.
func (l *listener) hear(kind backend.ChangeKind, path string) (others []string) {
	t := l.c.t
	t.Helper()
	change := l.next(path)
	for ; change.Path != path; change = l.next(path) {
		if change.Kind == backend.Gap {
			t.Fatalf("a watch on the tree at %s had a gap for no reason", l.root)
		}
		others = append(others, change.Path)
	}
	if change.Kind != kind {
		t.Errorf("%s was %s, and a tree watch heard that it was %s", path, kind, change.Kind)
	}
	now := l.c.get(path, nil)
	if now.Exists() == (kind == backend.NodeDeleted) {
		t.Errorf("a read does not show that %s was %s, after a tree watch told of it", path, kind)
	}
	if l.visited != nil && !sameNode(change.Node, now) {
		t.Errorf("a tree watch says that %s is %+v, and a read that it is %+v", path, change.Node, now)
	}
	return others
}

// checkTreeWatches makes one change at a time, so that none can be merged with another.
func checkTreeWatches(t *trial) {
	reader, writer := t.open(), t.open()
	tree, whole := reader.listen("/top/tree", backend.MaxPathDepth), reader.listen("/", backend.MaxPathDepth)
	if tree == nil {
		return
	}
	twin, cancelled := reader.listen("/top/tree", backend.MaxPathDepth), reader.listen("/top/tree", backend.MaxPathDepth)
	cancelled.cancel()
	writer.commit(create("/top/treetop", "outside"), create("/top/other", "outside"))
	for _, step := range []struct {
		by   *client
		op   backend.Op
		kind backend.ChangeKind
	}{
		{writer, create("/top/tree", "root"), backend.NodeCreated},
		{writer, create("/top/tree/a", "1"), backend.NodeCreated},
		{writer, set("/top/tree/a", "2"), backend.NodeWritten},
		{reader, set("/top/tree/a", "own write"), backend.NodeWritten},
		{writer, set("/top/tree", "changed"), backend.NodeWritten},
		{writer, ephemeral("/top/tree/deep/down/held"), backend.NodeCreated},
		{writer, backend.Delete("/top/tree/a"), backend.NodeDeleted},
		{writer, create("/top/tree/a", "again"), backend.NodeCreated},
	} {
		step.by.commit(step.op)
		for _, l := range []*listener{tree, twin, whole} {
			l.hear(step.kind, step.op.Path)
		}
	}
	twin.cancel()
	whole.cancel()
	t.must(writer.Close())
	tree.hear(backend.NodeDeleted, "/top/tree/deep/down/held")
	if change, heard := cancelled.pop(); heard {
		t.Errorf("a tree watch heard %+v after its context ended", change)
	}
}

// checkTreesBesideOneShots has both kinds of watch on one path, set in each order.
// Some services keep only the last, or remove both at once.
func checkTreesBesideOneShots(t *trial) {
	reader, writer := t.open(), t.open()
	writer.commit(create("/tree", ""))
	reader.sync()
	node, dir := reader.keepWatching("/tree")
	tree := reader.listen("/tree", 1)
	if tree == nil {
		return
	}
	for round := range 3 {
		node.renew()
		dir.renew()
		child := "/tree/" + strconv.Itoa(round)
		writer.commit(create(child, ""), set("/tree", child))
		await(t, node.fired, "a watch on a node to fire beside a tree watch")
		await(t, dir.fired, "a watch on a directory to fire beside a tree watch")
		tree.hear(backend.NodeCreated, child)
	}

	// A driver may free a watch some time after its context ends.
	node.renew()
	node.cancel()
	t.pause(freeingTime)
	writer.commit(create("/tree/last", ""))
	tree.hear(backend.NodeCreated, "/tree/last")

	node, dir = reader.keepWatching("/tree")
	tree.cancel()
	t.pause(freeingTime)
	node.renew()
	dir.renew()
	writer.commit(backend.Delete("/tree/last"), set("/tree", "alone"))
	await(t, node.fired, "a watch on a node to outlast a tree watch")
	await(t, dir.fired, "a watch on a directory to outlast a tree watch")
}

// A keptWatch is a one-shot watch that can be set again.
type keptWatch struct {
	*watcher
	t    *trial
	read func(*backend.Watch)
}

func (c *client) keepWatching(path string) (node, dir *keptWatch) {
	node = &keptWatch{t: c.t, read: func(w *backend.Watch) { c.get(path, w) }}
	dir = &keptWatch{t: c.t, read: func(w *backend.Watch) { c.list(path, w) }}
	node.renew()
	dir.renew()
	return node, dir
}

// renew sets the watch unless it stands. It may have fired with a false alarm.
func (k *keptWatch) renew() {
	if k.watcher == nil || k.calls.Load() > 0 {
		k.watcher = k.t.newWatcher()
		k.read(&k.Watch)
	}
}

func checkTreeReads(t *trial) {
	c := t.open()
	reader, ok := c.Session.(backend.TreeReader)
	if !ok {
		return
	}
	c.commit(create("/tree", "root"), create("/tree/a", ""))
	c.commit(ephemeral("/tree/dir/held"), create("/tree/a/b/c", "deep"), create("/treetop", "outside"))
	for depth, want := range [][]string{
		{"/tree"}, {"/tree", "/tree/a"}, {"/tree", "/tree/a", "/tree/dir/held"}, {"/tree", "/tree/a", "/tree/a/b/c", "/tree/dir/held"},
	} {
		l := c.listen("/tree", depth)
		if l == nil {
			return
		}
		if got := slices.Sorted(maps.Keys(l.visited)); !slices.Equal(got, want) {
			t.Errorf("to a depth of %d, the tree has %q, want %q", depth, got, want)
		}
		for path, node := range l.visited {
			if alone := c.get(path, nil); !sameNode(node, alone) {
				t.Errorf("read in a tree, %s is %+v, and by itself %+v", path, node, alone)
			}
		}
		l.cancel()
	}

	shallow := c.listen("/tree", 1)
	c.commit(set("/tree/a/b/c", "too deep"))
	c.commit(set("/tree/a", "in reach"))
	if others := shallow.hear(backend.NodeWritten, "/tree/a"); len(others) > 0 {
		t.Errorf("a watch one level deep also heard of %q, which is deeper or was before its read", others)
	}

	enough := errors.New("enough")
	watch := backend.TreeWatch{Context: t.ctx, Root: "/tree", Depth: 1, Notify: func(backend.Change) {}}
	err := t.retry(func() error {
		return reader.ReadTree(t.ctx, watch, func(string, backend.Node) error { return enough })
	})
	t.wantError("a read of a tree whose visit fails", err, enough)
}

// checkTreeRaces writes while a tree is read. Each write is visited or heard, and not both.
func checkTreeRaces(t *trial) {
	const writes = 60
	reader, writer := t.open(), t.open()
	if _, ok := reader.Session.(backend.TreeReader); !ok || reader.listen("/none", 0) == nil {
		return
	}
	write := func(i int) error {
		_, err := writer.Commit(t.ctx, []backend.Op{create("/tree/"+strconv.Itoa(i), "")})
		return err
	}
	var listeners []*listener
	for i := range writes - 2 {
		written := make(chan error, 1)
		go func() { written <- write(i) }()
		if i%3 == 0 {
			listeners = append(listeners, reader.listen("/tree", 1))
		}
		t.must(<-written)
	}
	// Those may all have missed their reads by chance. This one is sure to be in the middle of its own.
	during := sync.OnceValue(func() error { return write(writes - 2) })
	listeners = append(listeners, reader.listenAnd("/tree", 1, func() { _ = during() }))
	t.must(during())
	t.must(write(writes - 1))
	for _, l := range listeners {
		for i := len(l.visited); i < writes; i++ {
			want := "/tree/" + strconv.Itoa(i)
			if change := l.next(want); change.Path != want {
				t.Fatalf("after a read of %d nodes, a tree watch heard %+v, want %s", len(l.visited), change, want)
			}
		}
	}
}

// checkTreeReconnection accepts a watch that resumes, and one that tells of a gap.
func checkTreeReconnection(t *trial) {
	c, network := t.openFaulty(calmTimeout)
	other := t.open()
	c.commit(create("/tree", ""))
	tree := c.listen("/tree", 1)
	if tree == nil {
		return
	}
	node, _ := c.keepWatching("/tree")
	network.Partition()
	network.Disconnect()
	c.awaitStates(backend.Suspended)
	other.commit(create("/tree/during", ""), set("/tree", "during"))
	network.Heal()
	c.awaitStates(backend.Suspended, backend.Connected)
	await(t, node.fired, "a watch beside a tree watch to hear of a change made while disconnected")

	change := tree.next("a change made while disconnected, or a gap")
	if change.Path == "/tree" {
		change = tree.next("a change made while disconnected, or a gap")
	}
	current := tree
	if change.Kind == backend.Gap {
		current = c.listen("/tree", 1)
	} else if change.Path != "/tree/during" {
		t.Errorf("a tree watch that resumed heard %+v, want /tree/during", change)
	}
	other.commit(create("/tree/after", ""))
	current.hear(backend.NodeCreated, "/tree/after")
	if late, heard := tree.pop(); heard && current != tree {
		t.Errorf("a tree watch heard %+v after its gap", late)
	}
}
