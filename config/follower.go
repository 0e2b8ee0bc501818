package config

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/config/internal/bind"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/follow"
	"github.com/conclave-go/conclave/internal/syntax"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

const (
	// cachePatience is how long Open prefers the service to the cache file.
	cachePatience = 2 * time.Second
	// rereadEvery bounds how long a withheld event goes unnoticed: ZooKeeper sends
	// none to a client that has lost the right to read the node.
	rereadEvery = 5 * time.Minute
	// maxUnknown bounds the keys that are listed for a document, and for a directory.
	maxUnknown = 100

	metricsKind = "config"
)

// An entry is one document's last good value, and what has been seen since.
type entry[T any] struct {
	value   T
	hasGood bool
	good    Document // zero for the defaults
	unknown []string // its keys that gave the value nothing
	seen    Document
	err     error
}

// A follower keeps a Value current. T is a document's type and V the Value's.
type follower[T, V any] struct {
	source
	client   *core.Client
	codec    *codec[T]
	assemble func(map[string]T) V
	value    *Value[V]
	reporter *reporter // nil without WithReport

	entries  map[string]entry[T]
	usable   bool  // there is a value to give out
	unsaved  bool  // the cache file trails the entries
	cacheErr error // why it does

	started chan struct{} // closed when Open can decide
	start   func()
}

func open[T, V any](ctx context.Context, client *recipes.Client, s source, options []Option, assemble func(map[string]T) V) (_ *Value[V], err error) {
	defer func() { err = core.Named("open config", s.path, err) }()
	c, err := newCodec[T](options)
	if err = errors.Join(err, s.check()); err != nil {
		return nil, err
	}
	f := &follower[T, V]{source: s, client: core.Of(client), codec: c, assemble: assemble, entries: map[string]entry[T]{}, started: make(chan struct{})}
	if c.reports {
		if f.reporter, err = newReporter(client, s, c.readerID); err != nil {
			return nil, err
		}
	}
	f.start = sync.OnceFunc(func() { close(f.started) })
	f.value = &Value[V]{task: f.client.NewTask()}

	cacheErr := f.restore()
	if cacheErr != nil {
		f.client.Logger().Warn("ignoring the cache file", "path", s.path, "error", cacheErr)
	}
	cached := f.usable
	first := f.snapshot()
	first.Stale = true
	f.value.publish(first)
	if !f.value.task.Go(f.run) {
		return nil, recipes.ErrClosed
	}

	var impatient <-chan time.Time
	if cached {
		impatient = time.After(cachePatience)
	}
	select {
	case <-impatient:
	case <-f.started:
	case <-ctx.Done():
		if !cached {
			f.value.task.Cancel(errClosed) // without waiting, as it may be a validator that is slow
			return nil, errors.Join(fmt.Errorf("%w: %w", ctx.Err(), f.whyNot()), cacheErr)
		}
	}
	if !f.value.latest.Load().usable {
		_ = f.value.Close()
		return nil, errors.Join(f.whyNot(), cacheErr)
	}
	return f.value, nil
}

// whyNot explains the lack of a value.
func (f *follower[T, V]) whyNot() error {
	if l := f.value.latest.Load(); l.Err != nil {
		return l.Err
	} else if l.ended != nil && !errors.Is(l.ended, errClosed) { // the client, not Open, ended it
		return l.ended
	}
	return recipes.ErrUnavailable
}

func (f *follower[T, V]) run(ctx context.Context) {
	stopMeasuring := f.client.Measure(metricsKind, f.path, f.value.gauges)
	var reporting sync.WaitGroup
	if f.reporter != nil {
		reporting.Go(func() { f.reporter.run(ctx) })
	}
	for first := true; ctx.Err() == nil; {
		state, changed := f.client.State()
		if state != backend.Connected {
			f.turnStale(nil)
		}
		// Each change of state ends the round, so that Stale clears only on a fresh read.
		round, cancel := context.WithCancel(ctx)
		var ender sync.WaitGroup
		ender.Go(func() {
			defer cancel()
			select {
			case <-changed:
			case <-time.After(rereadEvery):
			case <-round.Done():
			}
		})
		session, err := f.client.Session(round)
		if err == nil && first {
			err = session.Sync(round) // Open sees what was written before it
			first = err != nil
		}
		if err == nil {
			err = f.scan(round, session.Nodes, f.codec.format, f.apply)
		}
		if round.Err() == nil && !errors.Is(err, backend.ErrSessionExpired) {
			if !errors.Is(err, recipes.ErrClosed) {
				f.turnStale(core.Named("watch config", f.path, err))
				f.report(err)
				f.start()
			}
			wakeup.Sleep(round, follow.RefusalPause)
		}
		cancel()
		ender.Wait()
	}
	stopMeasuring()
	last := *f.value.latest.Load()
	last.Stale, last.ended = true, context.Cause(ctx)
	f.value.publish(last)
	f.start()
	reporting.Wait()
}

