package main

import (
	"context"
	"errors"

	"github.com/conclave-go/conclave/recipes"
)

func showNodes(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 2)
	if err != nil {
		return err
	}
	writer, watcher, path := clients[0], clients[1], t.path("greeting")

	var first recipes.Version
	for node, err := range watcher.Watch(ctx, path) {
		if err != nil {
			return err
		}
		if string(node.Data) == "goodbye" {
			t.say("the watcher saw it change to %q", node.Data)
			break
		}
		if !node.Exists() {
			first, err = writer.Put(ctx, path, []byte("hello"))
		} else {
			t.say("the watcher saw the node appear with %q", node.Data)
			_, err = writer.SetIf(ctx, path, []byte("goodbye"), first)
		}
		if err != nil {
			return err
		}
	}
	_, err = watcher.SetIf(ctx, path, []byte("too late"), first)
	return t.check(errors.Is(err, recipes.ErrConflict), "a write from the old version was refused: %v", err)
}
