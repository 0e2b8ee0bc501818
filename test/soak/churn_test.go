package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/conclave-go/conclave/config"
	"github.com/conclave-go/conclave/discovery"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
)

// startNewNames has each client lock names that are never used again, while the
// next client waits for each and gives up. Whatever is kept for a name piles up.
func (r *run) startNewNames() {
	for i, c := range r.clients {
		rival, count := r.clients[(i+1)%len(r.clients)], 0
		r.work(func() {
			count++
			res := &resource{name: fmt.Sprintf("%s/orders/%d.%d", workDir, i, count), permits: 1}
			r.withLock(r.working, c, res, func() {
				impatient, cancel := context.WithTimeout(r.working, r.timeout/20)
				defer cancel()
				r.withLock(impatient, rival, res, func() {})
			})
			wakeup.Sleep(r.working, r.timeout/5)
		})
	}
}

func (r *run) withLock(ctx context.Context, c *client, res *resource, use func()) {
	hold, err := lock.NewMutex(c.Client, res.name).Lock(ctx)
	if err != nil {
		if ctx.Err() == nil {
			r.failed(c, err)
		}
		return
	}
	g := &grant{holder: hold, client: c, resource: res}
	r.ledger.admit(g)
	use()
	r.ledger.giveUp(g)
	if err := hold.Unlock(r.t.Context()); !errors.Is(err, recipes.ErrHoldLost) {
		r.failed(c, err)
	}
}

// startDiscovery has each client keep replacing its instance of a service that all follow.
func (r *run) startDiscovery() (audit func()) {
	const service = "orders"
	ctx := r.t.Context() // A step outlives the run, so that its outcome is always known.
	followers, current := make([]*discovery.Service, len(r.clients)), make([]*discovery.Registration, len(r.clients))
	for i, c := range r.clients {
		registry := discovery.New(c.Client, workDir+"/services")
		followers[i] = check.Must(registry.Follow(service))(r.t)
		instance := discovery.Instance{Service: service, Address: "orders.invalid:80"}
		current[i] = check.Must(registry.Register(ctx, instance))(r.t)
		r.work(func() {
			next, err := registry.Register(ctx, instance)
			if r.failed(c, err) {
				return
			}
			r.failed(c, current[i].Drain(ctx))
			r.failed(c, current[i].Deregister(ctx))
			current[i] = next
			wakeup.Sleep(r.working, r.timeout)
		})
	}
	return func() {
		var registered []string
		for _, registration := range current {
			registered = append(registered, registration.Instance().ID)
		}
		slices.Sort(registered)
		for i, follower := range followers {
			r.await(r.clients[i].name+" lists the instances that are registered, and no others", func() bool {
				var listed []string
				for _, instance := range check.Must(follower.List(ctx))(r.t).Instances {
					listed = append(listed, instance.ID)
				}
				slices.Sort(listed)
				return slices.Equal(listed, registered)
			})
		}
	}
}

const settingsPath = workDir + "/settings.json"

type settings struct {
	Edits int64 `json:"edits"`
}

// startConfig has each client count its edits in a document that all follow.
func (r *run) startConfig() (audit func()) {
	ctx := r.t.Context()
	var acknowledged, unknown atomic.Int64
	var values []*config.Value[settings]
	for _, c := range r.clients {
		values = append(values, check.Must(config.Open[settings](ctx, c.Client, settingsPath, config.WithDefaults(settings{})))(r.t))
		editor := config.NewEditor[settings](c.Client, settingsPath)
		r.work(func() {
			_, _, err := editor.Update(ctx, func(s *settings) error {
				s.Edits++
				return nil
			})
			if errors.Is(err, recipes.ErrUnknownOutcome) {
				unknown.Add(1)
			} else if !r.failed(c, err) {
				acknowledged.Add(1)
			}
			wakeup.Sleep(r.working, r.timeout)
		})
	}
	return func() {
		check.OK(r.t, r.clients[0].Sync(ctx))
		stored, _, err := config.NewEditor[settings](r.clients[0].Client, settingsPath).Get(ctx)
		check.OK(r.t, err)
		if least := acknowledged.Load(); stored.Edits < least || stored.Edits > least+unknown.Load() {
			r.ledger.violate("edit lost or repeated: %d are stored, of %d acknowledged and %d in doubt", stored.Edits, least, unknown.Load())
		}
		for i, value := range values {
			r.await(r.clients[i].name+" has the last edit", func() bool { return value.Get() == stored })
		}
	}
}
