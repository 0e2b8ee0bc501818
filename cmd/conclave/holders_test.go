//go:build unix

package main

import (
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/test/backends"
	"github.com/conclave-go/conclave/test/released"
)

func TestEvictedCommandIsDeadBeforeTheNextIsAdmitted(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		for command, role := range map[string]string{"lock": "lock", "elect": "leader"} {
			p := newPulse(t)
			holder := c.spawn(sh(p.script+stubborn, command, "/job", "--id", "first", "--grace", "100ms")...)
			holder.stdout.await(t, "ready")
			overlap := waitingRivalOf(t, clientOf(t, b).Client, command, p)
			list := decoded[[]holderView](t, c.ok("holders", "/job", "--json", "--read-only"))
			check.Equal(t, []any{len(list), list[0].Name, string(list[0].Role), list[0].Holding, list[0].Since.IsZero(), list[1].Holding},
				[]any{2, "first", role, true, false, false})

			got := decoded[[]evictedView](t, c.ok("evict", "/job", "--yes", "--json", "--wait", "1m"))
			check.Equal(t, got, []evictedView{{Name: "first", Token: list[0].Token}})
			if check.Await(t, overlap) {
				t.Error("the command was alive when the next was admitted")
			}
			check.Equal(t, holder.exits(128+9, "hold lost: evicted"), "ready\nterm\n")
			c.start("evict", "/job", "--yes", "--force", "--wait", "50ms").exits(0, "both can then write") // the rival never lets go
		}
	})
}

func TestEvictedShardStartsAgain(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		script := `trap 'echo stop $CONCLAVE_SHARD; exit' TERM; echo start $CONCLAVE_SHARD; sleep 120 & wait`
		member := c.spawn(sh(script, "shards", "/set", "-n", "2", "--id", "a")...)
		member.stdout.await(t, "start 0")
		member.stdout.await(t, "start 1")
		if table := c.ok("holders", "/set"); !strings.Contains(table, "holds  shard 1  a") {
			t.Errorf("got\n%s", table)
		}
		c.ok("evict", "/set", "--shard", "1", "--yes", "--wait", "1m")
		member.stdout.await(t, "stop 1\nstart 1\n")
		check.Equal(t, strings.Contains(member.stdout.String(), "stop 0"), false)
		member.stop()
		member.exits(0, "evicted")
	})
}

func TestPausedHolderKeepsTheLock(t *testing.T) {
	c, b := onBundledServer(t)
	c.url = b.URL("session=1h") // outlasts the pause
	holder := c.spawn(sh("echo ready; exec sleep 120", "lock", "/job", "--id", "paused")...)
	holder.stdout.await(t, "ready")
	check.OK(t, holder.Signal(syscall.SIGSTOP))
	wait := 50 * time.Millisecond
	check.Eventually(t, "the holder is asked, and stays", func() bool {
		wait *= 2 // until there is time to ask
		run := c.start("evict", "/job", "--yes", "--wait", wait.String())
		run.exits(1)
		return strings.Contains(run.stderr.String(), "has not let go")
	})
	c.spawn(sh("true", "lock", "/job", "--try")...).exits(75, "held by another: paused (token ")
	check.Equal(t, strings.Contains(c.ok("holders", "/job"), "evicted  lock  paused"), true)
	check.OK(t, holder.Signal(syscall.SIGCONT))
	holder.exits(128+15, "evicted")
}

func TestForeignHolderGoesOnlyByForce(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		const entry, name = "/job/_c_7d3f1c52-0b6e-4a89-9c41-5e2a8f60d7b3-lock-", "java\x1b[2J\n"
		check.Must(clientOf(t, b).Create(t.Context(), entry, []byte(name), recipes.EphemeralSequential))(t)
		list := decoded[[]holderView](t, c.ok("holders", "/job", "--json"))
		check.Equal(t, []any{list[0].Name, list[0].Evictable, list[0].Since.IsZero()}, []any{name, false, !b.HasZnodes()})
		check.Equal(t, strings.Contains(c.ok("holders", "/job"), strconv.Quote(name)), true)

		c.fails(1, "another library", "evict", "/job", "--yes")
		c.fails(2, "both can then write", "evict", "/job", "--force")
		got := c.start("evict", "/job", "--yes", "--force").exits(0, "both can then write")
		check.Equal(t, strings.HasPrefix(got, "deleted the node of "+strconv.Quote(name)), true)
		c.prints("[]\n", "holders", "/job", "--json")
	})
}

func TestEvictSparesThoseNotNamed(t *testing.T) {
	c, b := onBundledServer(t)
	c.fails(1, "nobody holds", "evict", "/job", "--yes")
	hold := check.Must(lock.NewMutex(clientOf(t, b).Client, "/job", lock.WithID("a")).Lock(t.Context()))(t)
	for _, filter := range []string{"--id=b", "--id=", "--token=0", "--shard="} {
		c.fails(1, "it is held by a (token ", "evict", "/job", "--yes", "--force", filter)
	}
	c.fails(2, "give --yes", "evict", "/job")
	c.fails(2, "above zero", "evict", "/job", "--yes", "--force", "--wait=0")
	c.fails(1, "--read-only", "evict", "/job", "--yes", "--read-only")
	c.onTerminal(`conclave evict /job; echo "status $?"`).press("n\n", "Evict a (token ", "nothing was changed", "status 1")
	check.OK(t, hold.Unlock(t.Context()))
}

func TestEvictionBesideTheRelease(t *testing.T) {
	release := released.Binary(t) // A first build can outlast the holder's command.
	c, b := onBundledServer(t)
	const script = "echo ready; exec sleep 120"
	current := c.spawn(sh(script, "lock", "/job", "--id", "new")...)
	current.stdout.await(t, "ready")
	old := c.launch(exec.Command(release, sh(script, "--url", c.url, "lock", "/job", "--id", "old")...))
	awaitContenders(t, clientOf(t, b).Client, "/job", 2)
	c.ok("evict", "/job", "--yes", "--wait", "1m")
	current.exits(128+15, "evicted")
	old.stdout.await(t, "ready")

	c.fails(1, "cannot be asked to let go", "evict", "/job", "--yes")
	c.spawn(sh("true", "lock", "/job", "--try")...).exits(75, "held by another: old (token ")
	c.ok("evict", "/job", "--yes", "--force")
	old.exits(128+15, "its node was deleted")
}
