package follow

import (
	"errors"
	"path"
	"sync"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// Why a mirror can go no further.
var (
	errGap   = errors.New("changes may have been missed")
	errNoisy = errors.New("the tree watch brings too much that is not wanted")
)

// ZooKeeper's tree watch has no depth, so a shallow copy of a busy deep tree hears
// all of it. One-shot watches take over once it has brought, within noiseWindow,
// noiseFloor unwanted changes and one more for each watch that they will need.
const (
	noiseWindow = 5 * time.Second
	noiseFloor  = 500
)

// leastRoom is how many paths an inbox keeps, however small its subtree. If more
// came and went during each reading than it had room for, none would ever complete.
const leastRoom = 10_000

// An inbox gathers what a mirror's watches hear until the mirror takes it. It
// keeps one entry a path, up to leastRoom or as many as the subtree may have nodes:
// beyond that, reading everything again is no more work.
type inbox struct {
	tree Subtree
	wake chan struct{}

	mu     sync.Mutex
	news   news
	broken error

	places     int // in the mirror, at the last check
	noise      int
	noiseSince time.Time
}

// news is what was heard since the mirror last looked.
type news struct {
	// nodes has the latest node at each path that changed. Only a TreeReader's
	// are more than zero Nodes.
	nodes map[string]backend.Node
	// turnover counts, for each directory, the children that came or went.
	turnover map[string]int32
	// fired has the places whose one-shot watches fired.
	fired map[*place]firing
}

// A firing is which of a place's watches fired, and whether for a deletion.
type firing struct {
	outdated reads
	deleted  bool
}

func (in *inbox) take() (news, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.news
	in.news = news{}
	return taken, in.broken
}

// check returns why the mirror can go no further, if so. It is told the mirror's size.
func (in *inbox) check(places int) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.places = places
	return in.broken
}

// put makes a change to the news and wakes the mirror.
func (in *inbox) put(change func(*news)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.broken != nil {
		return
	}
	change(&in.news)
	if max(len(in.news.nodes), len(in.news.turnover)) > max(in.tree.MaxNodes, leastRoom) {
		in.news, in.broken = news{}, errGap
	}
	wakeup.Send(in.wake)
}

func (in *inbox) breakOff(why error) {
	in.put(func(*news) { in.broken = why })
}

// hearNode is the Notify of a TreeReader's watch.
func (in *inbox) hearNode(change backend.Change) {
	switch {
	case change.Kind == backend.Gap:
		in.breakOff(errGap)
	case in.tree.covers(change.Path):
		in.put(func(n *news) { set(&n.nodes, change.Path, change.Node) })
	}
}

// hearPath is the Notify of a TreeWatcher's watch.
func (in *inbox) hearPath(change backend.Change) {
	if change.Kind == backend.Gap {
		in.breakOff(errGap)
		return
	}
	covered := in.tree.covers(change.Path)
	// A child that is skipped counts too, since the service counts it.
	dir := path.Dir(change.Path)
	cameOrWent := change.Kind != backend.NodeWritten && change.Path != in.tree.Root && in.tree.lists(dir)
	if covered || cameOrWent {
		in.put(func(n *news) {
			if covered {
				set(&n.nodes, change.Path, backend.Node{})
			}
			if cameOrWent {
				set(&n.turnover, dir, n.turnover[dir]+1)
			}
		})
	}
	if !covered && in.countNoise() {
		in.breakOff(errNoisy)
	}
}

// countNoise notes an unwanted change, and reports whether there are too many.
func (in *inbox) countNoise() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if now := time.Now(); now.Sub(in.noiseSince) > noiseWindow {
		in.noise, in.noiseSince = 0, now
	}
	in.noise++
	return in.noise > noiseFloor+in.places
}

// hearFiring is the Notify of a one-shot watch.
func (in *inbox) hearFiring(p *place, outdated reads, deleted bool) {
	in.put(func(n *news) {
		before := n.fired[p]
		set(&n.fired, p, firing{before.outdated | outdated, before.deleted || deleted})
	})
}

func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = make(map[K]V)
	}
	(*m)[key] = value
}

// covers reports whether a path at or below the root is followed.
func (t Subtree) covers(path string) bool { return t.within(path, t.Depth) }

// lists reports whether the children of such a path are.
func (t Subtree) lists(dir string) bool { return t.within(dir, t.Depth-1) }

func (t Subtree) within(path string, maxDepth int) bool {
	depth := 0
	for name := range namesBelow(t.Root, path) {
		if t.hides(depth, name) {
			return false
		}
		depth++
	}
	return depth <= maxDepth
}

// hides reports whether a name is left out of a directory at some depth. An
// empty one comes from a key that another tool gave two slashes in a row.
func (t Subtree) hides(depth int, name string) bool {
	return name == "" || depth == 0 && core.IsOurs(t.Root, name) || t.Skip != nil && t.Skip(name)
}
