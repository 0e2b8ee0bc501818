package recipes_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/recipes"
)

func ExampleClient_Watch() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	go func() { _, _ = client.Put(ctx, "/deploy/ready", []byte("v42")) }()

	for node, err := range client.Watch(ctx, "/deploy/ready") {
		if err != nil {
			log.Fatal(err)
		}
		if node.Exists() {
			fmt.Printf("%s is ready\n", node.Data)
			break
		}
	}
	// Output: v42 is ready
}

func ExampleClient_Commit() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	version, err := client.Put(ctx, "/orders/open/17", []byte("3 pens"))
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		_, err = client.Commit(ctx,
			recipes.Delete("/orders/open/17").If(version),
			recipes.Create("/orders/shipped/17", []byte("3 pens"), recipes.Persistent))
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// delete /orders/open/17: no such node
}
