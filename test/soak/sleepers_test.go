package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// restTimeouts is how many timeouts a sleeper stays idle. Proofs stop after two.
const restTimeouts = 2.25

// A sleeper is a client that takes a lock after an idle spell. The others prove
// their sessions alive all the time, so they notice a stall as it begins. A
// sleeper's first proof has nothing to go on but what its driver saw meanwhile.
type sleeper struct {
	*client
	kind     kind
	resource *resource
	// restedAt is when it can be woken again, or nil from being mustered until its turn is over.
	restedAt atomic.Pointer[time.Time]
}

// A shift is sleepers that wake together.
type shift []*sleeper

// muster returns a rested sleeper that keeps to each of the members, and one
// that may use any. Call it before the fault starts, since it may have to connect them.
func (r *run) muster(members []int) (s shift) {
	for _, m := range members {
		s = append(s, r.rested([]int{m}))
	}
	return append(s, r.rested(r.cluster.everyMember()))
}

func (r *run) rested(members []int) *sleeper {
	for _, s := range r.sleepers {
		if at := s.restedAt.Load(); at != nil && at.Before(time.Now()) && slices.Equal(s.members, members) {
			s.restedAt.Store(nil)
			return s
		}
	}
	number := len(r.sleepers)
	exclusive := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return k.permits > 1 })
	s := &sleeper{client: r.connect(fmt.Sprint("sleeper ", number), members), kind: exclusive[number%len(exclusive)]}
	s.resource = &resource{name: fmt.Sprintf("%s/first-%s-%d", workDir, s.kind.name, number), permits: 1}
	r.prepareDirectory(s.client, s.resource.name)
	r.sleepers, r.resources = append(r.sleepers, s), append(r.resources, s.resource)
	return s
}

// prepareDirectory spares a lock's first holder all but one write. If the
// outcome is unknown, the holder makes the directory itself.
func (r *run) prepareDirectory(c *client, path string) {
	_, err := c.Commit(r.t.Context(), recipes.Create(path, nil, recipes.Persistent))
	if !errors.Is(err, recipes.ErrUnknownOutcome) {
		check.OK(r.t, err)
	}
}

// wake has each sleeper ask for its lock after a delay. At the grant a rival
// asks for it through another member, half of the sleepers are cut off until
// the fault ends, and granted is told of those that keep to a member.
func (r *run) wake(sleepers shift, delay time.Duration, granted chan<- struct{}) {
	for _, s := range sleepers {
		rival, cutOff, fault := r.rivalOf(s), r.random.IntN(2) == 0, r.fault
		var turns sync.WaitGroup
		first := s.kind
		first.acquire = func(ctx context.Context, c *recipes.Client, path string) (turn, error) {
			t, err := s.kind.acquire(ctx, c, path)
			if err != nil {
				return t, err
			}
			if len(s.members) == 1 {
				select {
				case granted <- struct{}{}:
				default:
				}
			}
			if fault.Err() == nil {
				r.report.firstGrants.Add(1)
				if cutOff {
					context.AfterFunc(fault, victims{s.client}.partition(time.Now()))
				}
			}
			turns.Go(func() { r.takeTurn(rival, s.kind, s.resource, false) })
			return t, nil
		}
		r.workers.Go(func() {
			wakeup.Sleep(r.working, delay)
			r.takeTurn(s.client, first, s.resource, true)
			turns.Wait()
			s.restedAt.Store(new(time.Now().Add(time.Duration(restTimeouts * float64(r.timeout)))))
		})
	}
}

// rivalOf returns a client of the leader, which is the first to learn of an
// expiry, unless the sleeper keeps to the leader itself.
func (r *run) rivalOf(s *sleeper) *client {
	member := []int{r.leader}
	if slices.Equal(s.members, member) {
		member = []int{r.pickFollower()}
	}
	return r.clients[slices.IndexFunc(r.clients, func(c *client) bool { return slices.Equal(c.members, member) })]
}
