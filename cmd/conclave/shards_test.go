//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/recipes/shard"
	"github.com/conclave-go/conclave/test/backends"
)

func TestShardsPassFromOneProcessToAnother(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		dir := t.TempDir()
		member := func(id string, shards string) process {
			// A second owner could not make the directory. The trap is set first, in case the shard moves at once.
			script := fmt.Sprintf(`cd '%s'; trap 'stop=1' TERM; mkdir $CONCLAVE_SHARD || echo overlap
				echo "has $CONCLAVE_SHARD"; until [ "$stop" ]; do sleep 0.05; done; rmdir $CONCLAVE_SHARD`, dir)
			return c.spawn(sh(script, "shards", "/parts", "-n", shards, "--id", id)...)
		}
		has := func(p process, shards int) {
			check.Eventually(t, fmt.Sprint("it has started ", shards), func() bool { return strings.Count(p.stdout.String(), "has") == shards })
		}
		a := member("a", "4")
		has(a, 4)
		b := member("b", "4")
		has(b, 2)
		member("b", "4").exits(1, "a name of its own")
		member("c", "5").exits(1, "it has 4 shards")
		member("c", "0").exits(2, "-n")
		a.stop()
		output := a.exits(0)
		has(b, 4)
		b.stop()
		check.Equal(t, strings.Contains(output+b.exits(0), "overlap"), false)
		check.Equal(t, len(check.Must(os.ReadDir(dir))(t)), 0)
	})
}

func TestAShardsCommandThatExitsIsStartedAgain(t *testing.T) {
	c, _ := onBundledServer(t)
	p := c.spawn(sh(`echo "run $CONCLAVE_SHARD"; exit $((CONCLAVE_SHARD + 3))`, "shards", "/parts", "-n", "2")...)
	check.Eventually(t, "both have run twice", func() bool {
		return strings.Count(p.stdout.String(), "run 0") > 1 && strings.Count(p.stdout.String(), "run 1") > 1
	})
	p.stop()
	p.exits(0, "shard 0: exit status 3", "shard 1: exit status 4")
}

func TestTheWatchdogKillsEveryShardOfAPausedMember(t *testing.T) {
	_, b := onBundledServer(t)
	c, _ := behindGate(t, b)
	life := newPulse(t)
	p := c.spawn(sh(life.script+stubborn, "shards", "/parts", "-n", "3")...)
	check.Eventually(t, "all have started", func() bool { return strings.Count(p.stdout.String(), "ready") == 3 })
	check.OK(t, p.Signal(syscall.SIGSTOP))
	wantDeadAtTakeover(t, b, 3, life)
}

// A command that ran before the watchdog had heard of it would outlive the hold.
func TestTheWatchdogKnowsOfACommandFromItsFirstInstant(t *testing.T) {
	const shards = 32 // so that some are always in the middle of their start
	_, b := onBundledServer(t)
	c, _ := behindGate(t, b)
	life := newPulse(t)
	p := c.spawn(sh(life.script+"kill -STOP $PPID; echo paused; exec sleep 30", "shards", "/parts", "-n", strconv.Itoa(shards))...)
	check.Eventually(t, "it is paused", func() bool { return strings.Contains(p.stdout.String(), "paused") })
	wantDeadAtTakeover(t, b, shards, life)
}

func wantDeadAtTakeover(t *testing.T, b *backends.Backend, shards int, life pulse) {
	ctx, stop := context.WithCancel(t.Context())
	err := shard.NewNumbered(clientOf(t, b).Client, "/parts", shards).Run(ctx, func(context.Context, *shard.Hold) error {
		if life.beats() {
			t.Error("a command was alive when a rival got a shard")
		}
		stop()
		return nil
	})
	check.Is(t, err, context.Canceled)
}
