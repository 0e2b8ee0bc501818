package main

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/conclave-go/conclave/election"
	"github.com/conclave-go/conclave/recipes"
)

func showElection(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 3)
	if err != nil {
		return err
	}
	contest := func(i int) *election.Election { return election.New(clients[i], t.path("scheduler")) }
	primary, err := contest(0).Campaign(ctx, "primary")
	if err != nil {
		return err
	}
	standby, ctx := errgroup.WithContext(ctx)
	standby.Go(func() error {
		_, err := contest(1).Campaign(ctx, "standby")
		return err
	})

	for leader, err := range contest(2).Watch(ctx) {
		if err != nil {
			return errors.Join(err, standby.Wait())
		}
		switch leader.Value {
		case "primary":
			t.say("an observer saw %q lead with token %d; it now shuts down", leader.Value, leader.Token)
			if err := clients[0].Close(); err != nil {
				return err
			}
		case "standby":
			knewFirst := errors.Is(context.Cause(primary.Context()), recipes.ErrHoldLost)
			return errors.Join(standby.Wait(), t.check(knewFirst && leader.Token > primary.Token(),
				"%q took over with token %d, after the old leader's context had ended", leader.Value, leader.Token))
		}
	}
	return nil
}
