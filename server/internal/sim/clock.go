package sim

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// tick is the heartbeat interval.
const tick = 100 * time.Millisecond

// A clock runs steps in order of their time, and those of one time in the order they were planned.
type clock struct {
	now     time.Duration
	planned int
	agenda  agenda
}

type step struct {
	at    time.Duration
	order int
	run   func()
}

type agenda []*step

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(s any)   { *a = append(*a, s.(*step)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (c *clock) after(delay time.Duration, run func()) {
	c.planned++
	heap.Push(&c.agenda, &step{c.now + delay, c.planned, run})
}

// runUntil takes steps until done reports true, for as long as limit, and returns what done last said.
func (c *clock) runUntil(limit time.Duration, done func() bool) bool {
	for deadline := c.now + limit; !done(); {
		if len(c.agenda) == 0 || c.agenda[0].at > deadline {
			c.now = deadline
			return false
		}
		s := heap.Pop(&c.agenda).(*step)
		c.now = s.at
		s.run()
	}
	return true
}

func (c *clock) runFor(d time.Duration) { c.runUntil(d, func() bool { return false }) }

// dice is the only source of chance.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit) + 1))
}

// around returns a delay that is mostly near typical, and now and then far longer.
func (d dice) around(typical time.Duration) time.Duration {
	if d.oneIn(30) {
		return d.upTo(10 * typical)
	}
	return d.upTo(2 * typical)
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }
