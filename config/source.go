package config

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
)

const (
	maxEntries  = 10_000
	readsAtOnce = 32
	// listing stands for the directory itself among the names of its entries.
	listing = "/"
)

// A source is what a Value follows: a directory, or one document, named "".
type source struct {
	path  string
	isDir bool
}

func (s source) check() error {
	if s.isDir {
		return backend.CheckPath(s.path)
	}
	return checkPath(s.path)
}

func (s source) pathOf(name string) string {
	if s.isDir {
		return core.Join(s.path, name)
	}
	return s.path
}

// A reading is a document, the zero one if it is missing, or why it cannot be read.
type reading struct {
	doc Document
	err error
}

// A scan keeps the readings of a source current through one session. After the
// first pass it reads only what has changed.
type scan struct {
	source
	nodes    core.Nodes
	fallback Format
	readings map[string]reading
	unwatch  map[string]context.CancelFunc

	mu    sync.Mutex
	dirty map[string]bool
	wake  chan struct{}
}

// scan calls report with all the readings, first and after each change, until
// ctx ends or a read fails. report must not keep the map.
func (s source) scan(ctx context.Context, nodes core.Nodes, fallback Format, report func(map[string]reading)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sc := &scan{
		source: s, nodes: nodes, fallback: fallback, readings: map[string]reading{},
		unwatch: map[string]context.CancelFunc{}, dirty: map[string]bool{}, wake: make(chan struct{}, 1),
	}
	if s.isDir {
		sc.mark(listing)
	} else {
		sc.mark("")
	}
	var retry <-chan time.Time
	for {
		select {
		case <-sc.wake:
		case <-retry:
			retry = nil
			sc.mark(listing)
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := sc.refresh(ctx); err != nil {
			return err
		}
		report(sc.readings)
		for _, r := range sc.readings {
			if r.err != nil && retry == nil {
				retry = time.After(refusalPause)
			}
		}
	}
}

func (s *scan) mark(name string) {
	s.mu.Lock()
	s.dirty[name] = true
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// watch replaces the watch on a name.
func (s *scan) watch(ctx context.Context, name string) *backend.Watch {
	s.forget(name)
	ctx, s.unwatch[name] = context.WithCancel(ctx)
	return &backend.Watch{Context: ctx, IfMissing: !s.isDir, Notify: func(bool) { s.mark(name) }}
}

func (s *scan) forget(name string) {
	if cancel := s.unwatch[name]; cancel != nil {
		cancel()
		delete(s.unwatch, name)
	}
}

func (s *scan) refresh(ctx context.Context) error {
	s.mu.Lock()
	dirty := s.dirty
	s.dirty = map[string]bool{}
	s.mu.Unlock()
	if dirty[listing] {
		if err := s.list(ctx, dirty); err != nil {
			return err
		}
	}

	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	var results sync.Mutex
	fresh := make(map[string]reading, len(dirty))
	for name := range dirty {
		if _, listed := s.readings[name]; s.isDir && !listed {
			continue
		}
		watch := s.watch(ctx, name)
		reads.Go(func() error {
			found, err := read(ctx, s.nodes, s.pathOf(name), watch)
			if err != nil && (!s.isDir || !core.Unreadable(err)) {
				return err
			}
			results.Lock()
			defer results.Unlock()
			fresh[name] = reading{found.document(s.fallback), err}
			return nil
		})
	}
	err := reads.Wait()
	maps.Copy(s.readings, fresh)
	return err
}

// list brings the names up to date, and adds to dirty those that have no watch.
func (s *scan) list(ctx context.Context, dirty map[string]bool) error {
	entries, err := s.nodes.List(ctx, s.path, s.watch(ctx, listing))
	if err != nil {
		return err
	}
	listed := make(map[string]reading, len(entries))
	for _, entry := range entries {
		if name := entry.Name; !strings.HasPrefix(name, ".") {
			if listed[name] = s.readings[name]; !listed[name].doc.Exists() {
				dirty[name] = true
			}
		}
	}
	if len(listed) > maxEntries {
		return fmt.Errorf("%w: the directory has %d entries and the limit is %d; split it", backend.ErrTooLarge, len(listed), maxEntries)
	}
	for name := range s.readings {
		if _, stays := listed[name]; !stays {
			s.forget(name)
		}
	}
	s.readings = listed
	return nil
}
