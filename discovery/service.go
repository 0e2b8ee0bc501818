package discovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/follow"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// A Service is the live list of one service, to pick from with no round trip
// and no lock. It is safe for concurrent use.
type Service struct {
	dir    string
	task   *core.Task
	known  chan struct{} // closed once latest is set
	latest atomic.Pointer[knowledge]
}

type knowledge struct {
	list      List
	available func() []Instance
	err       error
}

// knowing puts off the pass over the instances until a pick needs it, and copies
// them only if some must be left out.
func knowing(list List, err error) knowledge {
	return knowledge{list: list, err: err, available: sync.OnceValue(func() []Instance {
		if slices.ContainsFunc(list.Instances, isUnavailable) {
			return list.Available()
		}
		return list.Instances
	})}
}

// Follow starts to follow a service, as [Registry.Watch] does, and returns at
// once. Close the Service when it is no longer needed.
func (r *Registry) Follow(service string) (*Service, error) {
	dir, err := r.dir(service)
	if err != nil {
		return nil, err
	}
	s := &Service{dir: dir, task: r.engine().NewTask(), known: make(chan struct{})}
	if !s.task.Go(func(ctx context.Context) { s.follow(core.Unmarked(ctx), r, service) }) {
		return nil, core.Named("service", dir, core.ErrClosed)
	}
	return s, nil
}

func (s *Service) follow(ctx context.Context, r *Registry, service string) {
	announce := sync.OnceFunc(func() { close(s.known) })
	learn := func(k knowledge) {
		s.latest.Store(&k)
		announce()
	}
	for ok := true; ok; ok = wakeup.Sleep(ctx, follow.RefusalPause) {
		for list, err := range r.Watch(ctx, service) {
			if !errors.Is(err, context.Canceled) {
				learn(knowing(list, err))
			}
		}
	}
	learn(knowledge{err: core.Named("service", s.dir, context.Cause(ctx))})
}

func (s *Service) knowledge(ctx context.Context) (*knowledge, error) {
	if s.latest.Load() == nil {
		select {
		case <-s.known:
		case <-ctx.Done():
			return nil, core.Named("service", s.dir, fmt.Errorf("its instances are not known yet: %w", ctx.Err()))
		}
	}
	k := s.latest.Load()
	return k, k.err
}

// List returns the latest list known. It waits only for the first.
func (s *Service) List(ctx context.Context) (List, error) {
	k, err := s.knowledge(ctx)
	if err != nil {
		return List{}, err
	}
	return k.list, nil
}

// Pick has picker choose among the available instances of [Service.List], or
// fails with [ErrNoInstance]. Only [ConsistentHash] uses the key.
func (s *Service) Pick(ctx context.Context, picker Picker, key string) (Instance, error) {
	available, err := s.available(ctx)
	if err != nil {
		return Instance{}, err
	}
	return picker.Pick(available, key), nil
}

func (s *Service) available(ctx context.Context) ([]Instance, error) {
	k, err := s.knowledge(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(k.available()) == 0:
		return nil, core.Named("service", s.dir, fmt.Errorf("%w: %d draining or without an address, %d unreadable",
			ErrNoInstance, len(k.list.Instances), len(k.list.Unreadable)))
	}
	return k.available(), nil
}

// Close stops following. Later calls fail with [recipes.ErrClosed].
func (s *Service) Close() error {
	s.task.Stop(errClosed)
	return nil
}
