//go:build unix

package main

import (
	"context"
	"strings"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/test/backends"
)

func TestQueueWork(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		for _, item := range []string{"first", "flaky", "poison", ""} {
			c.ok("queue", "put", "/q", item)
		}
		c.ok("queue", "put", "/q", "urgent", "--priority", "1")
		c.ok("queue", "put", "/q", "later", "--delay", "1h")
		script := `run="$(cat):$CONCLAVE_ATTEMPT"; echo $run; case $run in flaky:1|poison:*) exit 3;; esac; test -n "$CONCLAVE_ITEM_ID" -a $CONCLAVE_TOKEN -gt 0`
		got := c.with("not an item").spawn(sh(script, "queue", "work", "/q", "--drain", "--max-attempts", "2")...).exits(0, "attempt 1: exit status 3")
		if want := "urgent:1\nfirst:1\nflaky:1\nflaky:2\npoison:1\npoison:2\n:1\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		c.prints("0 ready, 1 delayed, 0 claimed, 1 dead, 0 consumers\n", "queue", "stats", "/q")

		// Far more than a pipe holds, whether or not the command reads it.
		large := strings.Repeat("\x00\xff", 400_000)
		c.with(large).ok("queue", "put", "/q", "-f", "-")
		if got := c.spawn(sh(`test $CONCLAVE_ATTEMPT = 2 && cat`, "queue", "work", "/q", "--drain")...).exits(0); got != large {
			t.Errorf("got %d bytes, want %d", len(got), len(large))
		}
	})
}

func TestStoppedWorkerSettlesItsItem(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		c.ok("queue", "put", "/q", "item")
		for _, exit := range []string{"1", "0"} {
			worker := c.spawn(sh(`trap 'exit `+exit+`' TERM; echo attempt $CONCLAVE_ATTEMPT; sleep 120 & wait`, "queue", "work", "/q")...)
			worker.stdout.await(t, "attempt 1\n")
			worker.stop()
			worker.exits(0)
		}
		c.prints("0 ready, 0 delayed, 0 claimed, 0 dead, 0 consumers\n", "queue", "stats", "/q")
	})
}

func TestCutOffWorkerStopsFirstAndCarriesOn(t *testing.T) {
	onEachBackend(t, func(t *testing.T, direct cli, b *backends.Backend) {
		// These come first, since the worker's session is short.
		rival := queue.New[string](clientOf(t, b).Client, "/q")
		direct.ok("queue", "put", "/q", "stuck")
		c, gate := behindGate(t, b)
		p := newPulse(t)
		worker := c.spawn(sh(`test "$(cat)" = next && exec echo next; `+p.script+stubborn, "queue", "work", "/q")...)
		worker.stdout.await(t, "ready")
		overlap := check.Go(t.Context(), func(ctx context.Context) (bool, error) {
			claim, err := rival.Take(ctx)
			if err != nil {
				return false, err
			}
			return p.beats(), claim.Ack(ctx)
		})
		gate.SetCut(true)
		if check.Await(t, overlap) {
			t.Error("the command was alive when another worker got its item")
		}
		gate.SetCut(false)
		direct.ok("queue", "put", "/q", "next")
		worker.stdout.await(t, "ready\nterm\nnext\n")
		worker.stop()
		worker.exits(0, "hold lost")
	})
}

func TestWorkerTriesDeadLettersInTurn(t *testing.T) {
	c, _ := onBundledServer(t)
	for _, item := range []string{"a", "b", "c"} {
		c.ok("queue", "put", "/q", item)
	}
	c.spawn(sh("exit 3", "queue", "work", "/q", "--drain", "--max-attempts", "1")...).exits(0)

	// A sixth attempt succeeds, so that a worker which does not move on ends too.
	script := `item=$(cat); echo $item; test $item = b -o $CONCLAVE_ATTEMPT = 6`
	drain := sh(script, "queue", "work", "/q/dead-letters", "--drain", "--max-attempts", "2")
	check.Equal(t, c.spawn(drain...).exits(0), "a\nb\nc\n")
	check.Equal(t, c.spawn(drain...).exits(0, "--max-attempts has no effect"), "a\nc\n")

	worker := c.spawn(sh(`cat; false`, "queue", "work", "/q/dead-letters")...)
	worker.stdout.await(t, "acac")
	worker.stop()
	worker.exits(0)
	check.Equal(t, strings.Count(c.ok("find", "/q/dead-letters", "--data", `"error":"exit status 3"`), "\n"), 2)
	c.spawn("queue", "work", "/q/dead-letters", "--", "./no such command").exits(127)
}
