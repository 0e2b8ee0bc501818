package server_test

import (
	"testing"
	"testing/synctest"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/server"
	"github.com/conclave-go/conclave/server/internal/wire"
	. "github.com/conclave-go/conclave/server/internal/wiretest"
)

func addWatch(path string, mode int32) wire.Request {
	return wire.Request{Op: wire.OpAddWatch, Path: path, Type: mode}
}

func TestOneShotWatches(t *testing.T) {
	inBubble(t, server.Config{}, func(t *testing.T, h *host) {
		c, writer := h.connect(), h.connect()
		c.Want(wire.NoNode, Watch(wire.OpExists, "/a"))
		c.Want(wire.NoNode, Watch(wire.OpGetData, "/b"))
		c.Do(Watch(wire.OpGetChildren, "/"))
		writer.Do(Create("/a", "", 0), Create("/b", "", 0), Set("/a", ""))
		wantEvents(t, c, "created /a", "children /")

		c.Do(Watch(wire.OpGetData, "/a"), Watch(wire.OpExists, "/a"), Watch(wire.OpGetChildren2, "/a"), Watch(wire.OpGetChildren, "/b"))
		writer.Do(SetACL("/a", Grant(wire.PermAll, "world", "anyone")), Set("/b", ""), Multi(Delete("/a"), Check("/missing", 0)))
		wantEvents(t, c)
		writer.Do(Multi(Delete("/b"), Delete("/a")))
		wantEvents(t, c, "deleted /b", "deleted /a")
		check.Equal(t, h.Status().Watches, 0)
	})
}

func TestAnEventFallsBetweenTheReplyThatSetItsWatchAndTheOneThatShowsItsChange(t *testing.T) {
	inBubble(t, server.Config{}, func(t *testing.T, h *host) {
		c := h.connect()
		check.OK(t, c.Send(Create("/a", "", 0), Watch(wire.OpGetData, "/a"), Set("/a", "x"), get("/a")))
		for _, want := range []int32{1, 2, wire.XidEvent, 3, 4} {
			r, err := c.Next()
			check.OK(t, err)
			check.Equal(t, r.Xid, want)
		}
	})
}

func TestPersistentAndRecursiveWatches(t *testing.T) {
	inBubble(t, server.Config{}, func(t *testing.T, h *host) {
		persistent, recursive, writer := h.connect(), h.connect(), h.connect()
		persistent.Do(addWatch("/a", wire.AddPersistent))
		recursive.Do(addWatch("/a", wire.AddRecursive), addWatch("/a/b", wire.AddRecursive))
		for range 2 {
			recursive.Want(wire.NoNode, Watch(wire.OpExists, "/a"))
			writer.Do(Create("/a", "", 0), Create("/a/b", "", 0), Set("/a/b", ""), Create("/ab", "", 0), Delete("/ab"), Delete("/a/b"), Delete("/a"))
			wantEvents(t, persistent, "created /a", "children /a", "children /a", "deleted /a")
			wantEvents(t, recursive, "created /a", "created /a/b", "changed /a/b", "deleted /a/b", "deleted /a")
		}
		recursive.Close()
		synctest.Wait()
		check.Equal(t, h.Status().Watches, 1)
	})
}

func TestCheckingAndRemovingWatches(t *testing.T) {
	inBubble(t, server.Config{}, func(t *testing.T, h *host) {
		c, other := h.connect(), h.connect()
		find := func(op wire.Op, kind int32) wire.Request { return wire.Request{Op: op, Path: "/", Type: kind} }
		c.Do(Watch(wire.OpGetData, "/"), Watch(wire.OpGetChildren, "/"), addWatch("/", wire.AddPersistent), addWatch("/", wire.AddRecursive))
		other.Do(Watch(wire.OpGetData, "/"))
		for _, kind := range []int32{wire.WatcherData, wire.WatcherPersistent, wire.WatcherChildren, wire.WatcherRecursive} {
			c.Do(find(wire.OpCheckWatches, wire.WatcherAny), find(wire.OpCheckWatches, kind), find(wire.OpRemoveWatches, kind))
			c.Want(wire.NoWatcher, find(wire.OpCheckWatches, kind))
		}
		c.Want(wire.NoWatcher, find(wire.OpRemoveWatches, wire.WatcherAny))
		c.Want(wire.MarshallingError, find(wire.OpRemoveWatches, 6))
		c.Do(Set("/", ""))
		wantEvents(t, c)
		wantEvents(t, other, "changed /")
	})
}

func TestSetWatchesFiresWhatWasMissedAndArmsTheRest(t *testing.T) {
	inBubble(t, server.Config{}, func(t *testing.T, h *host) {
		writer := h.connect()
		seen := writer.Do(Create("/same", "", 0), Create("/set", "", 0), Create("/gone", "", 0), Create("/dir", "", 0)).Zxid
		writer.Do(Set("/set", ""), Delete("/gone"), Create("/dir/a", "", 0), Create("/new", "", 0))
		c := h.connect()
		c.Do(wire.Request{Op: wire.OpSetWatches2, SetWatches: &wire.SetWatches{
			Zxid: seen, Data: []string{"/same", "/set", "/gone"}, Exist: []string{"/new", "/later"}, Child: []string{"/same", "/dir"},
			Persistent: []string{"/set"}, Recursive: []string{"/dir"},
		}})
		wantEvents(t, c, "changed /set", "deleted /gone", "created /new", "children /dir")
		writer.Do(Set("/same", ""), Create("/later", "", 0), Create("/same/a", "", 0), Set("/set", ""), Delete("/dir/a"))
		wantEvents(t, c, "changed /same", "created /later", "children /same", "changed /set", "deleted /dir/a")
	})
}

func TestEveryOneOfManyWatchersHears(t *testing.T) {
	inBubble(t, server.Config{}, func(t *testing.T, h *host) {
		watchers := make([]*Client, 200)
		for i := range watchers {
			watchers[i] = h.connect()
			watchers[i].Do(Watch(wire.OpGetData, "/"))
		}
		for _, c := range watchers[50:100] {
			c.Close()
		}
		h.connect().Do(Set("/", ""))
		for _, c := range append(watchers[:50], watchers[100:]...) {
			wantEvents(t, c, "changed /")
		}
	})
}
