package soak

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
)

const (
	// patience bounds a recovery.
	patience = 2 * time.Minute
	// starvedPatience bounds one during which no member answers promptly.
	starvedPatience = 10 * time.Minute
)

// recovery returns a context that ends when a recovery has taken too long. On a starved
// machine sessions expire as fast as they are made, through no fault of the clients. So
// patience is used up only while a witness finds its member prompt, or there is no witness.
func (r *run) recovery() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(r.t.Context(), starvedPatience)
	stop := r.background(func(running context.Context) {
		defer cancel()
		step := r.timeout / 20
		for left := patience; left > 0 && wakeup.Sleep(running, step); {
			if r.wasPrompt(time.Now().Add(-step)) {
				left -= step
			}
		}
	})
	return ctx, stop
}

func (r *run) wasPrompt(at time.Time) bool {
	serves := func(member int) bool { return r.serving[member].covers(at) }
	return r.serving == nil || slices.ContainsFunc(r.cluster.everyMember(), serves)
}

func TestOnlyAStarvedServiceGetsLongerToRecover(t *testing.T) {
	for slowFor, want := range map[time.Duration]time.Duration{0: patience, time.Minute: time.Minute + patience, time.Hour: starvedPatience} {
		synctest.Test(t, func(t *testing.T) {
			r := newRun(t, &cluster{members: make([]faulty, 2)}, plan{timeout: longTimeout})
			began := time.Now()
			r.serving = make([]timeline, 2)
			r.serving[1].add(began.Add(slowFor), began.Add(2*time.Hour))
			check.Equal(t, r.await("the impossible", func() bool { return false }), false)
			check.Equal(t, time.Since(began), want)
		})
	}
}
