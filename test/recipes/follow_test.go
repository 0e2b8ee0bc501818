package recipes_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/cache"
	"github.com/conclave-go/conclave/test/backends"
	"github.com/conclave-go/conclave/test/helpers/cachetest"
)

// Before 3.9, ZooKeeper keeps only a client's last watch on a path.
func TestLockOnAFollowedPath(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		t.Parallel()
		client, rival := b.Connect(t).Client, b.Connect(t).Client
		c := cachetest.Start(t, client, "/locks/one")
		hasEntries := func(n int) {
			t.Helper()
			check.Eventually(t, fmt.Sprintf("the cache has %d entries", n), func() bool { return c.Snapshot().Len() == n })
		}
		for range 2 {
			held := check.Must(lock.NewMutex(rival, "/locks/one").Lock(t.Context()))(t)
			// The waiter will watch this entry, which is the root of another cache.
			entry := "/locks/one/" + check.Must(rival.Children(t.Context(), "/locks/one"))(t)[0]
			ofEntry := cachetest.Start(t, client, entry)
			waiter := check.Go(t.Context(), lock.NewMutex(client, "/locks/one").Lock)
			hasEntries(2)
			check.OK(t, held.Unlock(t.Context()))
			hold := check.Await(t, waiter)
			hasEntries(1)
			cachetest.Reaches(t, ofEntry, cachetest.Contents{})

			// A hold watches its own entry, and must still do so once a cache of it has closed.
			own := "/locks/one/" + check.Must(client.Children(t.Context(), "/locks/one"))(t)[0]
			check.OK(t, cachetest.Start(t, client, own).Close())
			check.OK(t, rival.Delete(t.Context(), own))
			check.Ends(t, hold.Context(), recipes.ErrHoldLost)
			hasEntries(0)
		}
	})
}

// yields pulls values until one is as wanted.
func yields[T any](t *testing.T, next func() (T, error, bool), wanted func(T) bool) {
	t.Helper()
	for {
		value, err, _ := next()
		check.OK(t, err)
		if wanted(value) {
			return
		}
	}
}

func TestOneShotWatchesOnAFollowedPath(t *testing.T) {
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		t.Parallel()
		client, writer := b.Connect(t).Client, b.Connect(t).Client
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		nextNode, stopNode := iter.Pull2(client.Watch(ctx, "/d"))
		defer stopNode()
		nextNames, stopNames := iter.Pull2(client.WatchChildren(ctx, "/d"))
		defer stopNames()
		want := cachetest.Contents{}
		change := func(name string) {
			t.Helper()
			want["/d"], want["/d/"+name] = name, name
			cachetest.Put(t, writer, "/d", name)
			cachetest.Put(t, writer, "/d/"+name, name)
			yields(t, nextNode, func(node recipes.Node) bool { return string(node.Data) == name })
			yields(t, nextNames, func(names []string) bool { return slices.Contains(names, name) })
		}

		change("before")
		c := cachetest.Start(t, client, "/d")
		for _, name := range []string{"first", "second", "third"} {
			change(name)
			cachetest.Reaches(t, c, want)
		}
		check.OK(t, c.Close())
		change("after")
	})
}

// ZooKeeper tells a recursive watch nothing about a node that the client may not read.
func TestChildrenThatCannotBeRead(t *testing.T) {
	t.Parallel()
	backends.RunOn(t, []string{backends.Embedded, backends.ZooKeeper}, func(t *testing.T, b *backends.Backend) {
		t.Parallel()
		private, open := check.Must(backend.ParseACL("auth::cdrwa"))(t), check.Must(backend.ParseACL("world:anyone:cdrwa"))(t)
		client := b.Connect(t).Client
		owner := b.Connect(t, recipes.WithCredentials("ann", "pw"), recipes.WithDefaultACL(private...)).Client
		znodes := owner.Znodes()
		cachetest.Put(t, client, "/d/open", "1")
		cachetest.Put(t, client, "/d/closing", "2")
		cachetest.Put(t, owner, "/d/early", "3")
		c := cachetest.Start(t, client, "/d", cache.WithMaxDepth(1))

		cachetest.Put(t, owner, "/d/late", "4")
		cachetest.Put(t, owner, "/d/secret", "5")
		cachetest.Put(t, client, "/d/open", "6")
		cachetest.Reaches(t, c, cachetest.Contents{"/d/open": "6", "/d/closing": "2"})

		check.OK(t, znodes.SetACL(t.Context(), "/d/early", open))
		check.OK(t, znodes.SetACL(t.Context(), "/d/late", open))
		check.OK(t, znodes.SetACL(t.Context(), "/d/closing", private))
		check.OK(t, owner.Delete(t.Context(), "/d/closing"))
		cachetest.Reaches(t, c, cachetest.Contents{"/d/open": "6", "/d/early": "3", "/d/late": "4"})
	})
}
