package config

import (
	"context"
	"iter"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
)

func nodesOf(client *recipes.Client) core.Nodes { return core.Of(client).Nodes() }

// Get returns the latest document at path, well formed or not, or fails with
// [recipes.ErrNotFound].
func Get(ctx context.Context, client *recipes.Client, path string) (Document, error) {
	s, err := readLatest(ctx, nodesOf(client), path)
	if err == nil && !s.node.Exists() {
		err = recipes.ErrNotFound
	}
	if err != nil {
		return Document{}, core.Named("get config", path, err)
	}
	return s.document(""), nil
}

// Set stores a document byte for byte, if it passes [Document.Check], and
// returns its version. A document without a format takes the path's present one.
func Set(ctx context.Context, client *recipes.Client, path string, doc Document) (Version, error) {
	return write(ctx, nodesOf(client), path, func(s stored) (Document, error) { return s.adopt(doc) })
}

// SetIf is [Set] that fails with [recipes.ErrConflict] unless the stored
// document is at version. Version zero requires that there is none.
func SetIf(ctx context.Context, client *recipes.Client, path string, doc Document, version Version) (Version, error) {
	return write(ctx, nodesOf(client), path, func(s stored) (Document, error) {
		if err := s.require(version); err != nil {
			return Document{}, err
		}
		return s.adopt(doc)
	})
}

// Delete removes a document, or fails with [recipes.ErrNotFound]. A [Value]
// that follows it keeps its last good value.
func Delete(ctx context.Context, client *recipes.Client, path string) error {
	return remove(ctx, client, path, func(stored) error { return nil })
}

// DeleteIf is [Delete] that fails with [recipes.ErrConflict] unless the stored
// document is at version.
func DeleteIf(ctx context.Context, client *recipes.Client, path string, version Version) error {
	return remove(ctx, client, path, func(s stored) error { return s.require(version) })
}

func remove(ctx context.Context, client *recipes.Client, path string, allow func(stored) error) error {
	_, err := modify(ctx, nodesOf(client), path, func(s stored) ([]backend.Op, error) {
		if !s.node.Exists() {
			return nil, recipes.ErrNotFound
		}
		return s.remove(), allow(s)
	})
	return core.Named("delete config", path, err)
}

// Watch yields the document at path, well formed or not, and again after each
// write. A missing one is the zero Document. It lasts and ends as
// [recipes.Client.Watch] does. Programs that use the value want [Open] instead.
func Watch(ctx context.Context, client *recipes.Client, path string) iter.Seq2[Document, error] {
	if err := checkPath(path); err != nil {
		return func(yield func(Document, error) bool) { yield(Document{}, core.Named("watch config", path, err)) }
	}
	return core.Follow(ctx, core.Of(client), func(ctx context.Context, session *core.Session, t *core.Trigger) (Document, error) {
		s, err := read(ctx, session.Nodes, path, t.WatchEvenIfMissing())
		return s.document(""), err
	}, func(a, b Document) bool { return a.Version == b.Version && a.sameText(b) })
}
