package main

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/conclave-go/conclave/idgen"
)

func showIDs(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 3)
	if err != nil {
		return err
	}
	var orders []string
	for _, client := range clients {
		order, err := idgen.NewSequence(client, t.path("order-numbers"), idgen.WithStart(1000)).NextPadded(ctx, 6)
		if err != nil {
			return err
		}
		orders = append(orders, order)
	}
	err = t.check(slices.Equal(orders, []string{"001000", "001001", "001002"}), "three clients took the order numbers %v", orders)

	var blocks, snowflakes []func(context.Context) (int64, error)
	for _, client := range clients {
		blocks = append(blocks, idgen.NewBlocks(client, t.path("row-ids")).Next)
		snowflakes = append(snowflakes, idgen.NewSnowflake(client, t.path("event-ids")).Next)
	}
	return errors.Join(err, drawIDs(ctx, t, "IDs from blocks", blocks), drawIDs(ctx, t, "Snowflake IDs", snowflakes))
}

func drawIDs(ctx context.Context, t *tour, kind string, generators []func(context.Context) (int64, error)) error {
	const each = 10_000
	ids := make([]int64, len(generators)*each)
	var all errgroup.Group
	for g, next := range generators {
		all.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				ids[g*each+i], err = next(ctx)
			}
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return err
	}
	slices.Sort(ids)
	distinct := len(slices.Compact(ids))
	return t.check(distinct == len(ids), "together they drew %d %s, of which %d were different", len(ids), kind, distinct)
}
