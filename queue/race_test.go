package queue_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/scripted"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/test/helpers/queuetest"
)

// A duel is two ends of a queue on the scripted backend, where a test decides
// what happens between any two requests.
type duel struct {
	t        *testing.T
	service  *scripted.Service
	client   *scripted.Client // of q
	q, rival *queue.Queue[int]

	puts  int   // values count up from zero
	acked []int // in order, by either
}

func inDuel(t *testing.T, test func(t *testing.T, d *duel)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		service := scripted.New(t)
		client := service.Connect()
		d := &duel{t: t, service: service, client: client, q: queue.OnEngine(client.Client, path), rival: queue.OnEngine(service.Connect().Client, path)}
		// A first bucket is sealed at random, which would add requests that no script expects.
		d.q.SealAfter(0, queue.BucketSize)
		d.rival.SealAfter(0, queue.BucketSize)
		test(t, d)
	})
}

// atRequest gives the nth request of these kinds that concerns the queue to script.
func (d *duel) atRequest(n int, script scripted.Script, kinds ...scripted.Kind) (reached func() bool) {
	var count atomic.Int64
	for _, kind := range kinds {
		d.client.On(kind, func(r scripted.Request) error {
			if strings.HasPrefix(r.Path, path+"/") && count.Add(1) == int64(n+1) {
				return script(r)
			}
			return r.Answer()
		})
	}
	return func() bool { return count.Load() > int64(n) }
}

// urgent is a priority whose lane is removed when it is empty, given one behind it.
const urgent = 1

func (d *duel) put(q *queue.Queue[int]) {
	d.puts++
	check.OK(d.t, q.Put(d.t.Context(), d.puts-1, queue.WithPriority(urgent)))
}

func (d *duel) sealAndPut(q *queue.Queue[int]) {
	q.SealNext(urgent)
	d.put(q)
}

func (d *duel) ackOne(q *queue.Queue[int]) (found bool) {
	c, err := q.TryTake(d.t.Context())
	if errors.Is(err, queue.ErrEmpty) {
		return false
	}
	check.OK(d.t, err)
	d.acked = append(d.acked, c.Value)
	check.OK(d.t, c.Ack(d.t.Context()))
	return true
}

func (d *duel) drain(q *queue.Queue[int]) {
	for d.ackOne(q) {
	}
}

// checkBuckets requires that the buckets are those that the lanes name.
func (d *duel) checkBuckets() {
	var named []string
	for _, lane := range d.service.Paths(path + "/lanes") {
		var e struct {
			ID         string
			Head, Tail int
		}
		check.OK(d.t, json.Unmarshal(d.service.Node(lane).Data, &e))
		for n := e.Head; n <= e.Tail; n++ {
			named = append(named, fmt.Sprintf("%s-%s-%d", strings.Replace(lane, "/lanes/", "/items/", 1), e.ID, n))
		}
	}
	check.Equal(d.t, d.service.Paths(path+"/items"), named)
}

// Lanes and buckets come and go under those who use them. Whatever a rival does
// between two requests of a call, each item comes out once and in its turn.
func TestRivalBetweenAnyTwoRequests(t *testing.T) {
	type step func(*duel)
	states := map[string]step{
		"one bucket":           func(*duel) {},
		"two buckets":          func(d *duel) { d.sealAndPut(d.q); d.ackOne(d.rival) },
		"first bucket removed": func(d *duel) { d.sealAndPut(d.q); d.ackOne(d.rival); d.put(d.q); d.ackOne(d.rival) },
		"bucket deleted by hand": func(d *duel) {
			d.service.Commit(backend.Delete(d.service.Paths(path + "/items")[1]))
		},
	}
	calls := map[string]step{
		"put":          func(d *duel) { d.put(d.q) },
		"seal and put": func(d *duel) { d.sealAndPut(d.q) },
		"drain":        func(d *duel) { d.drain(d.q) },
	}
	rivals := map[string]step{
		"put":          func(d *duel) { d.put(d.rival) },
		"seal and put": func(d *duel) { d.sealAndPut(d.rival) },
		"drain":        func(d *duel) { d.drain(d.rival) },
		"a new lane":   func(d *duel) { d.drain(d.rival); d.put(d.rival) },
		"a new, long lane": func(d *duel) {
			d.drain(d.rival)
			d.put(d.rival)
			d.sealAndPut(d.rival)
			d.sealAndPut(d.rival)
		},
	}
	for stateName, state := range states {
		for callName, call := range calls {
			for rivalName, rival := range rivals {
				t.Run(stateName+"/"+callName+"/"+rivalName, func(t *testing.T) {
					for n := 0; raceAt(t, n, state, call, rival); n++ {
					}
				})
			}
		}
	}
}

