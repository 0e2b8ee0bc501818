package barrier_test

import (
	"context"
	"fmt"
	"log"

	"golang.org/x/sync/errgroup"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/barrier"
)

func ExampleBarrier() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	migrating := barrier.New(client, "/barriers/migrating")
	if err := migrating.Raise(ctx); err != nil {
		log.Fatal(err)
	}
	go func() {
		fmt.Println("migrated")
		if err := migrating.Lower(ctx); err != nil {
			log.Print(err)
		}
	}()
	if err := migrating.Wait(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("serving")
	// Output:
	// migrated
	// serving
}

func ExampleDouble() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	var workers errgroup.Group
	for range 2 {
		workers.Go(func() error {
			err := barrier.NewDouble(client, "/barriers/batch", 2).Do(ctx, func(context.Context) error {
				fmt.Println("both have arrived")
				return nil
			})
			fmt.Println("both are done")
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// both have arrived
	// both have arrived
	// both are done
	// both are done
}
