// Package presence keeps an ephemeral node in place for as long as its process
// runs: the node that restores itself.
//
// The node is put back, with its latest data, when its session expires, when
// someone deletes or overwrites it, and when the service comes back empty. It
// goes when it is removed, when the client closes, or a session timeout after
// the process dies. A node that another session owns is waited for, not taken
// over. On ZooKeeper one exception cannot be closed: a node made in the very
// round trip in which this one's old session expires may be deleted.
//
// It is not a lock. While the process is cut off, the node may be gone and
// someone else may create it, and nothing tells the process first. Each
// restoration leaves a short gap, and makes a new node with a later Created.
package presence

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

var errRemoved = core.Closed("it was removed by its owner")

// A Node is an ephemeral node that is being kept. It is safe for concurrent use.
type Node struct {
	client *core.Client
	path   string

	task    *core.Task    // the keeper, whose context ends when the node is no longer wanted
	turn    chan struct{} // held while a function of Update's runs
	edited  chan struct{}
	goneErr error

	mu      sync.Mutex
	data    []byte
	edition int // counts the changes
	status  status
	changed chan struct{}
}

// A status is how an edition of the data stands.
type status struct {
	edition  int
	storedIn *core.Session // nil unless the node is in place
	obstacle error         // why it is not
	refused  bool          // waiting is not likely to help
}

// Keep creates the node and returns once it is in place. The context bounds
// only that wait. After an error there is no node; or if the service is out of
// reach, it goes before this client keeps another at that path.
//
// If another session owns the path, Keep waits for the node to go, as that of
// a crashed predecessor will. It fails with [recipes.ErrExists] after three
// session timeouts, or at once if the node is persistent.
func Keep(ctx context.Context, client *recipes.Client, path string, data []byte) (*Node, error) {
	n := &Node{
		client: core.Of(client), path: path, data: bytes.Clone(data),
		turn: make(chan struct{}, 1), edited: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	if err := n.check(data); err != nil {
		return nil, err
	} else if err := ctx.Err(); err != nil {
		return nil, core.Named("keep", path, err)
	}
	// A keeper that is still withdrawing could take the new node for its own.
	if err := n.client.AwaitCleanUps(core.Patient(ctx), path); err != nil {
		return nil, core.Named("keep", path, err)
	}
	n.task = n.client.NewTask()
	n.task.Go((&keeper{Node: n}).run) // if the client is closed, Wait says so
	defer n.client.LogLongWait("presence", path, n.awaited)()
	if err := n.Wait(ctx); err != nil {
		n.task.Cancel(errRemoved)
		n.stayForRemoval()
		return nil, err
	}
	return n, nil
}

// awaited says what keeps the node from being in place.
func (n *Node) awaited() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if errors.Is(n.status.obstacle, errRival) {
		return "another session's node to go: that of a process which has died, or of one with the same name"
	}
	return "the service"
}

func (n *Node) check(data []byte) error {
	return backend.CheckCommit([]backend.Op{backend.Create(n.path, data, backend.Ephemeral)})
}

// Path is where the node is.
func (n *Node) Path() string { return n.path }

// Set replaces the node's data and waits until that, or later data, is stored.
// If it fails while waiting, the data is still stored as soon as it can be.
func (n *Node) Set(ctx context.Context, data []byte) error {
	if err := n.check(data); err != nil {
		return err
	}
	n.mu.Lock()
	edition := n.edit(data)
	n.mu.Unlock()
	return n.await(ctx, edition)
}

// Update is [Node.Set] with what change makes of the latest data. Changes run
// one at a time, and must not use the Node. If change fails, or ctx ends while
// another is running, the data stays.
func (n *Node) Update(ctx context.Context, change func(data []byte) ([]byte, error)) error {
	edition, err := n.runChange(ctx, change)
	if err != nil {
		return err
	}
	return n.await(ctx, edition)
}

// runChange does not hold n.mu meanwhile, so the node is kept however long it takes.
func (n *Node) runChange(ctx context.Context, change func([]byte) ([]byte, error)) (edition int, _ error) {
	if err := n.takeTurn(ctx); err != nil {
		return 0, core.Named("keep", n.path, err)
	}
	defer func() { <-n.turn }()
	data, edition := n.wanted()
	data, err := change(bytes.Clone(data))
	if err != nil {
		return 0, err
	} else if err := n.check(data); err != nil {
		return 0, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.edition != edition { // a Set came in between, and counts as the later of the two
		return n.edition, nil
	}
	return n.edit(data), nil
}

// takeTurn succeeds if there is no need to wait, even when ctx has ended.
func (n *Node) takeTurn(ctx context.Context) error {
	select {
	case n.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case n.turn <- struct{}{}:
		return nil
	case <-n.task.Context().Done():
		return context.Cause(n.task.Context())
	case <-ctx.Done():
		return fmt.Errorf("another change is running, so this one was not made: %w", ctx.Err())
	}
}

// edit needs n.mu.
func (n *Node) edit(data []byte) (edition int) {
	n.data = bytes.Clone(data)
	n.edition++
	wakeup.Send(n.edited)
	return n.edition
}

// Data returns the latest data, whether or not it is stored yet.
func (n *Node) Data() []byte {
	data, _ := n.wanted()
	return bytes.Clone(data)
}

func (n *Node) wanted() (data []byte, edition int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.data, n.edition
}

// Wait waits until, as far as the client knows, the node is in place with its
// latest data. It fails if the service refuses that, though the Node goes on
// trying.
func (n *Node) Wait(ctx context.Context) error {
	_, edition := n.wanted()
	return n.await(ctx, edition)
}

func (n *Node) await(ctx context.Context, edition int) error {
	for n.task.Context().Err() == nil {
		n.mu.Lock()
		now, changed := n.status, n.changed
		n.mu.Unlock()
		switch {
		case now.edition < edition:
		case now.storedIn != nil && now.storedIn.Context().Err() == nil:
			return nil
		case now.refused:
			return core.Named("keep", n.path, now.obstacle)
		}
		select {
		case <-changed:
		case <-n.task.Context().Done():
		case <-ctx.Done():
			return core.Named("keep", n.path, errors.Join(ctx.Err(), now.obstacle))
		}
	}
	return core.Named("keep", n.path, context.Cause(n.task.Context()))
}

func (n *Node) report(now status) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.status = now
	close(n.changed)
	n.changed = make(chan struct{})
}

// Remove stops keeping the node, and waits until it is deleted or its session
// is over. If ctx ends while the service is out of reach, the removal goes on in
// the background. It may be called more than once. Later changes fail with
// [recipes.ErrClosed].
func (n *Node) Remove(ctx context.Context) error {
	n.task.Cancel(errRemoved)
	select {
	case <-n.task.Done():
	case <-ctx.Done():
		n.stayForRemoval()
	}
	select {
	case <-n.task.Done():
		return core.Named("remove", n.path, n.goneErr)
	default:
		return core.Named("remove", n.path, ctx.Err())
	}
}

// stayForRemoval makes the keeper's last work a clean-up of the client's.
func (n *Node) stayForRemoval() {
	n.client.CleanUp(n.path, func(context.Context) { <-n.task.Done() })
}
