package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/barrier"
	"github.com/conclave-go/conclave/recipes/cache"
	"github.com/conclave-go/conclave/recipes/counter"
	"github.com/conclave-go/conclave/recipes/group"
	"github.com/conclave-go/conclave/recipes/presence"
	"github.com/conclave-go/conclave/recipes/prommetrics"
)

func showCache(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 2)
	if err != nil {
		return err
	}
	routes, err := cache.Start(clients[0], t.path("routes"))
	if err != nil {
		return err
	}
	defer routes.Close()

	var heard []cache.Kind
	writer, path := clients[1], t.path("routes/eu/paris")
	for event, err := range routes.Events(ctx) {
		if err != nil {
			return err
		}
		switch heard = append(heard, event.Kind); event.Kind {
		case cache.Loaded, cache.Added:
			_, err = writer.Put(ctx, path, fmt.Append(nil, len(heard)))
		case cache.Updated:
			err = writer.Delete(ctx, path)
		case cache.Removed:
			return t.check(slices.Equal(heard, []cache.Kind{cache.Loaded, cache.Added, cache.Updated, cache.Removed}),
				"a copy of a subtree followed another client's writes: %v", heard)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func showPresence(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 2)
	if err != nil {
		return err
	}
	node, err := presence.Keep(ctx, clients[0], t.path("workers/a"), []byte("idle"))
	if err != nil {
		return err
	}
	if err := clients[1].Delete(ctx, node.Path()); err != nil {
		return err
	}
	for now, err := range clients[1].Watch(ctx, node.Path()) {
		if err != nil {
			return err
		}
		if now.Exists() {
			return t.check(string(now.Data) == "idle", "another client deleted the node, and it came back with %q", now.Data)
		}
	}
	return nil
}

func showGroup(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 2)
	if err != nil {
		return err
	}
	for i, id := range []string{"elder", "younger"} {
		if _, err := group.New(clients[i], t.path("mailers")).Join(ctx, id, nil); err != nil {
			return err
		}
	}
	for view, err := range group.New(clients[1], t.path("mailers")).Watch(ctx) {
		if err != nil {
			return err
		}
		master, _ := view.Master()
		if len(view.Left) > 0 {
			return t.check(master.ID == "younger", "%q left, and %q is master", view.Left[0].ID, master.ID)
		}
		if err := t.check(master.ID == "elder", "%q is master of %d; it now shuts down", master.ID, len(view.Members)); err != nil {
			return err
		}
		if err := clients[0].Close(); err != nil {
			return err
		}
	}
	return nil
}

func showBarriers(ctx context.Context, t *tour) error {
	const size = 3
	clients, err := t.connect(ctx, size+1)
	if err != nil {
		return err
	}
	gate := barrier.New(clients[size], t.path("gate"))
	if err := gate.Raise(ctx); err != nil {
		return err
	}
	var lowered, early atomic.Bool
	var arrived, done atomic.Int32
	require := func(ok bool) { early.CompareAndSwap(false, !ok) }
	workers, ctx := errgroup.WithContext(ctx)
	for _, client := range clients[:size] {
		workers.Go(func() error {
			if err := barrier.New(client, t.path("gate")).Wait(ctx); err != nil {
				return err
			}
			require(lowered.Load())
			arrived.Add(1)
			err := barrier.NewDouble(client, t.path("batch"), size).Do(ctx, func(context.Context) error {
				require(arrived.Load() == size)
				done.Add(1)
				return nil
			})
			require(done.Load() == size)
			return err
		})
	}
	workers.Go(func() error {
		lowered.Store(true)
		return gate.Lower(ctx)
	})
	if err := workers.Wait(); err != nil {
		return err
	}
	return t.check(!early.Load(), "%d workers waited for a gate, began together and left together", size)
}

func showCounter(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 3)
	if err != nil {
		return err
	}
	var adders errgroup.Group
	for _, client := range clients {
		visits := counter.New(client, t.path("visits"))
		for range 10 {
			adders.Go(func() error {
				_, err := visits.Add(ctx, 1)
				return err
			})
		}
	}
	if err := adders.Wait(); err != nil {
		return err
	}
	total, err := counter.New(clients[0], t.path("visits")).Get(ctx)
	if err != nil {
		return err
	}
	if err := t.check(total == 30, "3 clients each added 1 ten times at once, making %d", total); err != nil {
		return err
	}

	live := func(i int) *counter.Value { return counter.NewValue(clients[i], t.path("live"), []byte("blue")) }
	for data, err := range live(0).Watch(ctx) {
		if err != nil {
			return err
		} else if string(data) != "blue" {
			return t.check(string(data) == "green", "a watcher saw a shared value turn from \"blue\" to %q", data)
		}
		if _, err := live(1).CompareAndSwap(ctx, data, []byte("green")); err != nil {
			return err
		}
	}
	return nil
}

func showMetrics(ctx context.Context, t *tour) error {
	registry := prometheus.NewRegistry()
	metrics, err := prommetrics.Register(registry)
	if err != nil {
		return err
	}
	client, err := recipes.Connect(ctx, t.url, recipes.WithMetrics(metrics))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := lock.NewMutex(client, t.path("measured")).Do(ctx, func(context.Context, *lock.Hold) error { return nil }); err != nil {
		return err
	}
	families, err := registry.Gather()
	for _, family := range families {
		if family.GetName() == "conclave_hold_seconds" {
			holds := family.GetMetric()[0].GetHistogram().GetSampleCount()
			return t.check(holds == 1, "Prometheus counted %d hold in %s", holds, family.GetName())
		}
	}
	return errors.Join(err, errors.New("the hold was not measured"))
}
