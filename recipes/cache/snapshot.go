package cache

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
)

// A Snapshot is the copy at one moment, and never changes. Its nodes share
// their data with the cache: do not modify it.
type Snapshot struct {
	nodes *btree.Map[string, recipes.Node] // nil before the initial load
	fresh bool
}

// Stale reports whether the cache had lost touch with the service, so that the
// nodes are only the last ones known.
func (s Snapshot) Stale() bool { return !s.fresh }

// Len is the number of nodes.
func (s Snapshot) Len() int {
	if s.nodes == nil {
		return 0
	}
	return s.nodes.Len()
}

// Get returns the node at a full path, and whether there is one.
func (s Snapshot) Get(path string) (recipes.Node, bool) {
	if s.nodes == nil {
		return recipes.Node{}, false
	}
	return s.nodes.Get(path)
}

// All yields every node with its full path, sorted by path.
func (s Snapshot) All() iter.Seq2[string, recipes.Node] {
	return func(yield func(string, recipes.Node) bool) {
		if s.nodes != nil {
			s.nodes.Scan(yield)
		}
	}
}

// Children yields the nodes directly below dir with their names, sorted by name.
func (s Snapshot) Children(dir string) iter.Seq2[string, recipes.Node] {
	return func(yield func(string, recipes.Node) bool) {
		if s.nodes == nil {
			return
		}
		prefix := core.Join(dir, "")
		s.nodes.Ascend(prefix, func(path string, node recipes.Node) bool {
			name, below := strings.CutPrefix(path, prefix)
			return below && (strings.Contains(name, "/") || yield(name, node))
		})
	}
}
