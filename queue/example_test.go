package queue_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes"
)

func start(ctx context.Context) *recipes.Client {
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func Example() {
	ctx := context.Background()
	client := start(ctx)
	defer client.Close()
	type Email struct{ To string }

	emails := queue.New[Email](client, "/queues/emails")
	if err := emails.Put(ctx, Email{To: "ada@example.com"}); err != nil {
		log.Fatal(err)
	}

	claim, err := emails.Take(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("sending to", claim.Value.To) // stop if claim.Context() ends
	if err := claim.Ack(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: sending to ada@example.com
}

func ExampleQueue_Consume() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	client := start(ctx)
	defer client.Close()

	jobs := queue.New[string](client, "/queues/print", queue.WithMaxAttempts(2))
	if _, err := jobs.PutBatch(ctx, []string{"cardboard", "letter"}); err != nil {
		log.Fatal(err)
	}
	_ = jobs.Consume(ctx, func(_ context.Context, c *queue.Claim[string]) error {
		fmt.Println(c.Value, "attempt", c.Attempts)
		if c.Value == "cardboard" {
			return errors.New("paper jam")
		}
		stop()
		return nil
	})

	dead, err := jobs.DeadLetters().Peek(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("gave up on", dead.Value+":", dead.LastError)
	// Output:
	// cardboard attempt 1
	// cardboard attempt 2
	// letter attempt 1
	// gave up on cardboard: paper jam
}

func ExampleWithPriority() {
	ctx := context.Background()
	client := start(ctx)
	defer client.Close()

	jobs := queue.New[string](client, "/queues/chores")
	err := errors.Join(
		jobs.Put(ctx, "water the plants"),
		jobs.Put(ctx, "put out the fire", queue.WithPriority(10)),
		jobs.Put(ctx, "take out the cake", queue.WithDelay(time.Hour)),
	)
	if err != nil {
		log.Fatal(err)
	}
	ready, err := jobs.PeekBatch(ctx, 10)
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range ready {
		fmt.Println(item.Value)
	}
	// Output:
	// put out the fire
	// water the plants
}

func ExampleAckAndPut() {
	ctx := context.Background()
	client := start(ctx)
	defer client.Close()

	texts, counts := queue.New[string](client, "/queues/texts"), queue.New[int](client, "/queues/counts")
	if err := texts.Put(ctx, "exactly one result"); err != nil {
		log.Fatal(err)
	}
	claim, err := texts.Take(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := queue.AckAndPut(ctx, claim, counts, len(strings.Fields(claim.Value))); err != nil {
		log.Fatal(err)
	}
	count, err := counts.Peek(ctx)
	fmt.Println(count.Value, err)
	// Output: 3 <nil>
}
