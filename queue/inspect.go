package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// Stats are a queue's counts. They are exact when it is at rest, and otherwise
// may miss or repeat the items that moved while they were being read.
type Stats struct {
	// Ready items wait for a consumer. Those of a crashed consumer count here.
	Ready int
	// Delayed items are not due yet, or no consumer has looked since they were.
	Delayed int
	// Claimed items are being worked on.
	Claimed int
	// Dead is the length of the dead letters.
	Dead int
	// Consumers counts the live sessions that have taken an item, or waited for one.
	Consumers int
	// Behind items wait for an earlier item of their group.
	Behind int
	// Paused is whether the queue is: see [Queue.Pause].
	Paused bool
}

// Len is the number of items that wait: ready, delayed or behind.
func (s Stats) Len() int { return s.Ready + s.Delayed + s.Behind }

// Inspect returns the counts of the queue at path, whatever its type, and writes
// nothing. It fails with [recipes.ErrNotFound] if there is no queue there.
func Inspect(ctx context.Context, client *recipes.Client, path string) (Stats, error) {
	q := New[[]byte](client, path)
	stats, err := q.Stats(ctx)
	if err == nil && stats == (Stats{}) {
		var h header
		if h, err = q.store.header(ctx, q.store.client.Nodes(), nil); err == nil && h.version == 0 {
			err = fmt.Errorf("%w: nothing was ever put in a queue there", backend.ErrNotFound)
		}
		err = q.store.failed("inspect", err)
	}
	return stats, err
}

// latest returns reads that see every commit acknowledged before the call.
func (q *Queue[T]) latest(ctx context.Context) (core.Nodes, error) {
	nodes := q.store.client.Nodes()
	if q.invalid != nil {
		return nodes, q.invalid
	}
	return nodes, nodes.Sync(ctx)
}

// Len returns [Stats.Len], at a cost that grows only with the number of groups.
func (q *Queue[T]) Len(ctx context.Context) (int, error) {
	var stats Stats
	nodes, err := q.latest(ctx)
	if err == nil {
		stats, err = q.store.measure(ctx, nodes, nil, false)
	}
	return stats.Len(), q.store.failed("measure", err)
}

// Stats returns the queue's counts, which are all zero before the first Put.
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) {
	var stats Stats
	nodes, err := q.latest(ctx)
	if err == nil {
		stats, err = q.store.measure(ctx, nodes, nil, true)
	}
	if err == nil && q.store.dead != nil {
		var dead Stats
		dead, err = q.store.dead.measure(ctx, nodes, nil, false)
		stats.Dead = dead.Len()
	}
	return stats, q.store.failed("measure", err)
}

// measure is count that also tells the metrics.
func (s *store) measure(ctx context.Context, nodes core.Nodes, watch *backend.Watch, withClaims bool) (Stats, error) {
	stats, err := s.count(ctx, nodes, watch, withClaims)
	if err == nil {
		s.client.ReportQueueDepth(ctx, s.root, stats.Len())
	}
	return stats, err
}

// count leaves out the dead letters, and counts claims only if asked. The watch
// fires before the length can fall.
func (s *store) count(ctx context.Context, nodes core.Nodes, watch *backend.Watch, withClaims bool) (Stats, error) {
	h, err := s.header(ctx, nodes, watch)
	if err != nil {
		return Stats{}, err
	}
	all, err := s.lanes(ctx, nodes, watch)
	if err != nil {
		return Stats{}, err
	}
	served := all.served
	sessions, gone, err := s.consumers(ctx, nodes, nil)
	if err != nil {
		return Stats{}, err
	}
	inbox, err := s.inbox(ctx, nodes, watch)
	if err != nil {
		return Stats{}, err
	}
	stats := Stats{Ready: len(inbox), Consumers: len(sessions), Paused: all.paused}
	if !withClaims {
		sessions = nil
	}
	lanes, sessions := append(served, all.delays...), append(sessions, gone...)
	parts := make([]Stats, len(lanes)+len(sessions))
	err = core.Each(ctx, len(parts), func(ctx context.Context, i int) (err error) {
		switch part := &parts[i]; {
		case i < len(served):
			part.Ready, err = s.fifo(lanes[i]).length(ctx, nodes, watch)
		case i < len(lanes):
			part.Delayed, err = s.fifo(lanes[i]).length(ctx, nodes, watch)
		default:
			var claimed, abandoned []string
			claimed, abandoned, err = s.taken(ctx, nodes, sessions[i-len(lanes)], watch)
			part.Claimed, part.Ready = len(claimed), len(abandoned)
		}
		return err
	})
	var backlogs []backlog
	if err == nil && h.layout2 && s.dead != nil {
		backlogs, err = s.backlogs(ctx, nodes)
	}
	if err != nil {
		return Stats{}, err
	}
	for _, b := range backlogs {
		stats.Behind += b.length()
	}
	for _, part := range parts {
		stats.Ready, stats.Delayed, stats.Claimed = stats.Ready+part.Ready, stats.Delayed+part.Delayed, stats.Claimed+part.Claimed
	}
	return stats, nil
}