// checkOrder requires each item once, and in order but for one that was put during a rival's.
func (d *duel) checkOrder(request, concurrent int) {
	d.t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(d.acked)), queuetest.UpTo(d.puts)) ||
		!slices.IsSorted(slices.DeleteFunc(slices.Clone(d.acked), func(v int) bool { return v == concurrent })) {
		d.t.Fatalf("with the rival before request %d, %d items came out as %v", request, d.puts, d.acked)
	}
}

// raceAt reports whether the call made that many requests.
func raceAt(t *testing.T, n int, state, call, rival func(*duel)) (raced bool) {
	inDuel(t, func(t *testing.T, d *duel) {
		queuetest.Put(t, d.rival, -1)
		queuetest.Drain(t, d.rival, -1)
		d.put(d.q)
		d.put(d.q) // and now it knows the lane
		d.ackOne(d.rival)
		d.ackOne(d.rival)
		state(d)

		var own int
		reached := d.atRequest(n, func(r scripted.Request) error {
			own = d.puts - 1 // if the call is a put, which is then concurrent with the rival's
			rival(d)
			return r.Answer()
		}, scripted.Get, scripted.List, scripted.Commit)
		call(d)
		raced = reached()
		d.atRequest(-1, nil, scripted.Get, scripted.List, scripted.Commit)

		d.drain(queue.OnEngine(d.service.Connect().Client, path))
		d.checkOrder(n, own)
		d.checkBuckets()
	})
	return raced && !t.Failed()
}

func TestProducerWithOldNewsOfTheLanePutsAtTheBack(t *testing.T) {
	for name, meanwhile := range map[string]func(*duel){
		"it has grown": func(d *duel) { d.sealAndPut(queue.OnEngine(d.service.Connect().Client, path)) },
		"it is another with the same version": func(d *duel) {
			d.drain(d.rival)
			d.put(d.rival)
			d.sealAndPut(d.rival)
			d.sealAndPut(d.rival)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inDuel(t, func(t *testing.T, d *duel) {
				queuetest.Put(t, d.rival, -1)
				queuetest.Drain(t, d.rival, -1)
				d.put(d.rival)
				d.sealAndPut(d.rival)
				d.ackOne(d.rival)
				d.ackOne(d.rival) // which has removed the first bucket
				d.put(d.q)
				meanwhile(d)
				d.put(d.q)
				d.drain(d.rival)
				check.Equal(t, d.acked, queuetest.UpTo(d.puts))
			})
		})
	}
}

func TestPlaceIsInTheFirstOfSeveralBuckets(t *testing.T) {
	inDuel(t, func(t *testing.T, d *duel) {
		queuetest.Put(t, d.q, 0, 1, 2)
		for _, c := range queuetest.TakeAll(t, d.q, 0, 1, 2) {
			if c.Value == 2 {
				d.q.SealNext(0)
			}
			check.OK(t, c.Release(t.Context()))
		}
		check.OK(t, queuetest.Take(t, d.q, 0).Release(t.Context()))
		queuetest.Drain(t, d.rival, 0, 1, 2)
	})
}

func TestItemWhosePlaceIsTakenGoesBehindIt(t *testing.T) {
	inDuel(t, func(t *testing.T, d *duel) {
		queuetest.Put(t, d.q, 0)
		for range 2 {
			check.OK(t, queuetest.Take(t, d.q, 0).Release(t.Context()))
		}
		buckets := d.service.Paths(path + "/items")
		place := d.service.Paths(buckets[len(buckets)-1])[0]
		c := queuetest.Take(t, d.q, 0)
		d.service.Commit(backend.Create(place, []byte("7"), backend.Persistent))
		check.OK(t, c.Release(t.Context()))
		queuetest.Drain(t, d.rival, 7, 0)
	})
}
