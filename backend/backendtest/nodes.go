package backendtest

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/conclave-go/conclave/backend"
)

func checkNodes(t *trial) {
	c := t.open()
	const path, binary = "/a/b/ünïcode name %2F", "\x00\xff\n"
	c.wantMissing(path)

	created := c.commit(create(path, binary))[0]
	c.wantData(path, binary)
	first := c.get(path, nil)
	if created.Path != path || created.Version != first.Version || first.Version == 0 {
		t.Errorf("the create gave %+v, and the node is %+v", created, first)
	}
	if first.Created <= 0 || first.Modified != first.Created || first.Owner != 0 {
		t.Errorf("a new persistent node is %+v", first)
	}

	written := c.commit(set(path, ""))[0]
	c.wantData(path, "")
	second := c.get(path, nil)
	if written.Version != second.Version || second.Version == first.Version || second.Version == 0 {
		t.Errorf("a set took the version from %d to %d, and reported %d", first.Version, second.Version, written.Version)
	}
	if second.Created != first.Created || second.Modified <= first.Modified {
		t.Errorf("a set took the node from %+v to %+v", first, second)
	}

	c.commit(backend.Delete(path))
	c.wantMissing(path)
	c.commit(create(path, "again"))
	if third := c.get(path, nil); third.Created <= second.Modified {
		t.Errorf("Created is %d, not above the %d of an earlier commit", third.Created, second.Modified)
	}
}

func checkRefusals(t *trial) {
	c := t.open()
	stale := c.commit(create("/node", "old"), create("/parent", ""), ephemeral("/ephemeral"))[0].Version
	c.commit(set("/node", "new"), create("/parent/sub/child", ""))
	for _, refused := range []struct {
		op   backend.Op
		want error
	}{
		{create("/node", ""), backend.ErrExists},
		{ephemeral("/node"), backend.ErrExists},
		{create("/ephemeral/child", ""), backend.ErrEphemeralParent},
		{create("/ephemeral/sub/child", ""), backend.ErrEphemeralParent},
		{backend.Create("/ephemeral/item-", nil, backend.PersistentSequential), backend.ErrEphemeralParent},
		{set("/absent", ""), backend.ErrNotFound},
		{set("/absent", "").If(stale), backend.ErrNotFound},
		{set("/node", "").If(stale), backend.ErrConflict},
		{backend.Delete("/absent/too"), backend.ErrNotFound},
		{backend.Delete("/absent").If(stale), backend.ErrNotFound},
		{backend.Delete("/node").If(stale), backend.ErrConflict},
		{backend.Delete("/parent"), backend.ErrNotEmpty},
		{backend.Check("/absent"), backend.ErrNotFound},
		{backend.Check("/absent").If(stale), backend.ErrNotFound},
		{backend.Check("/node").If(stale), backend.ErrConflict},
	} {
		c.wantRefusal(0, refused.want, refused.op)
		// The first refusal is the one reported, and it stops what came before.
		c.wantRefusal(1, refused.want, create("/before", ""), refused.op, backend.Delete("/after"))
	}
	c.wantMissing("/before")
	c.wantData("/node", "new")
}

func checkVersions(t *trial) {
	c := t.open()
	version := c.commit(create("/node", "kept"))[0].Version
	// None of these may pass for "any version", or for the right one.
	for _, wrong := range []backend.Version{0, -1, version + 1, version + 1<<32, version - 1<<32, 1 << 32, math.MaxInt64} {
		c.wantRefusal(0, backend.ErrConflict, set("/node", "lost").If(wrong))
		if _, err := c.try(backend.Check("/absent").If(wrong)); err == nil {
			t.Errorf("a missing node passed a check for version %d", wrong)
		}
	}
	c.wantData("/node", "kept")
	version = c.commit(backend.Check("/node").If(version), set("/node", "kept").If(version))[1].Version
	c.commit(backend.Check("/node").If(version))
	c.commit(backend.Delete("/node").If(version))
}

func checkCommit(t *trial) {
	c := t.open()
	c.commit(create("/set", "old"), create("/deleted", ""), create("/checked", ""))
	data := []byte("new")
	ops := []backend.Op{
		backend.Check("/checked"), backend.Set("/set", data), backend.Delete("/deleted"),
		create("/parent", "upper"), create("/parent/child", "lower"), create("/x/y/z", ""), create("/set/child", ""),
	}
	for i, result := range c.commit(ops...) {
		if result.Path != ops[i].Path {
			t.Errorf("result %d has the path %q, want %q", i, result.Path, ops[i].Path)
		}
	}
	clear(data)
	c.wantData("/set", "new")
	c.wantData("/parent", "upper")
	c.wantData("/parent/child", "lower")
	c.wantMissing("/deleted")
	if a, b := c.get("/set", nil).Modified, c.get("/x/y/z", nil).Created; a != b {
		t.Errorf("the writes of one commit are at %d and %d in history", a, b)
	}
}

func checkContention(t *trial) {
	const contenders, increments = 4, 10
	c := t.open()
	c.commit(create("/counter", "0"))
	var all sync.WaitGroup
	for _, session := range []*client{c, t.open()} {
		for range contenders / 2 {
			all.Go(func() {
				for done := 0; done < increments; {
					switch err := session.increment("/counter"); {
					case err == nil:
						done++
					case !errors.Is(err, backend.ErrConflict):
						t.Errorf("increment: %v", err)
						return
					}
				}
			})
		}
	}
	all.Wait()
	c.sync()
	c.wantData("/counter", strconv.Itoa(contenders*increments))
}

func (c *client) increment(path string) error {
	node, err := c.Get(c.t.ctx, path, nil)
	if err != nil {
		return err
	}
	count, err := strconv.Atoi(string(node.Data))
	if err == nil {
		_, err = c.Commit(c.t.ctx, []backend.Op{set(path, strconv.Itoa(count+1)).If(node.Version)})
	}
	return err
}

// checkLimits sends the largest commits that backend.CheckCommit lets through.
func checkLimits(t *trial) {
	c := t.open()
	large := strings.Repeat("v", backend.MaxValueSize)
	deepest := strings.Repeat("/"+strings.Repeat("d", backend.MaxPathLength/backend.MaxPathDepth-1), backend.MaxPathDepth)
	c.commit(create(deepest, large))
	c.wantData(deepest, large)

	creates := make([]backend.Op, backend.MaxCommitOps)
	for i := range creates {
		dir := fmt.Sprintf("/wide/%02d/a/", i)
		creates[i] = create(dir+strings.Repeat("n", backend.MaxPathLength-len(dir)), "")
	}
	ops := make([]backend.Op, len(creates))
	for i, result := range c.commit(creates...) {
		ops[i] = backend.Delete(result.Path).If(result.Version)
	}
	ops[0] = set(creates[0].Path, large[:backend.MaxCommitSize-len(ops)*backend.MaxPathLength])
	c.commit(ops...)

	last := len(creates) - 1
	c.commit(ephemeral("/ephemeral"))
	creates[0], creates[last] = create("/fresh", ""), create("/ephemeral/a/b/c/d", "")
	c.wantRefusal(last, backend.ErrEphemeralParent, creates...)
	c.wantMissing("/fresh")
}

func checkNamespaces(t *trial) {
	t.open().commit(create("/node", ""))
	other := t.openWith(newTrial(t.TB, t.target).config)
	other.wantMissing("/node")
	other.wantNames("/")
}
