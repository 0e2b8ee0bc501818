package history_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/config"
	"github.com/conclave-go/conclave/config/history"
	"github.com/conclave-go/conclave/recipes"
)

func Example() {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, "embedded://")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	dir, err := os.MkdirTemp("", "history")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	store, err := history.Open(ctx, client, filepath.Join(dir, "history.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	const path = "/orders/limits.yaml"
	for _, text := range []string{"rate: 10\n", "rate: 50\n"} {
		live, _ := config.Get(ctx, client, path) // version zero if there is none yet
		_, err := store.Set(ctx, path, config.Document{Data: []byte(text)}, live.Version, history.Note{Author: "ops"})
		if err != nil {
			log.Fatal(err)
		}
	}
	diff, err := store.Diff(ctx, path, 1, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(diff)
	// Output:
	// --- before (yaml)
	// +++ after (yaml)
	// @@ -1 +1 @@
	// -rate: 10
	// +rate: 50
}
