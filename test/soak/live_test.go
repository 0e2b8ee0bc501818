package soak

import (
	"context"
	"math/rand/v2"

	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
)

const livePath = workDir + "/live-semaphore"

// startLiveSemaphore has every client want a permit, while one keeps changing their number up to the most that is checked.
func (r *run) startLiveSemaphore() {
	res := &resource{name: livePath, permits: permits}
	live := kind{acquire: func(ctx context.Context, c *recipes.Client, path string) (turn, error) {
		return lockTurn(lock.NewLiveSemaphore(c, path, permits).Lock(ctx))
	}}
	for _, c := range r.clients {
		r.work(func() { r.takeTurn(c, live, res, false) })
	}
	operator := r.clients[1]
	r.work(func() {
		r.failed(operator, lock.NewLiveSemaphore(operator.Client, livePath, permits).SetPermits(r.working, 1+rand.N(permits)))
		wakeup.Sleep(r.working, r.timeout/2)
	})
}
