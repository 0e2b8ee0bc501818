// Package follow keeps a local copy of a subtree current. Every recipe that
// follows nodes stands on it, and none knows which of three ways it takes:
//
//   - A [backend.TreeReader] sends the subtree, then each change with its data.
//   - A [backend.TreeWatcher] names each path that changes, and that path is read.
//   - Otherwise each node and each directory has a one-shot watch.
//
// The first two cost the same for a change whatever the subtree's size. The third
// lists a directory again whenever a child comes or goes.
package follow

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
)

const (
	// DefaultMaxNodes is the limit on a subtree that states none.
	DefaultMaxNodes = 1_000_000
	// RefusalPause is how soon a refused read is tried again: no watch tells when
	// access is granted.
	RefusalPause = 5 * time.Second
)

// A Subtree says what to follow.
type Subtree struct {
	// Root must pass [backend.CheckPath]. It need not exist.
	Root string
	// Depth is how many levels below Root to follow. Zero is Root's node alone.
	Depth int
	// WithoutRoot leaves out Root's own node, and so needs no right to it on etcd.
	WithoutRoot bool
	// Skip, if set, leaves out the names for which it is true, and all below them.
	// It is called from any goroutine.
	Skip func(name string) bool
	// EmptyNodes keeps the nodes that are [core.LikeDirectory].
	EmptyNodes bool

	// MaxNodes limits the nodes and directories, Root included. Zero means
	// [DefaultMaxNodes]. TooLarge, if set, is the error for a subtree with more.
	MaxNodes int
	TooLarge error

	// Quiet is for a caller that reports refusals itself. Otherwise they are logged.
	Quiet bool
}

// Directory is the subtree of the nodes directly in dir.
func Directory(dir string) Subtree { return Subtree{Root: dir, Depth: 1, WithoutRoot: true} }

// An Update is the copy after a change to its nodes, its refusals or its staleness.
type Update struct {
	// Nodes is the copy now, and Before that of the last update. Changed has the
	// paths at which they differ, sorted. In the first update that is all of them.
	Nodes, Before Nodes
	Changed       []string
	// Unreadable has why each path that is left out may not be read. Do not modify it.
	Unreadable map[string]error
	// Stale means that the nodes are only the last ones known, because the service
	// is out of reach or, if Refusal is set, the subtree as a whole cannot be read.
	Stale   bool
	Refusal error
}

// A Follower follows a subtree through outages, new sessions and wiped servers.
// It works only during calls of Next, and between them merges what it hears, so a
// slow caller skips to the latest state. It is for one goroutine.
type Follower struct {
	client *core.Client
	tree   Subtree

	mirror  *mirror   // nil until there is a session, and after it fails
	notTill time.Time // when the pause after a refusal ends
	last    Update
	// lastIn is the session in which last was read.
	lastIn *core.Session
	// noisyIn is a session in which a tree watch brought too much that was not wanted.
	noisyIn *core.Session
}

// New returns a follower, which must be closed. Nothing is read until Next.
func New(client *core.Client, tree Subtree) *Follower {
	if tree.MaxNodes == 0 {
		tree.MaxNodes = DefaultMaxNodes
	}
	if tree.Root == "/" { // which is only a directory
		tree.WithoutRoot = true
	}
	return &Follower{client: client, tree: tree}
}

// Updates yields the updates of a new follower, and ends by yielding an error of
// [Follower.Next].
func Updates(ctx context.Context, client *core.Client, tree Subtree) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		f := New(client, tree)
		defer f.Close()
		for {
			update, err := f.Next(ctx)
			if !yield(update, err) || err != nil {
				return
			}
		}
	}
}

// Close frees the watches.
func (f *Follower) Close() { f.Reread() }

// Reread has the next update come from reading everything again.
func (f *Follower) Reread() {
	if f.mirror != nil {
		f.mirror.stop()
		f.mirror = nil
	}
}

