package rights

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes/cron"
	"github.com/conclave-go/conclave/recipes/ratelimit"
	"github.com/conclave-go/conclave/recipes/shard"
)

func holdLiveSemaphore(a *actor) {
	s := lock.NewLiveSemaphore(a.me, a.dir, 1)
	ok(must(s.Lock(a.ctx)).Unlock(a.ctx))
	ok(s.SetPermits(a.ctx, 2))
}

// runsUntil runs a recipe until it has got somewhere, and has released what it held in dir.
func (a *actor) runsUntil(done func() bool, dir string, run func(context.Context) error) {
	ctx, stop := context.WithCancel(a.ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- run(ctx) }()
	a.until(func() bool {
		if len(ended) > 0 {
			ok(<-ended)
		}
		return done()
	})
	stop()
	check.Is(a.t, <-ended, context.Canceled)
	a.until(func() bool { return len(must(a.me.Children(a.ctx, a.dir+dir))) == 0 })
}

func ownShards(a *actor) {
	ownAShard(a)
	ownAShard(a) // which rewrites the nodes that the first made
}

func ownAShard(a *actor) {
	var owns atomic.Bool
	a.runsUntil(owns.Load, "/claims", func(ctx context.Context) error {
		return shard.NewNumbered(a.me, a.dir, 1).Run(ctx, func(ctx context.Context, _ *shard.Hold) error {
			owns.Store(true)
			<-ctx.Done()
			return nil
		})
	})
}

func runJob(a *actor) {
	var ran atomic.Bool
	a.runsUntil(ran.Load, "/runs", func(ctx context.Context) error {
		return cron.New(a.me, a.dir, "@every 1s").Run(ctx, func(context.Context, *cron.Hold) error {
			ran.Store(true)
			return nil
		})
	})
}

func shareRate(a *actor) {
	limiter := must(ratelimit.Join(a.ctx, a.me, a.dir, ratelimit.Limit{Rate: 1000, Burst: 1}))
	// A member reports its demand in the background, which may be the only write.
	a.until(func() bool {
		ok(limiter.Wait(a.ctx))
		return slices.ContainsFunc(must(a.peer.Children(a.ctx, a.dir+"/members")), func(name string) bool {
			node, err := a.peer.Get(a.ctx, a.dir+"/members/"+name)
			return err == nil && node.Modified != node.Created
		})
	})
	ok(limiter.Close())
	a.until(func() bool { return len(must(a.me.Children(a.ctx, a.dir+"/members"))) == 0 })
}
