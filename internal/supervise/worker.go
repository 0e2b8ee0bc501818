package supervise

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes"
)

// settlePatience is how long a worker that is stopping waits to settle its last item.
const settlePatience = 5 * time.Second

// A Worker runs a supervisor's command for each item of a queue, one at a time.
type Worker struct {
	Client *recipes.Client
	Queue  *queue.Queue[[]byte]
	// Drain stops the work when no item is ready.
	Drain bool
	// RetryDelay keeps an item that failed from consumers for a while.
	RetryDelay time.Duration
	// Failed hears of each delivery that was not acknowledged.
	Failed func(error)
}

// Work goes on until ctx ends or the command cannot be started. It outlasts
// outages and lost claims.
func (w Worker) Work(ctx context.Context, s *Supervisor) error {
	take := w.Queue.Take
	if w.Drain {
		take = w.Queue.TryTake
	}
	for ctx.Err() == nil {
		claim, err := take(core.Patient(ctx))
		if errors.Is(err, queue.ErrEmpty) {
			return nil
		} else if err != nil {
			return err
		}
		if err := w.deliver(ctx, s, claim); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w Worker) deliver(ctx context.Context, s *Supervisor, claim *queue.Claim[[]byte]) error {
	status, runErr := s.Run(ctx, w.Client, claim, Input{
		Stdin: append([]byte{}, claim.Value...),
		Env:   []string{"CONCLAVE_ITEM_ID=" + claim.ID, "CONCLAVE_ATTEMPT=" + strconv.Itoa(claim.Attempts)},
	})
	settling, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(settlePatience, cancel) })()

	var failure error
	switch {
	case errors.Is(runErr, recipes.ErrHoldLost):
		failure, runErr = runErr, nil
		_ = claim.Nack(settling, failure) // it can only repeat the loss
	case runErr == nil && status == 0:
		failure = claim.Ack(settling)
	case runErr != nil || ctx.Err() != nil: // not the item's fault
		failure = claim.Release(settling)
	default:
		failure = fmt.Errorf("exit status %d", status)
		if err := claim.NackAfter(settling, failure, w.RetryDelay); err != nil {
			failure = fmt.Errorf("%w; %w", failure, err)
		}
	}
	if failure != nil {
		w.Failed(fmt.Errorf("item %s, attempt %d: %w", claim.ID, claim.Attempts, failure))
	}
	return runErr
}
