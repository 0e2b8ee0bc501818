//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/conclave-go/conclave/election"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/test/backends"
	"github.com/conclave-go/conclave/test/testrig"
)

func TestLockExcludesAndFences(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		dir := t.TempDir()
		script := fmt.Sprintf(`cd '%s' && mkdir inside && echo $CONCLAVE_TOKEN >>tokens && sleep 0.05 && rmdir inside`, dir)
		var rivals []process
		for range 4 {
			rivals = append(rivals, c.spawn(sh(script, "lock", "/job")...))
		}
		var tokens []int
		for _, rival := range rivals {
			rival.exits(0)
		}
		for token := range strings.FieldsSeq(string(check.Must(os.ReadFile(dir + "/tokens"))(t))) {
			tokens = append(tokens, check.Must(strconv.Atoi(token))(t))
		}
		if !slices.IsSorted(tokens) || len(slices.Compact(tokens)) != len(rivals) {
			t.Errorf("got tokens %v", tokens)
		}
	})
}

func TestLockRefusesWith75(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		hold := sh("echo ready; exec sleep 120", "lock", "/job", "-n", "2", "--try")
		first, second := c.spawn(hold...), c.spawn(hold...)
		first.stdout.await(t, "ready")
		second.stdout.await(t, "ready")
		refused := c.spawn(hold...).exits(75, "held by another")
		refused += c.spawn(sh("echo ran", "lock", "/job", "-n", "2", "--wait", "100ms")...).exits(75, "within 100ms")
		refused += c.spawn(sh("echo ran", "lock", "/job", "-n", "3")...).exits(1, "disagree")
		if refused != "" {
			t.Errorf("a refused command printed %q", refused)
		}
		first.stop()
		first.exits(128 + 15)
		c.spawn(sh("true", "lock", "/job", "-n", "2", "--try")...).exits(0)
	})
}

func TestLockExitsAsItsCommandDoes(t *testing.T) {
	c, _ := onBundledServer(t)
	if got := c.with("in").spawn(sh("cat; echo err >&2; exit 7", "lock", "/job")...).exits(7, "err"); got != "in" {
		t.Errorf("got %q", got)
	}
	c.spawn(sh("kill -KILL $$", "elect", "/post")...).exits(128 + 9)
	c.spawn("lock", "/job", "--", "no-such-program").exits(127, "no-such-program")
	c.spawn("lock", "/job", "--", t.TempDir()).exits(126)
}

func TestACommandThatCannotStartIsNamed(t *testing.T) {
	c, _ := onBundledServer(t)
	for text, status := range map[string]int{"#!/no/such/shell\n": 127, "\x00 is no program": 126} {
		script := t.TempDir() + "/script"
		syscall.ForkLock.RLock() // another test's child would keep the file busy
		err := os.WriteFile(script, []byte(text), 0o700)
		syscall.ForkLock.RUnlock()
		check.OK(t, err)
		c.spawn("lock", "/job", "--", script).exits(status, script)
	}
}

func TestTheCommandInheritsDescriptorsAndNoOthers(t *testing.T) {
	c, _ := onBundledServer(t)
	const list = `for fd in 3 4 5 6 7 8 9; do if true 2>/dev/null >&$fd; then echo $fd; fi; done`
	cmd := exec.Command(testrig.Binary(t), sh(list, "--url="+c.url, "lock", "/job")...)
	file := check.Must(os.Create(t.TempDir() + "/file"))(t)
	defer file.Close()
	cmd.ExtraFiles = []*os.File{file, nil, file}
	check.Equal(t, c.launch(cmd).exits(0), "3\n5\n")
}

func TestSignalsReachTheCommand(t *testing.T) {
	c, _ := onBundledServer(t)
	script := `for s in INT QUIT USR1 USR2 TERM; do trap "echo $s" $s; done; trap 'exit 3' ALRM; echo ready; while :; do sleep 1; done`
	holder := c.spawn(sh("ulimit -c 0; "+script, "lock", "/job")...)
	want := "ready\n"
	holder.stdout.await(t, want)
	check.OK(t, holder.Signal(syscall.SIGTSTP))
	for _, sig := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT, syscall.SIGTERM} {
		check.OK(t, holder.Signal(sig))
		want += strings.TrimPrefix(unix.SignalName(sig), "SIG") + "\n"
		holder.stdout.await(t, want)
	}
	c.spawn(sh("true", "lock", "/job", "--try")...).exits(75) // held for as long as the command runs
	check.OK(t, holder.Signal(syscall.SIGALRM))
	if got := holder.exits(3); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func awaitContenders(t *testing.T, client *recipes.Client, path string, n int) {
	t.Helper()
	check.Eventually(t, fmt.Sprint(n, " are in line"), func() bool { return len(check.Must(client.Children(t.Context(), path))(t)) == n })
}

func TestStoppedWaiterLeavesTheLine(t *testing.T) {
	c, b := onBundledServer(t)
	client := clientOf(t, b).Client
	check.Must(lock.NewMutex(client, "/job").Lock(t.Context()))(t)
	waiter := c.spawn(sh("echo ran", "lock", "/job")...)
	awaitContenders(t, client, "/job", 2)
	waiter.stop()
	if got := waiter.exits(128+15, "stopped by signal"); got != "" {
		t.Errorf("got %q", got)
	}
	awaitContenders(t, client, "/job", 1)
}

