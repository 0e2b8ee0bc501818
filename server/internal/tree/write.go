package tree

import (
	"fmt"

	"github.com/conclave-go/conclave/server/internal/wire"
)

// Each operation below makes its checks in ZooKeeper's order, since clients
// depend on which error wins.

// MaxTTLMillis is the longest time to live.
const MaxTTLMillis = 1<<40 - 1

func (t *Tree) allows(f *fields, perms wire.Perms) bool {
	return t.acls.byID[f.acl].Allows(&t.txn.entry.Caller, perms)
}

func (t *Tree) resolveACL(encoded []byte) *ACL {
	return t.acls.resolve(encoded, &t.txn.entry.Caller, t.txn.entry.Features, &t.txn.expanded)
}

// chooseLifetime sets what will remove the node that r creates.
func (t *Tree) chooseLifetime(r *wire.Request, f *fields) wire.Code {
	switch {
	case !r.Mode.Valid():
		return wire.BadArguments
	case r.Mode.HasTTL() && t.txn.entry.Features&FeatureTTL == 0:
		return wire.Unimplemented
	case r.Mode.HasTTL() != (r.Op == wire.OpCreateTTL), r.Mode.HasTTL() && (r.TTL < 1 || r.TTL > MaxTTLMillis):
		return wire.BadArguments
	case r.Mode.HasTTL():
		f.lifetime, f.term = timed, r.TTL
	case r.Op == wire.OpCreateContainer:
		f.lifetime = container
	case r.Mode.Ephemeral():
		f.lifetime, f.term = ephemeral, t.txn.entry.Session
	}
	return wire.OK
}

func (t *Tree) create(r *wire.Request) wire.Code {
	x := &t.txn
	f := fields{data: wire.View(r.Data), nullData: r.Data == nil, czxid: t.zxid, mzxid: t.zxid, ctime: x.time, mtime: x.time}
	if code := t.chooseLifetime(r, &f); code != wire.OK {
		return code
	}
	parentPath, name, ok := split(r.Path)
	if !ok {
		return wire.BadArguments
	}
	acl := t.resolveACL(r.ACL)
	if acl == nil {
		return wire.InvalidACL
	}
	parent := t.descend(parentPath)
	if parent == nil {
		return wire.NoNode
	}
	var above fields
	parent.record.unpack(&above)
	if !t.allows(&above, wire.PermCreate) {
		return wire.NoAuth
	}
	path, before := r.Path, parent.counters()
	if r.Mode.Sequential() {
		path = fmt.Sprintf("%s%010d", path, before.created)
		name = path[len(r.Path)-len(name):]
	}
	switch {
	case !ValidPath(path):
		return wire.BadArguments
	case path == "/" || parent.child(name) != nil:
		return wire.NodeExists
	case above.lifetime == ephemeral:
		return wire.NoChildrenForEphemerals
	case !t.withinQuota(path, usage{1, int64(len(r.Data))}):
		return wire.QuotaExceeded
	}

	f.name, f.acl = name, acl.id
	t.remember(change{event: wire.NodeCreated, path: path, parent: before})
	t.setCounters(parentPath, parent, counters{true, before.created + 1, t.zxid})
	t.attach(path, parent, node{record: f.pack()}, &f)
	t.emit(wire.NodeCreated, path, f.acl)
	t.emit(wire.NodeChildrenChanged, parentPath, above.acl)
	x.result.Reply = wire.AppendText(x.result.Reply, path)
	if r.Op != wire.OpCreate {
		t.replyStat(&f, nil)
	}
	t.updateQuotaStats(path)
	return wire.OK
}

func (t *Tree) delete(r *wire.Request) wire.Code {
	parentPath, name, ok := split(r.Path)
	if !ok || isSystemPath(r.Path) {
		return wire.BadArguments
	}
	parent := t.find(parentPath)
	if parent == nil {
		return wire.NoNode
	}
	var f fields
	parent.record.unpack(&f)
	if !t.allows(&f, wire.PermDelete) {
		return wire.NoAuth
	}
	n := parent.child(name)
	// The second test refuses "//a", whose parent reads as the root.
	if n == nil || r.Path[1] == '/' {
		return wire.NoNode
	}
	n.record.unpack(&f)
	switch {
	case !matches(r.Version, f.version):
		return wire.BadVersion
	case n.childCount() > 0:
		return wire.NotEmpty
	}
	t.remove(r.Path)
	return wire.OK
}

