package idgen_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/idgen"
	"github.com/conclave-go/conclave/recipes"
)

func connect(ctx context.Context) *recipes.Client {
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func ExampleSequence() {
	ctx := context.Background()
	client := connect(ctx)
	defer client.Close()

	orders := idgen.NewSequence(client, "/ids/orders", idgen.WithStart(1000))
	number, err := orders.NextPadded(ctx, 8)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("order", number)
	// Output: order 00001000
}

func ExampleBlocks() {
	ctx := context.Background()
	client := connect(ctx)
	defer client.Close()

	// Each process has its own Blocks.
	for range 2 {
		id, err := idgen.NewBlocks(client, "/ids/rows", idgen.WithBlockSize(1000)).Next(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(id)
	}
	// Output:
	// 1
	// 1001
}

func ExampleSnowflake() {
	ctx := context.Background()
	client := connect(ctx)
	defer client.Close()

	events := idgen.NewSnowflake(client, "/ids/events", idgen.WithWorkers(512, 1023))
	id, err := events.Next(ctx)
	if err != nil {
		log.Fatal(err)
	}
	made, worker, _ := events.Parts(id)
	fmt.Println(made.Year() >= 2025, worker >= 512)
	// Output: true true
}
