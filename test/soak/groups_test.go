package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes"
)

const (
	groupedPath = workDir + "/grouped"
	// Each Put and each Ack appends the item's key to a log in the same commit. So the
	// logs show the order in which the service applied them.
	putLog = workDir + "/grouped-put"
	ackLog = workDir + "/grouped-done"

	groups = 4
)

// keys is the record of the unique keys that producers have tried.
type keys struct {
	mu    sync.Mutex
	tried map[string]bool
}

func (k *keys) note(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.tried[key] = true
}

func logged(log, key string) recipes.Op {
	return recipes.Create(log+"/"+key+"-", nil, recipes.PersistentSequential)
}

func openGrouped(c *client) *queue.Queue[string] {
	return queue.New[string](c.Client, groupedPath, queue.WithMaxAttempts(0))
}

// startGroups has every client put the same items, each with a unique key and in one of
// a few groups, and consume them. The ledger takes each group for a lock.
func (r *run) startGroups() (audit func()) {
	record := &keys{tried: make(map[string]bool)}
	resources := make(map[string]*resource)
	for g := range groups {
		resources[fmt.Sprint(g)] = &resource{name: fmt.Sprint("group ", g), permits: 1}
	}
	for i, c := range r.clients {
		q, count := openGrouped(c), 0
		r.work(func() {
			count++
			group := fmt.Sprint(count % groups)
			key := fmt.Sprintf("%s.%d", group, count)
			// A put outlives the run, so that its outcome is always known.
			err := q.Put(r.t.Context(), key, queue.WithGroup(group), queue.WithUniqueKey(key, queue.MaxWindow),
				queue.WithPriority(count%3), queue.WithDelay(time.Duration(count%5)*r.timeout/100), queue.WithOps(logged(putLog, key)))
			if errors.Is(err, queue.ErrDuplicate) || !r.failed(c, err) {
				record.note(key)
			}
			wakeup.Sleep(r.working, r.timeout/8)
		})
		r.work(func() { r.consumeGroups(c, q, resources, i%3 == 0) })
	}
	return func() { r.auditGroups(record.tried) }
}

func (r *run) consumeGroups(c *client, q *queue.Queue[string], resources map[string]*resource, steady bool) {
	claim, err := q.Take(r.working)
	if r.failed(c, err) {
		return
	}
	r.hold(&grant{holder: claim, client: c, resource: resources[claim.Group]}, steady, func() {})
	switch rand.N(8) {
	case 0:
		err = claim.Nack(r.t.Context(), nil)
	case 1:
		err = claim.Postpone(r.t.Context(), r.timeout/50)
	default:
		err = acknowledgeGrouped(r.t.Context(), claim)
	}
	if !errors.Is(err, recipes.ErrHoldLost) {
		r.failed(c, err)
	}
}

func acknowledgeGrouped(ctx context.Context, claim *queue.Claim[string]) error {
	return claim.Ack(ctx, logged(ackLog, claim.Value))
}

// auditGroups drains the queue. It requires that each key was put once, and that each
// group's items were done once, in the order in which they were put.
func (r *run) auditGroups(tried map[string]bool) {
	r.drain(openGrouped(r.clients[0]), acknowledgeGrouped)
	put, done := r.readLog(putLog), r.readLog(ackLog)
	added := make(map[string]int)
	for group, keys := range put {
		for _, key := range keys {
			added[key]++
			if added[key] == 2 {
				r.ledger.violate("key repeated: %s was added twice", key)
			}
		}
		if got, want := strings.Join(done[group], " "), strings.Join(keys, " "); got != want {
			r.ledger.violate("group out of order: %s was put as %s and done as %s", group, want, got)
		}
	}
	for key := range tried {
		if added[key] == 0 {
			r.ledger.violate("key lost: %s was refused as a duplicate, or accepted, and never added", key)
		}
	}
	r.report.items += len(added)
}

// readLog returns the keys in a log, by group.
func (r *run) readLog(log string) map[string][]string {
	byGroup := make(map[string][]string)
	for _, name := range check.Must(r.clients[0].Children(r.t.Context(), log))(r.t) {
		key, _, _ := strings.Cut(name, "-")
		group, _, _ := strings.Cut(key, ".")
		byGroup[group] = append(byGroup[group], key)
	}
	return byGroup
}
