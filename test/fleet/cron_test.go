package fleet_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/cron"
	"github.com/conclave-go/conclave/test/backends"
)

// background runs a recipe until the test ends.
func background(t *testing.T, run func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(t.Context()); t.Context().Err() == nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
}

func TestEachInstantBecomesOneItem(t *testing.T) {
	everywhere(t, func(t *testing.T, b *backends.Backend) {
		t.Parallel()
		for range 3 {
			client := b.Connect(t).Client
			reports := queue.New[time.Time](client, "/reports")
			job := cron.New(client, "/job", "@every 1s", cron.WithCatchUp(1000))
			background(t, func(ctx context.Context) error {
				return job.Dispatch(ctx, func(ctx context.Context, at cron.Instant, claim recipes.Op) error {
					return reports.Put(ctx, at.Scheduled, queue.WithOps(claim))
				})
			})
		}
		reports := queue.New[time.Time](b.Connect(t).Client, "/reports")
		var last time.Time
		for range 3 {
			item := check.Must(reports.Take(t.Context()))(t)
			check.OK(t, item.Ack(t.Context()))
			if !last.IsZero() {
				check.Equal(t, item.Value.Sub(last), time.Second)
			}
			last = item.Value
		}
	})
}

// The fixture is paused, with a run in hand and another asked for.
func TestOpensAJobOfVersion1(t *testing.T) {
	everywhere(t, func(t *testing.T, b *backends.Backend) {
		ctx, old, client := t.Context(), load(t, b, "cron-v1.json"), b.Connect(t).Client
		status := check.Must(cron.Inspect(ctx, client, "/job"))(t)
		day := time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
		check.Equal(t, []any{status.Paused, status.Skipped, status.Runs[0].Outcome}, []any{true, int64(7), cron.Running})
		check.Equal(t, status.Runs[1], cron.Result{
			Instant: cron.Instant{Scheduled: day, Attempt: 1}, Replica: "old", Started: day.Add(time.Second), Ended: day.Add(time.Minute),
			Outcome: cron.Failed, Error: "disk full",
		})

		runs := make(chan string, 10)
		background(t, func(ctx context.Context) error {
			return cron.New(client, "/job", status.Schedule, cron.WithAttempts(2)).Run(ctx, func(_ context.Context, h *cron.Hold) error {
				runs <- fmt.Sprint(h.Scheduled.Format(time.DateTime), " ", h.Attempt, h.Manual)
				return nil
			})
		})
		check.OK(t, old.Close())
		check.Equal(t, check.Receive(t, runs), "2026-01-03 03:05:00 1 true")
		check.OK(t, cron.Resume(ctx, client, "/job"))
		check.Equal(t, check.Receive(t, runs), "2026-01-03 03:00:00 2 false")
	})
}
