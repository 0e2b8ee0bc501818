package backendtest

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/conclave-go/conclave/backend"
)

// Bugs in the optional parts of the contract.
var capabilityBugs = []bug{
	{name: "a batch comes back sorted", caughtBy: "BatchReads", complaint: "read among many",
		wrap: editBatch(func(paths []string) []string { return slices.Sorted(slices.Values(paths)) })},
	{name: "a batch stops at one page", caughtBy: "LargeBatches", complaint: "gave 1000 results",
		wrap: editBatch(func(paths []string) []string { return paths[:min(len(paths), 1000)] })},
	{name: "a tree watch outlives its context", caughtBy: "TreeWatches", complaint: "after its context ended",
		wrap: editTreeWatch(func(w *backend.TreeWatch) { w.Context = context.WithoutCancel(w.Context) })},
	{name: "a tree watch hears its neighbours", caughtBy: "TreeWatches", complaint: "outside it",
		wrap: editTreeWatch(func(w *backend.TreeWatch) { w.Root = "/" })},
	{name: "a tree watch keeps quiet about its gap", caughtBy: "TreeReconnection", complaint: "or a gap",
		wrap: editTreeWatch(func(w *backend.TreeWatch) {
			notify := w.Notify
			w.Notify = func(change backend.Change) {
				if change.Kind != backend.Gap {
					notify(change)
				}
			}
		})},
	{name: "a one-shot watch replaces a tree watch", caughtBy: "TreesBesideOneShots", complaint: "to hear of /tree/",
		wrap: func(s session) session { return &lastWatchWins{session: s} }},
	{name: "a tree is read one level deep", caughtBy: "TreeReads", complaint: "to a depth of 2", wrap: asTreeReader},
	{name: "a tree is watched only after it is read", caughtBy: "TreeRaces", complaint: "a tree watch heard", wrap: asTreeReader},
}

type editedBatch struct {
	session
	backend.BatchReader
	edit func([]string) []string
}

func editBatch(edit func([]string) []string) func(session) session {
	return func(s session) session { return editedBatch{s, s.(backend.BatchReader), edit} }
}

func (s editedBatch) GetMany(c ctx, paths []string) ([]backend.NodeRead, error) {
	return s.BatchReader.GetMany(c, s.edit(paths))
}

type editedTreeWatch struct {
	session
	edit func(*backend.TreeWatch)
}

func editTreeWatch(edit func(*backend.TreeWatch)) func(session) session {
	return func(s session) session { return editedTreeWatch{s, edit} }
}

func (s editedTreeWatch) WatchTree(c ctx, w backend.TreeWatch) error {
	s.edit(&w)
	return s.session.(backend.TreeWatcher).WatchTree(c, w)
}

type lastWatchWins struct {
	session
	endTreeWatch atomic.Pointer[context.CancelFunc]
}

func (s *lastWatchWins) WatchTree(c ctx, w backend.TreeWatch) error {
	life, end := context.WithCancel(w.Context)
	w.Context = life
	s.endTreeWatch.Store(&end)
	return s.session.(backend.TreeWatcher).WatchTree(c, w)
}

func (s *lastWatchWins) Get(c ctx, path string, w *backend.Watch) (backend.Node, error) {
	if end := s.endTreeWatch.Load(); end != nil && w != nil {
		(*end)()
	}
	return s.session.Get(c, path, w)
}

// A sloppyTreeReader lists the root, reads its children, and only then watches.
type sloppyTreeReader struct{ session }

func asTreeReader(s session) session { return sloppyTreeReader{s} }

func (s sloppyTreeReader) ReadTree(c ctx, w backend.TreeWatch, visit func(string, backend.Node) error) error {
	entries, err := s.List(c, w.Root, nil)
	for i := 0; i < len(entries) && err == nil; i++ {
		path := w.Root + "/" + entries[i].Name
		node, _ := s.Get(c, path, nil)
		err = visit(path, node)
	}
	if err != nil {
		return err
	}
	return s.session.(backend.TreeWatcher).WatchTree(c, w)
}
