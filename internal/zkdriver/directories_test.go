package zkdriver

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/zkwire"
)

// afterSweeps is long enough for the server to remove a few levels of containers.
// It sweeps each minute. A whole number of those would have a test's next steps race with a sweep.
const afterSweeps = 5*time.Minute + 7*time.Second

func entryIn(dir string) backend.Op {
	return backend.Create(dir+"/entry-", nil, backend.EphemeralSequential)
}

func set(path string) backend.Op { return backend.Set(path, []byte("value")) }

// children lists a node as other libraries see it.
func (c *client) children(path string) string {
	c.t.Helper()
	reply := check.Must(c.read(c.t.Context(), zkwire.Request{Op: zkwire.OpGetChildren, Path: c.znode(path)}))(c.t)
	return fmt.Sprint(inOrder(reply.Children))
}

func (c *client) wantValueToLast(path string) {
	c.t.Helper()
	time.Sleep(afterSweeps)
	check.Equal(c.t, string(c.node(path).Data), "value")
}

// before runs do just before the client's nth next request that contains text.
func (r *rig) before(nth int, text string, do func()) {
	r.editRequest.set(func(frame []byte) []byte {
		if bytes.Contains(frame, []byte(text)) {
			if nth--; nth == 0 {
				do()
			}
		}
		return frame
	})
}

// openWithOneOffNames opens a session that has had a lock on another name.
func (r *rig) openWithOneOffNames() *client {
	c := r.open()
	c.do(backend.Delete(c.do(entryIn("/earlier"))[0].Path))
	time.Sleep(afterSweeps)
	return c
}

func TestDirectoryOfAOneOffLockGoesWithItsEntry(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.openWithOneOffNames()
		for i := range 10 {
			c.do(backend.Delete(c.do(entryIn(fmt.Sprintf("/orders/%d/lock", i)))[0].Path))
			c.wantMissing(fmt.Sprint("/orders/", i))
		}
		// A name that comes again is a busy lock's, and is left to the server.
		c.do(backend.Delete(c.do(entryIn("/orders/0/lock"))[0].Path))
		check.Equal(t, c.children("/orders/0"), "[{lock 0}]")
		time.Sleep(afterSweeps)
		check.Equal(t, c.children("/"), "[]")
	})
}

func TestPruningSparesWhatOthersMadeOrWrote(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c, other := r.openWithOneOffNames(), r.bystander()
		for dir, meanwhile := range map[string]backend.Op{"/written": set("/written"), "/joined": entryIn("/joined")} {
			entry := c.do(entryIn(dir))[0].Path
			r.before(1, entry, func() { other.do(meanwhile) })
			c.do(backend.Delete(entry))
			other.wantMissing(entry)
		}
		other.do(create("/plain"))
		c.do(backend.Delete(c.do(entryIn("/plain"))[0].Path))
		check.OK(t, c.Close())
		other.wantValueToLast("/written")
		check.Equal(t, other.children("/"), "[{joined 0} {plain 0} {written 0}]")
	})
}

func TestSessionDeletesNoDirectoryThatHasBeenEmpty(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c, other := r.openWithOneOffNames(), r.bystander()
		c.do(create("/emptied/node"))
		c.do(backend.Delete("/emptied/node"))
		// Another's entry comes and goes before the one that the directory was made for.
		r.before(2, "/reused/entry-", func() { other.do(backend.Delete(other.do(entryIn("/reused"))[0].Path)) })
		c.do(backend.Delete(c.do(entryIn("/reused"))[0].Path))
		time.Sleep(2 * pruneDelay)
		check.OK(t, c.Close())
		check.Equal(t, other.children("/"), "[{emptied 0} {reused 0}]")
	})
}

func TestDirectoryOfARefusedCommitIsRemoved(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		staying, leaving := r.open(), r.open()
		check.Is(t, staying.try(create("/a/b/node"), backend.Check("/missing")), backend.ErrNotFound)
		check.Is(t, leaving.try(create("/c/node"), backend.Check("/missing")), backend.ErrNotFound)
		check.OK(t, leaving.Close())
		time.Sleep(afterSweeps)
		check.Equal(t, staying.children("/"), "[]")
	})
}

func TestValueLastsIfItIsSetBeforeTheFirstChildArrives(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c, other := r.open(), r.bystander()
		r.before(2, "/dir/entry-", func() { other.do(set("/dir")) })
		c.do(backend.Delete(c.do(entryIn("/dir"))[0].Path))
		other.wantValueToLast("/dir")
	})
}

func TestValueLastsWhateverHappensBetweenTheLookAndTheSet(t *testing.T) {
	const dir = "/app/dir"
	nothing := func(*client) {}
	join := func(other *client) { other.do(ephemeral("/dir/entry")) }
	for name, race := range map[string]struct{ first, meanwhile func(other *client) }{
		"a directory is made": {nothing, join},
		"it is pinned":        {join, func(other *client) { other.do(backend.Set("/dir", nil)) }},
		"a directory takes a node's place": {
			func(other *client) { other.do(create("/dir")) },
			func(other *client) { other.do(backend.Delete("/dir")); join(other) },
		},
		"a directory takes another's place": {
			join,
			func(other *client) {
				other.do(backend.Delete("/dir/entry"))
				other.do(backend.Delete("/dir"))
				join(other)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			onOneServer(t, func(t *testing.T, r *rig) {
				c, other := r.open(), r.bystander()
				race.first(other)
				r.before(1, dir+"\x00\x00\x00\x05value", func() { race.meanwhile(other) })
				version := c.do(set("/dir"))[0].Version
				check.OK(t, other.Close())
				c.wantValueToLast("/dir")
				check.Equal(t, c.node("/dir").Version, version)
			})
		})
	}
}

