package follow

import (
	"context"
	"errors"
	"path"
	"sync"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// Arrivals tells the names in a directory, and then those that are added, for one
// session. It is for a caller that needs neither their data nor to hear that they have
// gone: where the service can name a new node, that takes no request at all.
//
// A name may be told twice. One that goes again at once may not be told.
type Arrivals struct {
	session *core.Session
	dir     string
	stop    context.CancelFunc
	wake    chan struct{}

	mu    sync.Mutex
	names []string
	err   error
}

// WatchArrivals returns a watch, which must be closed. The caller bounds what it keeps
// by calling Take, or by bounding the directory.
func WatchArrivals(s *core.Session, dir string) *Arrivals {
	a := &Arrivals{session: s, dir: dir, wake: make(chan struct{}, 1)}
	var ctx context.Context
	ctx, a.stop = context.WithCancel(s.Context())
	if !s.Client().Go(func(context.Context) { a.add(a.run(ctx)) }) {
		a.add(core.ErrClosed)
	}
	return a
}

// Close frees the watch.
func (a *Arrivals) Close() { a.stop() }

// Wake receives when Take may have something new to return.
func (a *Arrivals) Wake() <-chan struct{} { return a.wake }

// Take returns the names told since the last call, and why there will be no more, if so.
func (a *Arrivals) Take() (names []string, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	names, a.names = a.names, nil
	return names, a.err
}

func (a *Arrivals) add(err error, names ...string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.names = append(a.names, names...)
	if a.err == nil {
		a.err = err
	}
	wakeup.Send(a.wake)
}

func (a *Arrivals) run(ctx context.Context) (err error) {
	read := a.readAndFollow
	for err == nil {
		again := core.NewTrigger(ctx)
		err = read(ctx, again.Watch())
		if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, backend.ErrPermission) {
			read = a.list
			err = read(ctx, again.Watch())
		}
		if err == nil {
			_, err = a.session.Await(ctx, again)
		}
		again.Stop()
	}
	return err
}

func (a *Arrivals) list(ctx context.Context, watch *backend.Watch) error {
	entries, err := a.session.List(ctx, a.dir, watch)
	a.add(nil, core.Names(a.dir, entries)...)
	return err
}

// readAndFollow fires the watch only after a gap.
func (a *Arrivals) readAndFollow(ctx context.Context, gap *backend.Watch) error {
	arrive := func(node string, _ backend.Node) error {
		if path.Dir(node) == a.dir {
			a.add(nil, path.Base(node))
		}
		return nil
	}
	watch := backend.TreeWatch{Context: gap.Context, Root: a.dir, Depth: 1, WithoutRoot: true, Notify: func(change backend.Change) {
		switch change.Kind {
		case backend.Gap:
			gap.Notify(false)
		case backend.NodeCreated, backend.NodeWritten: // several changes may come as the last alone
			_ = arrive(change.Path, change.Node)
		}
	}}
	mustList := false
	err := a.session.Do(ctx, func(s backend.Session) error {
		if reader, ok := s.(backend.TreeReader); ok {
			return reader.ReadTree(ctx, watch, arrive)
		}
		if watcher, ok := s.(backend.TreeWatcher); ok {
			mustList = true
			return watcher.WatchTree(ctx, watch)
		}
		return errors.ErrUnsupported
	})
	if err == nil && mustList {
		return a.list(ctx, nil)
	}
	return core.Named("watch", a.dir, err)
}