// rivalOf asks for the hold, and reports whether the pulse beat when it was granted.
func rivalOf(t *testing.T, client *recipes.Client, command string, p pulse) <-chan check.Outcome[bool] {
	if !p.beats() {
		t.Fatal("the running command has no pulse")
	}
	return check.Go(t.Context(), func(ctx context.Context) (_ bool, err error) {
		if command == "elect" {
			_, err = election.New(client, "/job").Campaign(ctx, "rival")
		} else {
			_, err = lock.NewMutex(client, "/job").Lock(ctx)
		}
		return p.beats(), err
	})
}

// waitingRivalOf is rivalOf, and returns when the rival is in line.
func waitingRivalOf(t *testing.T, client *recipes.Client, command string, p pulse) <-chan check.Outcome[bool] {
	defer awaitContenders(t, client, "/job", 2)
	return rivalOf(t, client, command, p)
}

// The scenes wait for a session to time out, so they all run at once. Nothing waits for the service
// between the command's start and the fault: on a busy machine the short hold could end first.
func TestCommandIsDeadBeforeARivalStarts(t *testing.T) {
	onEachBackend(t, func(t *testing.T, _ cli, shared *backends.Backend) {
		var scenes sync.WaitGroup
		defer scenes.Wait()
		scene := func(name, command string, fault func(*testing.T, process, *testrig.Gate), after func(*testing.T, process)) {
			scenes.Go(func() {
				t.Run(name, func(t *testing.T) {
					b, p := backends.New(t, shared.Name), newPulse(t)
					c, gate := behindGate(t, b)
					client := clientOf(t, b).Client
					holder := c.spawn(sh(p.script+stubborn, command, "/job")...)
					holder.stdout.await(t, "ready")
					rival := rivalOf(t, client, command, p)
					fault(t, holder, gate)
					if check.Await(t, rival) {
						t.Error("the command was alive when the rival was granted the hold")
					}
					gate.SetCut(false)
					after(t, holder)
				})
			})
		}
		cut := func(_ *testing.T, _ process, gate *testrig.Gate) { gate.SetCut(true) }
		warnedThenKilled := func(t *testing.T, holder process) {
			if got := holder.exits(128+9, "hold lost"); got != "ready\nterm\n" {
				t.Errorf("got %q", got)
			}
		}
		send := func(sig syscall.Signal) func(*testing.T, process, *testrig.Gate) {
			return func(t *testing.T, holder process, _ *testrig.Gate) { check.OK(t, holder.Signal(sig)) }
		}
		scene("lock cut off", "lock", cut, warnedThenKilled)
		scene("elect cut off", "elect", cut, warnedThenKilled)
		scene("killed", "lock", send(syscall.SIGKILL), func(_ *testing.T, holder process) { holder.exits(-1) })
		scene("paused", "lock", send(syscall.SIGSTOP), func(t *testing.T, holder process) {
			check.OK(t, holder.Signal(syscall.SIGCONT))
			holder.exits(128+9, "hold lost")
		})
	})
}

// With a long session, only the watchdog's reflex can end the group in time.
func TestGroupDiesAtOnceWithConclave(t *testing.T) {
	c, b := onBundledServer(t)
	c.url = b.URL("session=1h")
	holder := c.spawn(sh(stubborn, "elect", "/post")...)
	holder.stdout.await(t, "ready")
	check.OK(t, syscall.Kill(-holder.Pid, syscall.SIGKILL))
	holder.exits(-1)
}

func TestWhatTheCommandLeavesBehindIsStoppedFirst(t *testing.T) {
	c, b := onBundledServer(t)
	p := newPulse(t)
	holder := c.spawn(sh(p.script+`trap '' TERM; sleep 120 & trap 'exit 0' USR1; echo $$; wait`, "lock", "/job", "--grace", "200ms")...)
	holder.stdout.await(t, "\n")
	rival := waitingRivalOf(t, clientOf(t, b).Client, "lock", p)
	check.OK(t, syscall.Kill(check.Must(strconv.Atoi(strings.TrimSpace(holder.stdout.String())))(t), syscall.SIGUSR1))
	if holder.exits(0); check.Await(t, rival) {
		t.Error("a child outlived the lock")
	}
}

func TestLostHoldIsNeverSuccess(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		leader := c.spawn(sh(`trap 'exit 0' TERM; echo $CONCLAVE_TOKEN; sleep 120 & wait`, "elect", "/post", "--id", "ann", "--grace", "2s")...)
		leader.stdout.await(t, "\n")
		seen := check.Must(election.New(clientOf(t, b).Client, "/post").Leader(t.Context()))(t)
		if token := leader.stdout.String(); seen.Value != "ann" || fmt.Sprintln(seen.Token) != token {
			t.Errorf("observers see %+v, and the command has token %s", seen, token)
		}
		c.ok("delete", "-r", "/post")
		leader.exits(69, "its node was deleted")
	})
}