// report is given why nothing can be read, if so.
func (f *follower[T, V]) report(fault error) {
	if f.reporter != nil {
		f.reporter.offer(reportOf(f.entries, fault))
	}
}

// turnStale keeps the error already reported unless there is a refusal.
func (f *follower[T, V]) turnStale(refusal error) {
	next := *f.value.latest.Load()
	news := refusal != nil && !sameError(next.Err, refusal)
	if news {
		next.Err = refusal
		f.client.Logger().Error("cannot follow the configuration", "path", f.path, "error", refusal)
	}
	if news || !next.Stale {
		next.Stale = true
		f.value.publish(next)
	}
}

// apply takes in a complete, fresh set of readings.
func (f *follower[T, V]) apply(readings map[string]reading) {
	changed := !f.usable
	if f.isDir {
		for name := range f.entries {
			if r := readings[name]; r.err == nil && !r.doc.Exists() {
				delete(f.entries, name)
				changed = true
			}
		}
	}
	for name, r := range readings {
		// An empty node is a subdirectory, unless it has been a document.
		if _, known := f.entries[name]; known || !f.isDir || r.err != nil || len(r.doc.Data) > 0 {
			changed = f.take(name, r) || changed
		}
	}
	f.usable = f.isDir || f.entries[""].hasGood

	// The file comes first, so that a restart never goes back on a value in use.
	if f.unsaved = f.unsaved || changed; f.unsaved && f.codec.cacheFile != "" {
		f.save()
	}
	if next, last := f.snapshot(), f.value.latest.Load(); changed || last.Stale || !sameError(last.Err, next.Err) {
		f.value.publish(next)
	}
	f.report(nil)
	if f.usable || !f.codec.wait {
		f.start()
	}
}

// take reports whether a reading changed the entry's good value or its version.
func (f *follower[T, V]) take(name string, r reading) bool {
	e := f.entries[name]
	if r.err == nil && r.doc.Exists() && r.doc.Version == e.seen.Version && r.doc.sameText(e.seen) {
		return false
	}
	var value T
	var found bind.Reading
	err := r.err
	switch {
	case err != nil:
		r.doc = Document{}
	case r.doc.Exists():
		value, found, err = f.codec.decode(r.doc)
	case f.codec.base == nil || e.good.Exists():
		err = recipes.ErrNotFound // going back to the defaults would let a wiped service reset a fleet
	case e.hasGood:
		f.settle(name, e, r.doc, nil)
		return false
	default:
		if value, err = f.codec.initial(); err == nil {
			err = Document{}.explain(f.codec.validate(value))
		}
	}
	if err != nil {
		f.settle(name, e, r.doc, core.Named("config", f.pathOf(name), err))
		return false
	}
	f.entries[name] = entry[T]{value: value, hasGood: true, good: r.doc, seen: r.doc, unknown: f.noteUnknown(name, found.Unknown, e.unknown)}
	return true
}

// noteUnknown returns the keys, and logs those that the entry did not have before.
func (f *follower[T, V]) noteUnknown(name string, unknown []*syntax.Error, before []string) (keys []string) {
	var news []string
	for _, u := range unknown[:min(len(unknown), maxUnknown)] {
		keys = append(keys, u.Key)
		if !slices.Contains(before, u.Key) {
			news = append(news, u.Key)
		}
	}
	if len(news) > 0 {
		f.client.Logger().Warn("ignoring unknown configuration keys", "path", f.pathOf(name), "keys", news)
	}
	return keys
}

// settle notes a reading that leaves the good value as it is.
func (f *follower[T, V]) settle(name string, e entry[T], seen Document, err error) {
	if err != nil && !sameError(e.err, err) {
		f.client.Logger().Warn("configuration refused", "error", err)
	}
	if err != nil && (seen.Version != e.seen.Version || !sameError(e.err, err)) {
		f.client.ReportCount(metricsKind, f.path, "refused", 1)
	}
	e.seen, e.err = seen, err
	f.entries[name] = e
}

func (f *follower[T, V]) snapshot() link[V] {
	next := link[V]{usable: f.usable}
	values := make(map[string]T, len(f.entries))
	faults, unknown := map[string]error{}, map[string][]string{}
	for name, e := range f.entries {
		if len(e.unknown) > 0 {
			unknown[name] = e.unknown
		}
		if e.hasGood {
			values[name], next.Version = e.value, max(next.Version, e.good.Version)
		}
		if e.err != nil {
			faults[name] = e.err
		}
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		errs = append(errs, faults[name])
	}
	next.unknown, next.refused = listUnknown(unknown), len(faults)
	next.Value, next.Err = f.assemble(values), errors.Join(append(errs, f.cacheErr)...)
	return next
}

// listUnknown is given the keys of each entry that has any.
func listUnknown(byName map[string][]string) string {
	var keys []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for _, key := range byName[name][:min(len(byName[name]), maxUnknown-len(keys))] {
			if name != "" {
				key = name + "/" + key
			}
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return ""
	}
	list, _ := json.Marshal(keys)
	return string(list)
}
