package election_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/election"
	"github.com/conclave-go/conclave/recipes"
)

func ExampleElection_Run() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	scheduler := election.New(client, "/elections/scheduler")
	err = scheduler.Run(ctx, "host-a:8080", func(ctx context.Context, _ *election.Leadership) error {
		// A service works here until ctx ends. Run then stands again.
		leader, err := scheduler.Leader(ctx)
		fmt.Println(leader.Value, "leads")
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: host-a:8080 leads
}
