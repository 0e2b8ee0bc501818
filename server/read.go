package server

import (
	"errors"
	"strings"

	"github.com/conclave-go/conclave/server/internal/tree"
	"github.com/conclave-go/conclave/server/internal/watch"
	"github.com/conclave-go/conclave/server/internal/wire"
)

// maxMultiReadBytes limits a multiRead's reply, since a small request can name
// a large node any number of times.
const maxMultiReadBytes = 8 << 20

var errTooManyWatches = misuse{errors.New("the client has too many watches to restore")}

// The functions here append a reply's body to c.out, and need both locks.

func (c *conn) read(r *wire.Request) wire.Code {
	switch r.Op {
	case wire.OpGetData, wire.OpExists, wire.OpGetChildren, wire.OpGetChildren2, wire.OpGetACL, wire.OpGetAllChildrenNumber:
		return c.readNode(r)
	case wire.OpMultiRead:
		return c.multiRead(r.Items)
	case wire.OpGetEphemerals:
		var paths []string
		if session := c.server.tree.Session(c.session); session != nil {
			paths = session.Ephemerals(strings.TrimSpace(r.Path))
		}
		c.out = wire.AppendTexts(c.out, paths)
	case wire.OpWhoAmI:
		c.out = wire.AppendIdentities(c.out, c.login.Users())
	case wire.OpAddWatch:
		return c.addWatch(r)
	case wire.OpCheckWatches, wire.OpRemoveWatches:
		return c.findWatches(r)
	default:
		return wire.Unimplemented
	}
	return wire.OK
}

func (c *conn) readNode(r *wire.Request) wire.Code {
	var n tree.Node
	if !c.server.tree.Lookup(r.Path, &n) {
		switch {
		case r.Op != wire.OpExists:
		case strings.IndexByte(r.Path, 0) >= 0:
			return wire.BadArguments
		case r.Watch && !c.watch(r.Path, watch.Data):
			return wire.QuotaExceeded
		}
		return wire.NoNode
	}
	needed, kind := wire.PermRead, watch.Data
	switch r.Op {
	case wire.OpGetACL:
		needed |= wire.PermAdmin
	case wire.OpGetChildren, wire.OpGetChildren2:
		kind = watch.Children
	}
	if !n.ACL.Allows(&c.login.Caller, needed) {
		return wire.NoAuth
	}
	if r.Watch && !c.watch(r.Path, kind) {
		return wire.QuotaExceeded
	}
	switch r.Op {
	case wire.OpGetData:
		c.out = n.AppendStat(n.AppendData(c.out))
	case wire.OpExists:
		c.out = n.AppendStat(c.out)
	case wire.OpGetChildren:
		c.out = n.AppendChildren(c.out)
	case wire.OpGetChildren2:
		c.out = n.AppendStat(n.AppendChildren(c.out))
	case wire.OpGetACL:
		c.out = n.AppendStat(n.ACL.AppendFor(c.out, &c.login.Caller))
	case wire.OpGetAllChildrenNumber:
		c.out = wire.AppendInt32(c.out, int32(n.Descendants()))
	}
	return wire.OK
}

func (c *conn) multiRead(items []byte) wire.Code {
	var r wire.Request
	start := len(c.out)
	for d := wire.NewDecoder(items); d.Item(&r); {
		if len(c.out)-start > maxMultiReadBytes {
			return wire.BadArguments
		}
		item := len(c.out)
		c.out, r.Watch = wire.AppendItem(c.out, r.Op), false
		if code := c.readNode(&r); code != wire.OK {
			c.out = wire.AppendFailedItem(c.out[:item], code)
		}
	}
	c.out = wire.AppendItemsEnd(c.out)
	return wire.OK
}

// watch reports false if the connection is at its limit.
func (c *conn) watch(path string, kind watch.Kinds) bool {
	// No node can have a longer path, so such a watch need not be kept.
	return len(path) > tree.MaxPathLength || c.server.watches.Add(&c.watcher, path, kind)
}

func (c *conn) addWatch(r *wire.Request) wire.Code {
	kind := watch.Persistent
	if r.Type == wire.AddRecursive {
		kind = watch.Recursive
	} else if r.Type != wire.AddPersistent {
		return wire.MarshallingError
	}
	if !c.watch(r.Path, kind) {
		return wire.QuotaExceeded
	}
	c.out = wire.AppendInt32(c.out, 0)
	return wire.OK
}

// findWatches handles checkWatches and removeWatches.
func (c *conn) findWatches(r *wire.Request) wire.Code {
	byType := [...]watch.Kinds{
		wire.WatcherChildren: watch.Children, wire.WatcherData: watch.Data, wire.WatcherAny: watch.Any,
		wire.WatcherPersistent: watch.Persistent, wire.WatcherRecursive: watch.Recursive,
	}
	if r.Type < 1 || int(r.Type) >= len(byType) {
		return wire.MarshallingError
	}
	find := c.server.watches.Has
	if r.Op == wire.OpRemoveWatches {
		find = c.server.watches.Remove
	}
	if find(&c.watcher, r.Path, byType[r.Type]) {
		return wire.OK
	}
	// That a watch is spent would tell that a hidden node has changed.
	var n tree.Node
	if c.server.tree.Lookup(r.Path, &n) && !n.ACL.Allows(&c.login.Caller, wire.PermRead) {
		return wire.OK
	}
	return wire.NoWatcher
}

// restoreWatches sets again the watches of a client that has reconnected, and
// fires the one-shot ones whose change it has missed.
func (c *conn) restoreWatches(xid int32, w *wire.SetWatches) {
	fits := true
	for _, list := range []struct {
		paths   []string
		kind    watch.Kinds
		existed bool
	}{{w.Data, watch.Data, true}, {w.Exist, watch.Data, false}, {w.Child, watch.Children, true}} {
		for _, path := range list.paths {
			var n tree.Node
			exists := c.server.tree.Lookup(path, &n)
			var missed wire.EventType
			switch {
			case exists && !n.ACL.Allows(&c.login.Caller, wire.PermRead):
				// What was missed would tell of the node's Stat. The client may yet log in.
			case !exists && list.existed:
				missed = wire.NodeDeleted
			case exists && !list.existed:
				missed = wire.NodeCreated
			case exists && list.kind == watch.Data && n.Stat().Mzxid > w.Zxid:
				missed = wire.NodeDataChanged
			case exists && list.kind == watch.Children && n.Stat().Pzxid > w.Zxid:
				missed = wire.NodeChildrenChanged
			}
			if missed != 0 {
				c.queueEvent(-1, missed, path)
			} else {
				fits = fits && c.watch(path, list.kind)
			}
		}
	}
	for _, path := range w.Persistent {
		fits = fits && c.watch(path, watch.Persistent)
	}
	for _, path := range w.Recursive {
		fits = fits && c.watch(path, watch.Recursive)
	}
	if !fits {
		// Clients ignore this request's outcome, and would wait for ever on the rest.
		c.closeLocked(errTooManyWatches)
		return
	}
	c.endReply(c.beginReply(xid, c.server.tree.Zxid()), wire.OK)
}
