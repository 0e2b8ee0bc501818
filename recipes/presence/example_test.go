package presence_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/presence"
)

func Example() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	node, err := presence.Keep(ctx, client, "/workers/host-a", []byte("idle"))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = node.Remove(ctx) }()

	if err := client.Delete(ctx, node.Path()); err != nil {
		log.Fatal(err)
	}
	for now, err := range client.Watch(ctx, node.Path()) {
		if err != nil {
			log.Fatal(err)
		}
		if now.Exists() {
			fmt.Println("back, and", string(now.Data))
			break
		}
	}
	// Output: back, and idle
}