// remove deletes a node that exists and has no children.
func (t *Tree) remove(path string) {
	parentPath, name, _ := split(path)
	parent := t.descend(parentPath)
	child, before := *parent.child(name), parent.counters()
	var f, above fields
	child.record.unpack(&f)
	parent.record.unpack(&above)
	t.remember(change{event: wire.NodeDeleted, path: path, before: child, parent: before})
	t.detach(path, parent, child, &f)
	t.setCounters(parentPath, parent, counters{true, before.created, t.zxid})
	t.emit(wire.NodeDeleted, path, f.acl)
	t.emit(wire.NodeChildrenChanged, parentPath, above.acl)
	t.updateQuotaStats(path)
}

// open unpacks the node at path into f, if the caller has perms on it.
func (t *Tree) open(path string, perms wire.Perms, f *fields) (*node, wire.Code) {
	if !ValidPath(path) {
		return nil, wire.BadArguments
	}
	n := t.descend(path)
	if n == nil {
		return nil, wire.NoNode
	}
	n.record.unpack(f)
	if !t.allows(f, perms) {
		return nil, wire.NoAuth
	}
	return n, wire.OK
}

func (t *Tree) setData(r *wire.Request) wire.Code {
	var before fields
	n, code := t.open(r.Path, wire.PermWrite, &before)
	switch {
	case code != wire.OK:
		return code
	case !t.withinQuota(r.Path, usage{0, int64(len(r.Data) - len(before.data))}):
		return wire.QuotaExceeded
	case !matches(r.Version, before.version):
		return wire.BadVersion
	}
	after := before
	after.data, after.nullData = wire.View(r.Data), r.Data == nil
	after.version, after.mzxid, after.mtime = nextVersion(before.version), t.zxid, t.txn.time
	t.remember(change{event: wire.NodeDataChanged, path: r.Path, before: *n})
	t.rewrite(r.Path, n, &before, &after)
	t.emit(wire.NodeDataChanged, r.Path, after.acl)
	t.replyStat(&after, n.dir)
	t.updateQuotaStats(r.Path)
	return wire.OK
}

func (t *Tree) check(r *wire.Request) wire.Code {
	var f fields
	_, code := t.open(r.Path, wire.PermRead, &f)
	if code == wire.OK && !matches(r.Version, f.version) {
		return wire.BadVersion
	}
	return code
}

func (t *Tree) setACL(r *wire.Request) wire.Code {
	if !ValidPath(r.Path) {
		return wire.BadArguments
	}
	acl := t.resolveACL(r.ACL)
	if acl == nil {
		return wire.InvalidACL
	}
	var before fields
	n, code := t.open(r.Path, wire.PermAdmin, &before)
	switch {
	case code != wire.OK:
		return code
	case !matches(r.Version, before.aversion):
		return wire.BadVersion
	}
	after := before
	after.acl, after.aversion = acl.id, nextVersion(before.aversion)
	t.rewrite(r.Path, n, &before, &after)
	t.replyStat(&after, n.dir)
	return wire.OK
}

// setConfig stores an ensemble's membership, and replies as reconfig does.
func (t *Tree) setConfig(e *Entry) wire.Code {
	n := t.descend(ConfigPath)
	var before fields
	n.record.unpack(&before)
	if before.mzxid > e.AsOf {
		return wire.BadVersion
	}
	after := before
	after.data, after.nullData = wire.View(e.Body), false
	after.version, after.mzxid, after.mtime = -1, t.zxid, t.txn.time
	t.rewrite(ConfigPath, n, &before, &after)
	t.emit(wire.NodeDataChanged, ConfigPath, after.acl)
	t.txn.result.Reply = wire.AppendText(t.txn.result.Reply, after.data)
	t.replyStat(&after, n.dir)
	return wire.OK
}

func matches(wanted, actual int32) bool { return wanted == wire.AnyVersion || wanted == actual }

// nextVersion wraps around, but skips the value that means any version.
func nextVersion(v int32) int32 {
	if v+1 == wire.AnyVersion {
		return 0
	}
	return v + 1
}
