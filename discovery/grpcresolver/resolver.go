// Package grpcresolver lets gRPC dial a service of package discovery, as in
// "conclave:///orders".
//
// The connection always learns the latest available instances, oldest first,
// and keeps the last ones known while the backend is down, even if it has been
// idle. Draining instances get no new calls, and calls under way finish.
//
// The resolver only supplies addresses. Balancing, health and retries are
// gRPC's own, so discovery's pickers and weights do not apply. gRPC's default
// is to stay on one instance: ask for round_robin in the service config.
package grpcresolver

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/resolver"

	"github.com/conclave-go/conclave/discovery"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// Scheme is the scheme of the targets that are resolved.
const Scheme = "conclave"

// refusalPause is how soon a service that may not be read is tried again.
const refusalPause = 5 * time.Second

// New returns a resolver for the registry's services. Pass it to
// grpc.WithResolvers. A connection with TLS uses an instance's TLS port, if it
// has one, and expects a certificate for the service's name.
func New(registry *discovery.Registry) resolver.Builder {
	return &builder{registry: registry, lists: make(map[string]discovery.List)}
}

// A builder remembers each service's last list, because gRPC closes the resolver of
// a connection that goes idle, and builds another at the next call.
type builder struct {
	registry *discovery.Registry

	mu    sync.Mutex
	lists map[string]discovery.List
}

func (b *builder) last(service string) discovery.List {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lists[service]
}

func (b *builder) remember(service string, list discovery.List) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lists[service] = list
}

func (*builder) Scheme() string { return Scheme }

func (b *builder) Build(target resolver.Target, conn resolver.ClientConn, options resolver.BuildOptions) (resolver.Resolver, error) {
	if target.URL.Host != "" || target.Endpoint() == "" {
		return nil, fmt.Errorf("%w: write the target with three slashes, as in %s:///orders", recipes.ErrInvalid, Scheme)
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &watcher{
		conn: conn, service: target.Endpoint(), cancel: cancel, stopped: make(chan struct{}),
		secure: options.DialCreds != nil && options.DialCreds.Info().SecurityProtocol == "tls",
	}
	go w.run(ctx, b)
	return w, nil
}

type watcher struct {
	conn    resolver.ClientConn
	service string
	secure  bool
	found   bool            // gRPC has been given an address
	told    *resolver.State // the last that gRPC heard, unless that was an error
	cancel  context.CancelFunc
	stopped chan struct{}
}

func (w *watcher) run(ctx context.Context, b *builder) {
	defer close(w.stopped)
	for ok := true; ok; ok = wakeup.Sleep(ctx, refusalPause) {
		for list, err := range b.registry.WatchFrom(ctx, w.service, b.last(w.service)) {
			if err == nil {
				b.remember(w.service, list)
				w.update(list)
			} else if ctx.Err() == nil {
				w.told = nil
				w.conn.ReportError(err)
			}
		}
	}
}

func (w *watcher) update(list discovery.List) {
	var state resolver.State
	seen := make(map[string]bool)
	for _, instance := range list.Available() {
		address := resolver.Address{Addr: instance.Address}
		if w.secure {
			address.Addr = instance.TLSAddress()
		}
		// A restarted instance and its dead predecessor may share an address.
		if !seen[address.Addr] {
			seen[address.Addr] = true
			state.Addresses = append(state.Addresses, address)
			state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{address}})
		}
	}
	// An error names the service, which helps with a misspelt one, but only an
	// empty state makes gRPC drop the addresses it has.
	if w.found = w.found || len(seen) > 0; !w.found {
		w.conn.ReportError(fmt.Errorf("service %s: %w", w.service, discovery.ErrNoInstance))
		return
	}
	// Any update restarts gRPC's round robin at a random place, which skews it.
	if w.told != nil && slices.EqualFunc(w.told.Addresses, state.Addresses, resolver.Address.Equal) {
		return
	}
	w.told = &state
	_ = w.conn.UpdateState(state) // a refusal only asks for the next list, which will come
}

// ResolveNow has nothing to do: changes are pushed.
func (*watcher) ResolveNow(resolver.ResolveNowOptions) {}

func (w *watcher) Close() {
	w.cancel()
	<-w.stopped
}
