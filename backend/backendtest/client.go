package backendtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/conclave-go/conclave/backend"
)

// A client is a session whose helpers fail the trial when a call fails.
type client struct {
	backend.Session
	t *trial

	mu      sync.Mutex
	states  []backend.State
	changed chan struct{}
}

func (t *trial) open() *client { return t.openWith(t.config) }

func (t *trial) service(config backend.Config) backend.Service {
	t.Helper()
	service, err := t.target.Driver(t.ctx, config)
	t.must(err)
	t.Cleanup(func() { _ = service.Close() })
	return service
}

func (t *trial) openWith(config backend.Config) *client {
	t.Helper()
	service := t.service(config)
	c := &client{t: t, changed: make(chan struct{}, 1)}
	t.must(t.retry(func() (err error) {
		c.Session, err = service.Open(t.ctx, c.record)
		return err
	}))
	t.Cleanup(func() {
		_ = c.Close()
		states := c.history()
		if i := slices.Index(states, backend.Expired); i >= 0 && i != len(states)-1 || slices.Contains(states, backend.Closed) {
			t.Errorf("the session reported %v; Expired must be last, and Closed is not its to report", states)
		}
	})
	return c
}

func (c *client) record(state backend.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.states = append(c.states, state)
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *client) history() []backend.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.states)
}

// awaitStates waits until the latest states are those given.
func (c *client) awaitStates(want ...backend.State) {
	c.t.Helper()
	for {
		got := c.history()
		if slices.Equal(got[max(len(got)-len(want), 0):], want) {
			return
		}
		await(c.t, c.changed, "the state "+want[len(want)-1].String())
	}
}

func (c *client) try(ops ...backend.Op) (results []backend.Result, err error) {
	c.t.Helper()
	c.t.must(backend.CheckCommit(ops))
	err = c.t.retry(func() error {
		results, err = c.Commit(c.t.ctx, ops)
		return err
	})
	return results, err
}

func (c *client) commit(ops ...backend.Op) []backend.Result {
	c.t.Helper()
	results, err := c.try(ops...)
	c.t.must(err)
	if len(results) != len(ops) {
		c.t.Fatalf("a commit of %d operations gave %d results", len(ops), len(results))
	}
	return results
}

// wantRefusal requires that a commit fails at ops[index].
func (c *client) wantRefusal(index int, want error, ops ...backend.Op) {
	c.t.Helper()
	_, err := c.try(ops...)
	refusal, ok := errors.AsType[*backend.Error](err)
	if !ok || !errors.Is(err, want) || refusal.Index != index || refusal.Path != ops[index].Path {
		c.t.Errorf("%s %s: got %v (%#v), want %q at index %d", ops[index].Kind, ops[index].Path, err, refusal, want, index)
	}
}

// get returns the zero Node for a missing one.
func (c *client) get(path string, watch *backend.Watch) (node backend.Node) {
	c.t.Helper()
	err := c.t.retry(func() (err error) {
		node, err = c.Get(c.t.ctx, path, watch)
		return err
	})
	if errors.Is(err, backend.ErrNotFound) && !node.Exists() {
		return node
	}
	c.t.must(err)
	if !node.Exists() {
		c.t.Fatalf("get %s: neither a node nor ErrNotFound", path)
	}
	return node
}

func (c *client) list(dir string, watch *backend.Watch) (entries []backend.Entry) {
	c.t.Helper()
	c.t.must(c.t.retry(func() (err error) {
		entries, err = c.List(c.t.ctx, dir, watch)
		return err
	}))
	return entries
}

func (c *client) sync() {
	c.t.Helper()
	c.t.must(c.t.retry(func() error { return c.Sync(c.t.ctx) }))
}

func (c *client) wantData(path, want string) {
	c.t.Helper()
	if node := c.get(path, nil); !node.Exists() || string(node.Data) != want {
		c.t.Errorf("%s holds %.40q (exists: %t), want %.40q", path, node.Data, node.Exists(), want)
	}
}

func (c *client) wantMissing(path string) {
	c.t.Helper()
	if c.get(path, nil).Exists() {
		c.t.Errorf("%s exists, and should not", path)
	}
}

func (c *client) wantNames(dir string, want ...string) {
	c.t.Helper()
	if got := names(c.list(dir, nil)); !slices.Equal(got, want) {
		c.t.Errorf("%s lists %d names, want %d:\n got %q\nwant %q", dir, len(got), len(want), got[:min(len(got), 20)], want[:min(len(want), 20)])
	}
}

// awaitMissing waits until a node has gone.
func (c *client) awaitMissing(path string) {
	c.t.Helper()
	for w := c.t.newWatcher(); c.get(path, &w.Watch).Exists(); w = c.t.newWatcher() {
		await(c.t, w.fired, path+" to go")
	}
}

func names(entries []backend.Entry) []string {
	all := make([]string, len(entries))
	for i, entry := range entries {
		all[i] = entry.Name
	}
	return all
}

func create(path, data string) backend.Op {
	return backend.Create(path, []byte(data), backend.Persistent)
}

func set(path, data string) backend.Op { return backend.Set(path, []byte(data)) }

func ephemeral(path string) backend.Op { return backend.Create(path, nil, backend.Ephemeral) }

// A watcher is a watch that fails the trial if it is notified twice.
type watcher struct {
	backend.Watch
	cancel context.CancelFunc
	fired  chan bool
	calls  atomic.Int32
}

func (t *trial) newWatcher() *watcher {
	w := &watcher{fired: make(chan bool, 1)}
	w.Context, w.cancel = context.WithCancel(t.ctx)
	w.Notify = func(deleted bool) {
		if w.calls.Add(1) == 1 {
			w.fired <- deleted
		}
	}
	t.Cleanup(func() {
		if calls := w.calls.Load(); calls > 1 {
			t.Errorf("a watch was notified %d times", calls)
		}
	})
	return w
}
