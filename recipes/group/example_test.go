package group_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/group"
)

func Example() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	mailers := group.New(client, "/groups/mailers")
	for _, id := range []string{"host-b", "host-a"} {
		membership, err := mailers.Join(ctx, id, nil)
		if err != nil {
			log.Fatal(err)
		}
		defer func() { _ = membership.Leave(ctx) }()
	}

	for view, err := range mailers.Watch(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		for _, member := range view.Joined {
			fmt.Println(member.ID, "joined")
		}
		if master, ok := view.Master(); ok {
			fmt.Println(master.ID, "is master")
			break // a service would go on, and hear of each change
		}
	}
	// Output:
	// host-b joined
	// host-a joined
	// host-b is master
}
