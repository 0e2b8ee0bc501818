package counter_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/counter"
)

func ExampleCounter() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	visits := counter.New(client, "/counters/visits")
	total, err := visits.Add(ctx, 3)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(total)
	// Output: 3
}

func ExampleValue() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	live := counter.NewValue(client, "/deploy/live", []byte("blue"))
	switched, err := live.CompareAndSwap(ctx, []byte("blue"), []byte("green"))
	if err != nil {
		log.Fatal(err)
	}
	now, err := live.Get(ctx)
	fmt.Println(switched, string(now), err)
	// Output: true green <nil>
}