// Next returns the first complete copy, and after that waits for one that
// differs. It fails if ctx ends or the client closes. Until the first copy it
// also fails if the subtree is refused; later that is a stale update. After any
// failure it may be called again, and carries on from where it was.
func (f *Follower) Next(ctx context.Context) (Update, error) {
	ctx = core.Patient(ctx)
	for {
		state, stateChanged := f.client.State()
		switch {
		case state == backend.Closed:
			return Update{}, core.ErrClosed
		case ctx.Err() != nil:
			return Update{}, f.client.Interrupted(ctx, ctx.Err())
		case f.isFresh() && (state != backend.Connected || f.lastIn.Context().Err() != nil):
			return f.turnStale(nil), nil
		}

		round, endRound := until(ctx, stateChanged)
		update, err := f.await(round)
		cutShort := round.Err() != nil
		endRound()

		switch {
		case err == nil:
			return update, nil
		case errors.Is(err, core.ErrClosed): // which may also tell of the round's context
			return Update{}, core.ErrClosed
		case cutShort:
			if now, _ := f.client.State(); now != state {
				f.notTill = time.Time{} // what was refused may not be any more
			}
		case errors.Is(err, errNoisy):
			f.noisyIn = f.mirror.session
			f.Reread()
		case errors.Is(err, errGap), errors.Is(err, backend.ErrSessionExpired):
			f.Reread()
		default:
			return f.refused(err)
		}
	}
}

func (f *Follower) isFresh() bool { return f.last.Nodes.Loaded() && !f.last.Stale }

// until returns a context that also ends when done is closed. Reads wait out an
// outage, so this is what lets Next report one meanwhile.
func until(ctx context.Context, done <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-done:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		cancel()
		<-watched
	}
}

// await returns the next update that is not stale. Its context ends when the
// connection's state changes.
func (f *Follower) await(ctx context.Context) (Update, error) {
	if err := f.ensureMirror(ctx); err != nil {
		return Update{}, err
	}
	for {
		if state, _ := f.client.State(); state != backend.Connected {
			<-ctx.Done()
			return Update{}, ctx.Err()
		}
		if err := f.mirror.catchUp(ctx); err != nil {
			return Update{}, err
		}
		update, differs := f.publish()
		if differs {
			return update, nil
		}
		if err := f.mirror.awaitNews(ctx); err != nil {
			return Update{}, err
		}
	}
}

func (f *Follower) ensureMirror(ctx context.Context) error {
	if f.mirror != nil {
		return nil
	}
	if !wakeup.Sleep(ctx, time.Until(f.notTill)) {
		return ctx.Err()
	}
	session, err := f.client.Session(ctx)
	if err == nil {
		f.mirror = newMirror(session, f.tree, session == f.noisyIn)
	}
	return err
}

// publish makes an update of the mirror, and reports whether it is news.
func (f *Follower) publish() (Update, bool) {
	m := f.mirror
	update := Update{Before: f.last.Nodes, Nodes: f.last.Nodes, Unreadable: f.last.Unreadable}
	update.Changed = m.takeChanges(f.last.Nodes)
	if len(update.Changed) > 0 || !update.Nodes.Loaded() {
		update.Nodes = Nodes{m.nodes.Copy()}
	}
	refusalsDiffer := false
	if m.takeRefusalsChanged() {
		update.Unreadable = m.refusals()
		refusalsDiffer = !maps.EqualFunc(update.Unreadable, f.last.Unreadable, sameError)
		f.logRefusals(update.Unreadable)
	}
	differs := !f.isFresh() || len(update.Changed) > 0 || refusalsDiffer
	f.last, f.lastIn = Update{Nodes: update.Nodes, Unreadable: update.Unreadable}, m.session
	return update, differs
}

func sameError(a, b error) bool { return a.Error() == b.Error() }

func (f *Follower) logRefusals(now map[string]error) {
	if f.tree.Quiet {
		return
	}
	for _, path := range slices.Sorted(maps.Keys(now)) {
		if f.last.Unreadable[path] == nil {
			f.client.Logger().Warn("a node is left out of a cache", "error", now[path])
		}
	}
}

func (f *Follower) refused(err error) (Update, error) {
	f.Reread()
	f.notTill = time.Now().Add(RefusalPause)
	if !f.tree.Quiet {
		f.client.Logger().Warn("cannot read a cached subtree", "path", f.tree.Root, "error", err)
	}
	if !f.last.Nodes.Loaded() {
		return Update{}, err
	}
	return f.turnStale(err), nil
}

func (f *Follower) turnStale(refusal error) Update {
	f.last.Stale = true
	return Update{Nodes: f.last.Nodes, Before: f.last.Nodes, Unreadable: f.last.Unreadable, Stale: true, Refusal: refusal}
}
