//go:build unix

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/recipes/cron"
	"github.com/conclave-go/conclave/test/backends"
)

func TestCronRunsEachInstantOnOneMachine(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		args := sh(`echo $CONCLAVE_SCHEDULED; exit 3`, "cron", "/job", "@every 1s")
		a, b := c.spawn(args...), c.spawn(args...)
		instants := func() []string { return strings.Fields(a.stdout.String() + b.stdout.String()) }
		check.Eventually(t, "there have been three runs", func() bool { return len(instants()) >= 3 })
		check.Says(t, fmt.Errorf("%s%s", &a.stderr, &b.stderr), "exit status 3")
		all := instants()
		check.Must(time.Parse(time.RFC3339, all[0]))(t)
		check.Equal(t, len(slices.Compact(slices.Sorted(slices.Values(all)))), len(all))
	})
}

func TestAStopLetsTheRunInHandFinish(t *testing.T) {
	c, b := onBundledServer(t)
	done := t.TempDir() + "/done"
	script := fmt.Sprintf(`trap 'echo usr2' USR2; echo ready; until [ -e '%s' ]; do sleep 0.05; done; echo finished`, done)
	p := c.spawn(sh(script, "cron", "/job", "@every 1s")...)
	p.stdout.await(t, "ready")
	p.stop()
	check.OK(t, p.Signal(syscall.SIGUSR2)) // which is passed on, and shows that the command has outlived the stop
	p.stdout.await(t, "usr2")
	check.OK(t, os.WriteFile(done, nil, 0o600))
	check.Equal(t, strings.Contains(p.exits(0), "finished"), true)
	check.Equal(t, check.Must(cron.Inspect(t.Context(), clientOf(t, b).Client, "/job"))(t).Runs[0].Outcome, cron.Succeeded)
}

func TestCronRefusesMistakes(t *testing.T) {
	c, _ := onBundledServer(t)
	c.fails(2, "a schedule in quotes", "cron", "/job", "0", "3", "--", "true")
	c.fails(2, "give minute, hour", "cron", "/job", "nightly", "--", "true")
	c.fails(2, "Europe/Berlin", "cron", "/job", "CRON_TZ=Berlin @daily", "--", "true")
	c.fails(2, "skip, delay or replace", "cron", "/job", "@daily", "--overlap", "allow", "--", "true")
	c.spawn("cron", "/job", "@daily", "--attempts", "0", "--", "true").exits(2, "from 1 to 1000")
}
