package main

import (
	"context"
	"errors"

	"github.com/conclave-go/conclave/config"
)

func showConfig(ctx context.Context, t *tour) error {
	clients, err := t.connect(ctx, 2)
	if err != nil {
		return err
	}
	type limits struct{ Rate uint }
	operator, path := clients[0], t.path("limits.yaml")
	live, err := config.Open[limits](ctx, clients[1], path, config.WithDefaults(limits{Rate: 10}))
	if err != nil {
		return err
	}
	defer live.Close()

	for now, err := range live.Watch(ctx) {
		switch fault, refused := errors.AsType[*config.Error](now.Err); {
		case err != nil:
			return err
		case refused:
			return t.check(now.Value.Rate == 50 && fault.Line == 2, "it kept %d through a bad update: %v", now.Value.Rate, fault)
		case now.Version == 0:
			t.say("a service started on its default rate of %d", now.Value.Rate)
			_, err = config.NewEditor[limits](operator, path).Set(ctx, limits{Rate: 50})
		default:
			t.say("it saw the rate change to %d", now.Value.Rate)
			_, err = operator.Put(ctx, path, []byte("# typed by hand\nrate: fast\n"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
