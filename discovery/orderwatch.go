package discovery

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// ordersRefusalPause is long, since a user who may not read the orders may lack that right for good.
const ordersRefusalPause = time.Minute

// followOrders calls take with a service's orders, at first and at each change, until stop is
// called or the client closes. While they cannot be read the last ones stand. If there are no
// last ones, take gets nil, so it is always called at least once.
func followOrders(client *core.Client, dir string, take func(context.Context, orders)) *orderFollower {
	f := &orderFollower{client: client, path: ordersPath(dir), take: take, task: client.NewTask()}
	if !f.task.Go(func(ctx context.Context) { f.run(core.Unmarked(ctx)) }) {
		take(f.task.Context(), nil)
	}
	return f
}

type orderFollower struct {
	client *core.Client
	path   string
	take   func(context.Context, orders)
	task   *core.Task

	taken, warned bool
}

func (f *orderFollower) stop() { f.task.Stop(nil) }

func (f *orderFollower) run(ctx context.Context) {
	for again := true; again; again = wakeup.Sleep(ctx, ordersRefusalPause) {
		for node, err := range f.client.WatchNode(ctx, f.path) {
			var latest orders
			if err == nil {
				latest, err = decodeOrders(f.path, node)
			}
			f.hear(ctx, latest, err)
		}
	}
}

func (f *orderFollower) hear(ctx context.Context, latest orders, err error) {
	failed := err != nil && ctx.Err() == nil && !errors.Is(err, core.ErrClosed)
	if failed && !f.warned {
		f.client.Logger().Warn("cannot read which instances have been drained from outside", "error", err)
	}
	f.warned = failed
	if err == nil || !f.taken {
		f.taken = true
		f.take(ctx, latest)
	}
}

// An orderWatch has the latest orders, for a goroutine that also waits for something else.
type orderWatch struct {
	latest atomic.Pointer[orderReading]
	stop   func()
}

type orderReading struct {
	orders orders
	// replaced ends when there is a later reading.
	replaced context.Context
	replace  context.CancelFunc
}

// watchOrders also returns the reading that stands in until the first has been made.
func watchOrders(client *core.Client, dir string) (_ *orderWatch, placeholder *orderReading) {
	w, placeholder := new(orderWatch), newOrderReading(nil)
	w.latest.Store(placeholder)
	w.stop = followOrders(client, dir, func(_ context.Context, latest orders) {
		w.latest.Swap(newOrderReading(latest)).replace()
	}).stop
	return w, placeholder
}

func newOrderReading(o orders) *orderReading {
	r := &orderReading{orders: o}
	r.replaced, r.replace = context.WithCancel(context.Background())
	return r
}
