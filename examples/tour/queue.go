package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/conclave-go/conclave/queue"
)

func showQueue(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 3)
	if err != nil {
		return err
	}
	jobs := func(i int) *queue.Queue[string] {
		return queue.New[string](clients[i], t.path("jobs"), queue.WithMaxAttempts(2))
	}
	producer, crashing, worker := jobs(0), jobs(1), jobs(2)
	if _, err := producer.PutBatch(ctx, []string{"invoice", "cardboard", "letter"}); err != nil {
		return err
	}
	lost, err := crashing.Take(ctx)
	if err != nil {
		return err
	}
	t.say("a worker took %q and shut down without finishing it", lost.Value)
	err = errors.Join(clients[1].Close(),
		producer.Put(ctx, "contract", queue.WithPriority(1)),
		producer.Put(ctx, "reminder", queue.WithDelay(100*time.Millisecond)))
	if err != nil {
		return err
	}

	waiting, err := worker.Len(ctx)
	if err != nil {
		return err
	}
	t.say("%d jobs now wait, that one among them", waiting)

	var done []string
	for len(done) < 4 {
		claim, err := worker.Take(ctx)
		if err != nil {
			return err
		}
		if claim.Value == "cardboard" {
			err = claim.Nack(ctx, errors.New("paper jam"))
		} else {
			done, err = append(done, claim.Value), claim.Ack(ctx)
		}
		if err != nil {
			return err
		}
	}
	dead, err := producer.DeadLetters().Peek(ctx)
	if err != nil {
		return err
	}
	return errors.Join(
		t.check(slices.Equal(done, []string{"contract", "invoice", "letter", "reminder"}),
			"another did %q: the urgent one first, the delayed one last", done),
		t.check(dead.Value == "cardboard" && dead.Attempts == 2,
			"%q went to the dead letters after %d attempts: %s", dead.Value, dead.Attempts, dead.LastError))
}
