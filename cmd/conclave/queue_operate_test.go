//go:build unix

package main

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/test/backends"
)

func (c cli) items(args ...string) (items []itemView) {
	c.t.Helper()
	for line := range strings.Lines(c.ok(append([]string{"queue", "list", "/q", "--json", "--read-only"}, args...)...)) {
		items = append(items, decoded[itemView](c.t, line))
	}
	return items
}

func (c cli) listsItems(want string, args ...string) {
	c.t.Helper()
	var got []string
	for _, item := range c.items(args...) {
		got = append(got, string(item.State)+":"+*item.Data)
	}
	check.Equal(c.t, strings.Join(got, " "), want)
}

func TestQueueIsLookedAfter(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		ctx, q := t.Context(), queue.New[string](clientOf(t, b).Client, "/q")
		for _, dead := range []string{"x", "y", "z"} {
			check.OK(t, q.Put(ctx, dead))
			check.OK(t, check.Must(q.Take(ctx))(t).Reject(ctx, errors.New("bad\x1b[2J")))
		}
		c.ok("queue", "put", "/q", "head", "--group", "g", "--key", "k", "--header", "trace=a=1,b=2")
		c.fails(73, "/q", "queue", "put", "/q", "again", "--key", "k")
		check.Must(q.Take(ctx))(t)
		c.ok("queue", "put", "/q", "second", "--group", "g")
		c.ok("queue", "put", "/q", "now")
		c.ok("queue", "put", "/q", "later", "--delay", "1h")

		c.listsItems("claimed:head ready:now delayed:later behind:second dead:x dead:y dead:z")
		c.listsItems("claimed:head ready:now dead:x", "--limit", "1")
		c.listsItems("behind:second", "--limit", "1", "--state", "behind")
		items := c.items()
		head, now, x, y := items[0], items[1], items[4], items[5]
		check.Equal(t, []any{head.Key, head.Group, head.Headers["trace"], head.Consumer, head.Since.IsZero()}, []any{"k", "g", "a=1,b=2", nameOrProcess(""), false})
		table := c.start("queue", "list", "/q", "--limit", "2").exits(0, "more than 2 waiting items and dead letters")
		if !regexp.MustCompile(`(?s)claimed .* with \S+, for \w+, group g +head\n.*due in .*failed: "bad\\x1b\[2J"`).MatchString(table) {
			t.Errorf("got\n%s", table)
		}

		c.prints("", "queue", "pause", "/q")
		c.prints("1 ready, 1 delayed, 1 claimed, 3 dead, 1 consumers, 1 behind in their groups, paused\n", "queue", "stats", "/q")
		check.Equal(t, decoded[statsView](t, c.ok("queue", "stats", "/q", "--json")), statsView{1, 1, 1, 3, 1, true, 1})
		check.Is(t, check.Err(q.TryTake(ctx)), queue.ErrEmpty)
		c.prints(`{"path":"/q","paused":false}`+"\n", "queue", "resume", "/q", "--json")

		check.Equal(t, c.start("queue", "delete", "/q", head.ID, now.ID, x.ID, x.ID, "--yes").exits(1, "a worker may have it"), "deleted 2\n")
		c.prints("retried 1\n", "queue", "retry", "/q", y.ID)
		check.Equal(t, check.Must(q.TryTake(ctx))(t).ID, y.ID)
		c.fails(1, y.ID, "queue", "retry", "/q", y.ID)
		c.fails(2, "now 2,", "queue", "purge", "/q")
		c.prints("deleted 2\n", "queue", "purge", "/q", "--yes")
		c.prints(`{"path":"/q","retried":1}`+"\n", "queue", "retry", "/q", "--json")
		c.listsItems("ready:z", "--state", "ready")
	})
}

func TestQueueCommandsRefuseMistakes(t *testing.T) {
	c, _ := onBundledServer(t)
	for _, line := range []string{"list /typo", "retry /typo", "delete /typo 1 -y", "purge /typo -y", "pause /typo", "resume /typo"} {
		c.fails(1, "nothing was ever put", strings.Fields("queue "+line)...)
	}
	c.ok("queue", "put", "/q", "kept")
	for _, line := range []string{"retry /q", "delete /q 1 -y", "purge /q -y", "pause /q", "resume /q"} {
		c.fails(1, "--read-only", strings.Fields("--read-only queue "+line)...)
	}
	for line, complaint := range map[string]string{
		"put /q x --header a":                             "name=value",
		"put /q x --header a=1 --header a=2":              "each name once",
		"put /q x --key-window 1h":                        "needs --key",
		"list /q --state lost":                            "--state must be",
		"delete /q " + c.items()[0].ID:                    "give --yes",
		"work /q --workers 0 -- true":                     "from 1 to",
		"work /q --time-limit -1s -- true":                "negative",
		"work /q --back-off 1s --retry-delay 1s -- true":  "back-off",
		"work /q --back-off 1m --max-back-off 1s -- true": "no longer",
	} {
		c.fails(2, complaint, strings.Fields("queue "+line)...)
	}
	c.fails(1, "empty", "queue", "put", "/q", "x", "--key=")
	c.fails(1, "empty", "queue", "put", "/q", "x", "--group=")
	c.fails(1, "no item", "queue", "retry", "/q", "")
	c.listsItems("ready:kept")
}

func TestWorkersRunAtOnceAndKnowTheirItems(t *testing.T) {
	c, b := onBundledServer(t)
	c.ok("queue", "put", "/q", "a", "--key", "k", "--header", "n=$(v)")
	check.OK(t, queue.New[string](clientOf(t, b).Client, "/q").Put(t.Context(), "b", queue.WithGroup("g\x00")))
	dir := t.TempDir()
	// Neither ends until both have begun.
	script := `cd '` + dir + `'; echo "$CONCLAVE_ITEM_KEY|$CONCLAVE_ITEM_GROUP|$CONCLAVE_ITEM_HEADERS" >$(cat); until [ -e a -a -e b ]; do sleep 0.01; done`
	c.spawn(sh(script, "queue", "work", "/q", "--workers", "2", "--drain")...).exits(0)
	check.Equal(t, string(check.Must(os.ReadFile(dir+"/a"))(t)), `k||{"n":"$(v)"}`+"\n")
	check.Equal(t, string(check.Must(os.ReadFile(dir+"/b"))(t)), "|g\uFFFD|{}\n")
	c.listsItems("")
}

func TestFailedItemBacksOff(t *testing.T) {
	c, _ := onBundledServer(t)
	c.ok("queue", "put", "/q", "a")
	c.spawn(sh("exit 3", "queue", "work", "/q", "--back-off", "1h", "--drain")...).exits(0)
	c.listsItems("delayed:a")
}

func TestCommandPastItsTimeLimitIsDeadBeforeItsItemGoesBack(t *testing.T) {
	c, b := onBundledServer(t)
	c.ok("queue", "put", "/q", "a")
	p, dead := newPulse(t), queue.New[string](clientOf(t, b).Client, "/q").DeadLetters()
	worker := c.spawn(sh(p.script+stubborn, "queue", "work", "/q", "--time-limit", "300ms", "--grace", "300ms", "--max-attempts", "1", "--drain")...)
	claim := check.Must(dead.Take(t.Context()))(t)
	check.Equal(t, p.beats(), false)
	check.Equal(t, claim.LastError, "stopped at its time limit of 300ms")
	worker.exits(0, "time limit")
}
