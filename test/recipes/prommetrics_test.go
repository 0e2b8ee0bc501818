package recipes_test

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/prommetrics"
	"github.com/conclave-go/conclave/test/backends"
	"github.com/conclave-go/conclave/test/helpers/metricstest"
)

func TestEveryMetricMoves(t *testing.T) {
	t.Parallel()
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		t.Parallel()
		ctx, registry := t.Context(), prometheus.NewPedanticRegistry()
		client := b.Connect(t, recipes.WithMetrics(check.Must(prommetrics.Register(registry))(t)))
		reaches := func(name string, want float64) {
			t.Helper()
			check.Eventually(t, fmt.Sprint(name, " is ", want), func() bool {
				got, present := metricstest.Scrape(t, registry)[name]
				return present && got == want
			})
		}
		rises := func(name string, from float64) {
			t.Helper()
			check.Eventually(t, name+" rises", func() bool { return metricstest.Scrape(t, registry)[name] > from })
		}
		reaches("conclave_client_state connected", 1)
		reaches("conclave_client_state connecting", 0)
		check.Eventually(t, "the client is ready", func() bool { return client.Ready(ctx) == nil })

		for i := range 3 {
			hold := check.Must(lock.NewMutex(client.Client, fmt.Sprint("/orders/", i)).Lock(ctx))(t)
			reaches("conclave_holds mutex", 1)
			check.OK(t, hold.Unlock(ctx))
		}
		reaches("conclave_holds mutex", 0)
		reaches("conclave_holds_lost_total mutex", 0)
		for _, histogram := range []string{"conclave_hold_wait_seconds mutex", "conclave_hold_seconds mutex"} {
			reaches(histogram+" count", 3)
			rises(histogram+" sum", 0)
		}

		jobs := queue.New[string](client.Client, "/jobs")
		check.Must(jobs.PutBatch(ctx, []string{"a", "b"}))(t)
		reaches("conclave_queue_depth /jobs", 2)
		check.OK(t, check.Must(jobs.Take(ctx))(t).Ack(ctx))
		check.Must(jobs.Len(ctx))(t)
		reaches("conclave_queue_depth /jobs", 1)

		retries := metricstest.Scrape(t, registry)["conclave_client_retries_total"]
		client.DropNextReply("/anything")
		check.Is(t, check.Err(client.Get(ctx, "/anything")), recipes.ErrNotFound)
		rises("conclave_client_retries_total", retries)

		check.Must(lock.NewMutex(client.Client, "/orders/lost").Lock(ctx))(t)
		client.Partition()
		client.Network.Disconnect()
		reaches("conclave_client_state connected", 0)
		check.Is(t, client.Ready(ctx), recipes.ErrUnavailable)
		b.ExpireSession(t, client)
		client.Heal()
		reaches("conclave_holds_lost_total mutex", 1)
		reaches("conclave_client_sessions_expired_total", 1)
		reaches("conclave_client_state connected", 1)
		check.OK(t, client.Close())
		reaches("conclave_client_state closed", 1)
	})
}
