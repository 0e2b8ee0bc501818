package console

import (
	"context"
	"path"
	"sync"

	"github.com/conclave-go/conclave/discovery"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

const maxFollowed = 1000

// services follows each service that a survey finds, for a listingLife, so that
// the next survey need not read its instances again.
type services struct {
	client *recipes.Client

	mu       sync.Mutex
	followed map[string]*discovery.Service // by directory
}

func newServices(client *recipes.Client) *services {
	return &services{client: client, followed: map[string]*discovery.Service{}}
}

// list returns the service whose directory has so many entries. It reads the service
// anew if the followed list has not as many: that trails the listing, or leaves out
// entries that may not be read, which the page must count.
func (s *services) list(ctx context.Context, dir string, entries int) (discovery.List, error) {
	registry := discovery.New(s.client, path.Dir(dir))
	if service := s.follow(registry, dir); service != nil {
		list, err := service.List(ctx)
		if err == nil && !list.Stale && len(list.Instances)+len(list.Unreadable) == entries {
			return list, nil
		}
	}
	return registry.List(ctx, path.Base(dir))
}

// follow returns nil if the service cannot be followed, or too many are.
func (s *services) follow(registry *discovery.Registry, dir string) *discovery.Service {
	s.mu.Lock()
	defer s.mu.Unlock()
	if service := s.followed[dir]; service != nil || len(s.followed) >= maxFollowed {
		return service
	}
	service, err := registry.Follow(path.Base(dir))
	if err != nil {
		return nil
	}
	s.followed[dir] = service
	// If the client has closed, so has the service.
	_ = core.Of(s.client).Go(func(clientCtx context.Context) {
		wakeup.Sleep(clientCtx, listingLife)
		s.forget(dir)
		_ = service.Close()
	})
	return service
}

func (s *services) forget(dir string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.followed, dir)
}
