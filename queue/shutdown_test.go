package queue_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes/recipestest"
)

func TestAHandlerCanFinishItsItemDuringAShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queue.New[int](recipestest.NewClient(t).Client, "/jobs")
		check.Must(q.PutBatch(t.Context(), []int{1, 2}))(t)
		ctx, shutDown := context.WithCancel(t.Context())
		defer shutDown()
		check.Is(t, q.Consume(ctx, func(ctx context.Context, c *queue.Claim[int]) error {
			shutDown()
			<-ctx.Done()
			return c.Context().Err()
		}), context.Canceled)
		left := check.Must(q.PeekBatch(t.Context(), 2))(t)
		check.Equal(t, len(left), 1)
		check.Equal(t, left[0].Value, 2)
	})
}