func TestPinArrivesWithASetWhoseReplyIsLost(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c, other := r.open(), r.bystander()
		r.before(1, "value", func() { other.do(ephemeral("/dir/entry")) })
		sets := 0
		r.network.DropReply(func(request []byte) bool {
			sets += bytes.Count(request, []byte("value"))
			return sets == 2 // the first is sent for a missing node
		})
		check.Is(t, c.try(set("/dir")), backend.ErrUnknownOutcome)
		check.OK(t, other.Close())
		c.wantValueToLast("/dir")
	})
}

func TestOrdinaryNodesGetNoPin(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.do(create("/blank"), ephemeral("/ephemeral"), backend.Create("/parent", []byte("data"), backend.Persistent), create("/parent/x"))
		for range 3 {
			c.do(set("/blank"), set("/ephemeral"), set("/parent"))
			c.do(backend.Delete(c.do(entryIn("/blank"))[0].Path))
		}
		check.Equal(t, c.children("/blank")+c.children("/parent"), "[][{x 0}]")
	})
}

func TestPinIsHiddenAndGoesWithItsNode(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.do(create("/dir/node"))
		before := c.node("/dir")
		version := c.do(set("/dir").If(before.Version))[0].Version
		check.Equal(t, c.node("/dir").Created, before.Created)
		check.Equal(t, fmt.Sprint(check.Must(c.List(r.ctx, "/dir", nil))(t)), "[{node 0}]")
		check.Is(t, c.try(backend.Delete("/dir")), backend.ErrNotEmpty)
		c.do(backend.Delete("/dir/node"))
		check.Is(t, c.try(backend.Delete("/dir").If(before.Version)), backend.ErrConflict)
		c.wantValueToLast("/dir")

		results := c.do(create("/other"), backend.Delete("/dir").If(version))
		check.Equal(t, results[1].Path, "/dir")
		check.Equal(t, c.children("/"), "[{other 0}]")
	})
}

func TestSetThatCannotPinIsRefused(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.do(ephemeral("/dir/entry"))
		check.OK(t, c.SetACL(r.ctx, "/dir", check.Must(backend.ParseACL("world:anyone:rw"))(t)))
		err := c.try(set("/dir"))
		check.Is(t, err, backend.ErrPermission)
		check.Says(t, err, "/app/dir may be a directory")
		check.Equal(t, len(c.node("/dir").Data), 0)
	})
}

func TestSetNeedsNoRightToRead(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.do(create("/parent"), create("/parent/x"), create("/leaf"))
		c.do(ephemeral("/dir/entry"))
		for path, rights := range map[string]string{"/parent": "w", "/leaf": "w", "/dir": "cdwa"} {
			check.OK(t, c.SetACL(r.ctx, path, check.Must(backend.ParseACL("world:anyone:"+rights))(t)))
			c.do(set(path))
		}
		check.Equal(t, check.Must(c.hasPin(r.ctx, "/app/dir"))(t), true)
	})
}

func TestDirectoriesNeedNoRightToWrite(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		r.cfg.ACL = check.Must(backend.ParseACL("world:anyone:cdr"))(t)
		c := r.open()
		c.do(backend.Delete(c.do(entryIn("/a/b"))[0].Path))
		time.Sleep(afterSweeps)
		check.Equal(t, c.children("/"), "[]")
	})
}

func TestCommitThatItsPinsWouldOverfillIsRefused(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.open()
		ops := make([]backend.Op, backend.MaxCommitOps)
		for i := range ops {
			dir := fmt.Sprintf("/%02d%s", i, strings.Repeat("n", 1000))
			c.do(create(dir + "/x"))
			ops[i] = backend.Set(dir, make([]byte, backend.MaxCommitSize/len(ops)-len(dir)))
		}
		check.OK(t, backend.CheckCommit(ops))
		check.Is(t, c.try(ops...), backend.ErrTooLarge)
		c.do(ops[1:40]...)
		c.wantUndisturbed()
	})
}

func TestSetsThatCannotBeADirectorysFirstCostNoLook(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c, looks := r.open(), 0
		c.do(create("/node"))
		c.do(set("/node"))
		version := c.do(set("/node"))[0].Version
		entry := c.do(backend.Create("/_c_id-lock-", nil, backend.EphemeralSequential))[0].Path
		synctest.Wait()
		r.editRequest.set(func(frame []byte) []byte {
			if opOf(frame) == zkwire.OpExists {
				looks++
			}
			return frame
		})
		c.do(set("/node").If(version), set(entry))
		check.Equal(t, looks, 0)
	})
}

func TestUnusedDirectoryIsRemovedAfterAnOutage(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.do(create("/first"))
		r.editReply.once("/app/dir", func([]byte) []byte {
			r.network.Partition()
			r.network.Disconnect()
			return nil
		})
		check.Is(t, c.try(create("/dir/child")), backend.ErrUnavailable)
		time.Sleep(3 * pruneDelay / 2)
		r.network.Heal()
		time.Sleep(afterSweeps)
		c.wantMissing("/dir")
	})
}
