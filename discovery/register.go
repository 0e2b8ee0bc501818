package discovery

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/presence"
)

// A Registration keeps an instance listed. It is safe for concurrent use.
type Registration struct {
	node *presence.Node
}

// Register lists an instance, and returns once that is stored. The context
// bounds only the wait. If the ID is in use, Register waits for it as
// [presence.Keep] does, so a restarted process can keep its ID.
func (r *Registry) Register(ctx context.Context, instance Instance) (*Registration, error) {
	dir, err := r.dir(instance.Service)
	if err != nil {
		return nil, err
	}
	if instance.ID == "" {
		instance.ID = uuid.NewString()
	}
	instance.Registered = time.Now()
	if err := core.CheckName("the instance's ID", instance.ID); err != nil {
		return nil, core.Named("register", dir, err)
	}
	data, err := encode(instance)
	if err != nil {
		return nil, core.Named("register", dir, err)
	}
	node, err := presence.Keep(ctx, r.client, core.Join(dir, instance.ID), data)
	if err != nil {
		return nil, err
	}
	return &Registration{node: node}, nil
}

// Instance returns the instance with its latest changes.
func (r *Registration) Instance() Instance { return r.instanceIn(r.node.Data()) }

func (r *Registration) instanceIn(data []byte) Instance {
	instance, _ := decode(r.node.Path(), data) // it came from encode
	return instance
}

// Update changes anything but the service and the ID, and waits until that is
// stored. The instance keeps its age. If ctx ends first, the change is still
// stored as soon as it can be. The function is given a Metadata that is not
// nil, and must not use the Registration.
func (r *Registration) Update(ctx context.Context, change func(*Instance)) error {
	return core.Named("update", r.node.Path(), r.node.Update(ctx, func(data []byte) ([]byte, error) {
		instance := r.instanceIn(data)
		service, id := instance.Service, instance.ID
		if instance.Metadata == nil {
			instance.Metadata = make(map[string]string)
		}
		if change(&instance); instance.Service != service || instance.ID != id {
			return nil, fmt.Errorf("%w: the service and the ID cannot change; register anew", recipes.ErrInvalid)
		}
		return encode(instance)
	}))
}

// Drain is the update that sets Draining. Callers stop picking the instance as
// they hear of it, so go on serving for a moment.
func (r *Registration) Drain(ctx context.Context) error {
	return r.Update(ctx, func(i *Instance) { i.Draining = true })
}

// Deregister removes the instance, in the background if ctx ends first. Later
// updates fail with [recipes.ErrClosed].
func (r *Registration) Deregister(ctx context.Context) error { return r.node.Remove(ctx) }
