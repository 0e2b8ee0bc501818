package cache_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/cache"
)

func Example() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	_, err = client.Put(ctx, "/routes/eu/paris", []byte("10.0.0.5"))
	if err != nil {
		log.Fatal(err)
	}
	routes, err := cache.Start(client, "/routes")
	if err != nil {
		log.Fatal(err)
	}
	defer routes.Close()

	for event, err := range routes.Events(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event.Kind, event.Path)
		if event.Kind == cache.Loaded {
			break // a service would go on, and hear of each change
		}
	}
	node, _ := routes.Get("/routes/eu/paris") // no round trip
	fmt.Println(string(node.Data))
	// Output:
	// added /routes/eu/paris
	// loaded /routes
	// 10.0.0.5
}
