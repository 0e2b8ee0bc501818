package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/conclave-go/conclave/cmd/conclave/internal/recipeview"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/recipes/cron"
	"github.com/conclave-go/conclave/test/backends"
)

func TestOperatingAJob(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		c.fails(1, "no replica has declared", "cron", "pause", "/job")
		ctx, stop := context.WithCancel(t.Context())
		client, results := clientOf(t, b).Client, make(chan error, 2)
		results <- nil
		results <- errors.New("disk\x1b[2J full")
		replica := check.Go(ctx, func(ctx context.Context) (any, error) {
			return nil, cron.New(client, "/job", "0 0 29 2 *", cron.WithID("a")).Run(ctx, func(context.Context, *cron.Hold) error { return <-results })
		})
		check.Eventually(t, "it is declared", func() bool { return check.Err(cron.Inspect(ctx, client, "/job")) == nil })

		c.fails(1, "--read-only", "cron", "pause", "/job", "--read-only")
		if job := decoded[jobView](t, c.ok("cron", "pause", "/job", "--json")); !job.Paused || !job.Next.IsZero() {
			t.Errorf("got %+v", job)
		}
		run := decoded[recipeview.Run](t, c.ok("cron", "run", "/job", "--wait", "1m", "--json"))
		check.Equal(t, []any{run.Manual, run.Replica, run.Outcome}, []any{true, "a", cron.Succeeded})
		c.start("cron", "run", "/job", "--wait", "1m").exits(1, `disk\x1b[2J full`)
		c.ok("cron", "resume", "/job")
		if got := c.ok("cron", "status", "/job", "--read-only"); !strings.Contains(got, "-02-29T00:00:00Z, in ") || strings.Count(got, "request") != 2 {
			t.Errorf("got %q", got)
		}

		stop()
		check.Receive(t, replica)
		c.fails(1, "the request stands", "cron", "run", "/job", "--wait", "1ms")
		check.Equal(t, decoded[jobView](t, c.ok("cron", "status", "/job", "--json")).Requested, true)
	})
}

func TestCronReset(t *testing.T) {
	c, _ := onBundledServer(t)
	c.ok("create", "/job/.cron", `{"format":1,"schedule":"@daily","settled":"2999-01-01T00:00:00Z"}`)
	check.Says(t, errors.New(c.ok("cron", "status", "/job")), "conclave cron reset")
	c.fails(2, "--yes", "cron", "reset", "/job")
	check.Equal(t, decoded[jobView](t, c.ok("cron", "reset", "/job", "--yes", "--json")).Ahead, false)
	c.start("cron", "reset", "/job").exits(0, "nothing was changed")
}

func TestWhatIsSaidOfTheNextRun(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for want, job := range map[string]jobView{
		"in 1h0m0s":              {Next: now.Add(time.Hour)},
		"which is now":           {Next: now.Add(-time.Second)},
		"overdue by 1h0m0s":      {Next: now.Add(-time.Hour)},
		"during the run in hand": {Next: now.Add(-time.Hour), Runs: []recipeview.Run{{Outcome: cron.Running}}},
		"paused":                 {Paused: true},
		"cannot read":            {},
	} {
		check.Says(t, errors.New(job.describeNext(now)), want)
	}
}