// depthInterval is how soon after using a queue a client measures it for its
// metrics, and so the most often that its use does. Each group must be read, and adds to that.
const (
	depthInterval         = 2 * time.Second
	depthIntervalPerGroup = 2 * time.Millisecond
)

func (s *store) reportDepthSoon() {
	if !s.client.MeasuresQueues() || s.measuring.Swap(true) {
		return
	}
	s.survey()
	s.client.Go(func(ctx context.Context) {
		if wakeup.Sleep(ctx, depthInterval+time.Duration(s.groups.Load())*depthIntervalPerGroup) {
			nodes := s.client.Nodes()
			_ = nodes.Sync(ctx) // waits out an outage, so that reports do not pile up
			s.measuring.Store(false)
			_, _ = s.measure(ctx, nodes, nil, false) // the next use tries again
		}
	})
}

// Peek returns the item that Take would if the queue were not paused, or fails with [ErrEmpty]. It writes nothing.
func (q *Queue[T]) Peek(ctx context.Context) (Item[T], error) {
	items, err := q.PeekBatch(ctx, 1)
	if err == nil && len(items) == 0 {
		err = q.store.failed("peek", ErrEmpty)
	}
	return first(items, err)
}

// PeekBatch returns up to limit of the items that are ready, next first.
func (q *Queue[T]) PeekBatch(ctx context.Context, limit int) ([]Item[T], error) {
	if err := q.checkBatch(limit); err != nil {
		return nil, q.store.failed("peek", err)
	}
	nodes, err := q.latest(ctx)
	var found []stored
	if err == nil {
		found, err = q.store.peek(ctx, nodes, limit)
	}
	if err != nil {
		return nil, q.store.failed("peek", err)
	}
	items := make([]Item[T], len(found))
	for i, item := range found {
		items[i] = q.decode(item.record)
	}
	return items, nil
}

// peek puts abandoned and due items where a consumer would move them.
func (s *store) peek(ctx context.Context, nodes core.Nodes, limit int) ([]stored, error) {
	if _, err := s.header(ctx, nodes, nil); err != nil {
		return nil, err
	}
	present, err := s.lanes(ctx, nodes, nil)
	if err != nil {
		return nil, err
	}
	var retried, ready []stored
	for _, l := range present.served {
		if wanted := limit - len(retried) - len(ready); wanted > 0 {
			items, err := s.fifo(l).peek(ctx, nodes, wanted)
			if err != nil {
				return nil, err
			} else if l.kind == retryLane {
				retried = append(retried, items...)
			} else {
				ready = append(ready, items...)
			}
		}
	}
	abandoned, err := s.peekAbandoned(ctx, nodes, limit)
	if err != nil {
		return nil, err
	}
	arrived, err := s.peekInbox(ctx, nodes, limit)
	if err != nil {
		return nil, err
	}
	ready = append(ready, arrived...)
	for _, l := range present.delays {
		items, err := s.fifo(l).peek(ctx, nodes, limit)
		if err != nil {
			return nil, err
		}
		now := time.Now().UnixMilli()
		ready = append(ready, slices.DeleteFunc(items, func(item stored) bool { return item.Due > now })...)
	}
	all := slices.Concat(placedFirst(append(retried, abandoned...)), ready)
	if s.dead != nil { // dead letters are served in the order in which they came
		slices.SortStableFunc(all, func(a, b stored) int { return cmp.Compare(b.Priority, a.Priority) })
	}
	return all[:min(len(all), limit)], nil
}

func (s *store) peekAbandoned(ctx context.Context, nodes core.Nodes, limit int) ([]stored, error) {
	paths, err := s.abandonedPaths(ctx, nodes)
	if err != nil {
		return nil, err
	}
	items, err := readItems(ctx, nodes, paths[:min(len(paths), max(limit, maxReads))])
	return slices.DeleteFunc(items, func(item stored) bool { return item.Final || item.Done }), err
}
