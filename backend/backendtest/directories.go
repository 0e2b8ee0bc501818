package backendtest

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/conclave-go/conclave/backend"
)

func checkListing(t *trial) {
	c := t.open()
	c.wantNames("/jobs")
	// "-" and "." sort before "/", and "0" just after it.
	c.commit(create("/jobs/z", ""), create("/jobs/a0", ""), create("/jobs/a/deep/er", ""), create("/jobs/a-b", ""),
		create("/jobs/a.b/c", ""), create("/jobs/both", ""), create("/jobs/both/child", ""), create("/jobs2/other", ""))
	c.commit(ephemeral("/jobs/B"))
	c.wantNames("/jobs", "B", "a", "a-b", "a.b", "a0", "both", "z")
	c.wantNames("/jobs/a", "deep")
	c.wantNames("/jobs/both", "child")
	c.wantNames("/jobs/z")
	c.wantNames("/job")
	c.wantNames("/", "jobs", "jobs2")
	c.commit(backend.Delete("/jobs/both/child"))
	c.wantNames("/jobs/both")
}

// checkLongListing is for drivers that list a page at a time.
func checkLongListing(t *trial) {
	const count = 1200
	c := t.open()
	ops := []backend.Op{create("/long/after", ""), create("/long/z/leaf", "")}
	var want []string
	for i := range count {
		want = append(want, fmt.Sprintf("n%04d", i))
		ops = append(ops, create("/long/many/"+want[i], ""))
	}
	for chunk := range slices.Chunk(ops, backend.MaxCommitOps) {
		c.commit(chunk...)
	}
	c.wantNames("/long/many", want...)
	c.wantNames("/long", "after", "many", "z")
}

func checkAppending(t *trial) {
	first, second := t.open(), t.open()
	var appended []string
	appendAll := func(c *client, mode backend.Mode, prefixes ...string) {
		var ops []backend.Op
		for _, prefix := range prefixes {
			ops = append(ops, backend.Create("/line/"+prefix, []byte(prefix), mode))
		}
		for i, result := range c.commit(ops...) {
			suffix, ok := strings.CutPrefix(result.Path, ops[i].Path)
			if !ok || suffix == "" || len(suffix) > 32 || strings.Contains(suffix, "/") || backend.CheckPath(result.Path) != nil {
				t.Fatalf("appending %s made %q", ops[i].Path, result.Path)
			}
			c.wantData(result.Path, prefixes[i])
			node := c.get(result.Path, nil)
			if (node.Owner == c.ID()) != mode.IsEphemeral() {
				t.Errorf("a node of mode %d has the owner %d", mode, node.Owner)
			}
			if result.Created != 0 && result.Created != node.Created {
				t.Errorf("a create reported %d as Created, and the node has %d", result.Created, node.Created)
			}
			appended = append(appended, path.Base(result.Path))
		}
	}
	// Neither the name nor the session may decide the order.
	appendAll(second, backend.PersistentSequential, "y-")
	appendAll(first, backend.EphemeralSequential, "x-")
	appendAll(second, backend.EphemeralSequential, "")
	appendAll(first, backend.PersistentSequential, "c-")
	separate := len(appended)
	appendAll(first, backend.PersistentSequential, append([]string{"b-", "a-"}, slices.Repeat([]string{"same-"}, 20)...)...)
	first.commit(set("/line/"+appended[0], "a set does not move it"), create("/line/z-named", ""), create("/line/a-named", ""))

	first.wantNames("/line", append([]string{"a-named", "z-named"}, appended...)...)
	entries := first.list("/line", nil)
	var previous int64
	for i, entry := range entries[min(2, len(entries)):] {
		if entry.Order == 0 || i > 0 && (entry.Order < previous || entry.Order == previous && i <= separate) {
			t.Errorf("appended entry %d has the order %d, after %d", i, entry.Order, previous)
		}
		previous = entry.Order
	}
}

func checkCommitAndList(t *trial) {
	c := t.open()
	lister, ok := c.Session.(backend.CommitLister)
	if !ok {
		return
	}
	entry := backend.Create("/line/entry-", nil, backend.EphemeralSequential)
	c.commit(create("/line/named", ""), create("/line/sub/child", ""), create("/line2", ""))
	// Until the directory is longer than a page of any driver's.
	for range 30 {
		results, entries, err := lister.CommitAndList(t.ctx, slices.Repeat([]backend.Op{entry}, backend.MaxCommitOps), "/line")
		t.must(err)
		c.wantData(results[0].Path, "")
		if listed := c.list("/line", nil); len(entries) > 0 && !slices.Equal(entries, listed) {
			t.Fatalf("a commit listed %d entries, which are not the %d of a listing after it", len(entries), len(listed))
		}
	}
	_, _, err := lister.CommitAndList(t.ctx, []backend.Op{entry, backend.Delete("/absent")}, "/line")
	t.wantError("a refused commit that lists", err, backend.ErrNotFound)
}
