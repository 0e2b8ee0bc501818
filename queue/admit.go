package queue

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
)

const (
	// admissionOps is how many more steps a commit has for items with a key or a group.
	admissionOps = 4
	// maxJoinPause bounds the wait of a producer that keeps losing its group to others.
	maxJoinPause = 100 * time.Millisecond
)

// admit adds new items in one commit with ops, which keep their indexes in a
// refusal. The items have the same group, priority and due time, and if one has a
// key it is the only one.
func (s *store) admit(ctx context.Context, ops []backend.Op, items []record) error {
	nodes, item := s.client.Nodes(), items[0]
	if !item.HoldsKey && item.Group == "" {
		return s.enqueue(ctx, ops, items)
	}
	if item.Group != "" {
		unlock, err := s.joining.lock(ctx, item.Group)
		if err != nil {
			return s.client.Interrupted(ctx, err)
		}
		defer unlock()
	}
	for pause := time.Duration(0); ; {
		all, toLane := append(slices.Clip(ops), backend.Check(s.path(upgradedName))), items
		if item.HoldsKey {
			all = append(all, backend.Create(s.keyNode(item.Key), []byte(item.ID), backend.Persistent))
		}
		began, g := time.Now(), group{}
		if item.Group != "" {
			var err error
			if g, err = s.loadGroup(ctx, nodes, item.Group); err != nil {
				return err
			}
			var joining []backend.Op
			joining, toLane = s.join(g, items)
			all = append(all, joining...)
		}
		err := s.enqueue(ctx, all, toLane)
		refused := core.RefusedOp(err)
		if refused < len(ops) || refused >= len(all) || !core.LostRace(err) {
			return err
		}
		switch op := all[refused]; {
		case refused == len(ops):
			err = s.upgrade(ctx, nodes)
		case item.HoldsKey && op.Path == s.keyNode(item.Key):
			err = s.freeKeyIfOver(ctx, nodes, item.Key)
		case op.Kind == backend.OpCheck:
			err = s.restoreRun(ctx, nodes, g)
		case op.Path == s.groupNode(item.Group):
			err = nil
			wakeup.Sleep(ctx, rand.N(pause+1)) // if ctx ends, the next call says so
			pause = min(2*(pause+time.Since(began)), maxJoinPause)
		}
		if err != nil {
			return err
		}
	}
}

// enqueue commits ops, and with them adds any items to the lane that they are due in.
func (s *store) enqueue(ctx context.Context, ops []backend.Op, items []record) error {
	nodes := s.client.Nodes()
	if len(items) == 0 {
		_, err := nodes.CommitOnce(ctx, ops...)
		return err
	}
	var to *fifo
	routed := make([]record, len(items))
	for i, item := range items {
		m := s.route(item, time.UnixMilli(item.Put)) // a moment later, a round delay would be round no more
		to, routed[i] = m.to, m.item
	}
	return to.add(ctx, nodes, nodes.CommitOnce, ops, routed)
}

// admissible returns how many of the items, at least one, admit can take at once
// if each also has so many steps of its own.
func (s *store) admissible(items []record, opsEach int) int {
	first := items[0]
	if alike := slices.IndexFunc(items[:min(len(items), maxItemOps)], func(item record) bool {
		return item.Group != first.Group || item.Priority != first.Priority
	}); alike > 0 {
		items = items[:alike]
	}
	return s.fitting(len(items), func(i int) (ops, bytes int) {
		if i == 0 && first.Group != "" {
			ops = admissionOps
		}
		return ops + 1 + opsEach, items[i].size()
	})
}

// namedLocks lets a Queue's puts to one group take turns, rather than race.
type namedLocks struct {
	mu    sync.Mutex
	locks map[string]*namedLock
}

type namedLock struct {
	turn  turn
	users int
}

func (n *namedLocks) lock(ctx context.Context, name string) (unlock func(), _ error) {
	l := n.use(name, 1)
	if err := l.turn.enter(ctx); err != nil {
		n.use(name, -1)
		return nil, err
	}
	return func() {
		l.turn.exit()
		n.use(name, -1)
	}, nil
}

func (n *namedLocks) use(name string, users int) *namedLock {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.locks == nil {
		n.locks = make(map[string]*namedLock)
	}
	l := n.locks[name]
	if l == nil {
		l = &namedLock{turn: newTurn()}
		n.locks[name] = l
	}
	l.users += users
	if l.users == 0 {
		delete(n.locks, name)
	}
	return l
}
