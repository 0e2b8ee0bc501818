package soak

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// A timeline is a set of spans of time. Each that is added ends later than the rest.
type timeline struct {
	mu    sync.Mutex
	spans []span
}

type span struct{ from, to time.Time }

func (l *timeline) add(from, to time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.spans) > 0 && !l.spans[len(l.spans)-1].from.Before(from) {
		l.spans = l.spans[:len(l.spans)-1] // The new span covers it.
	}
	l.spans = append(l.spans, span{from, to})
}

func (l *timeline) covers(at time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i, _ := slices.BinarySearchFunc(l.spans, at, func(s span, at time.Time) int { return s.to.Compare(at) })
	return i < len(l.spans) && !l.spans[i].from.After(at)
}

// witness records when a member reaches a quorum within the round trip that the
// promise assumes. An outage lasts as long as the service takes to recover, and
// a starved machine is one too, so it has to be measured. After any failure the
// witness starts a new session: a driver that is slow to reconnect must not
// lengthen the outage that excuses it.
func (r *run) witness(ctx context.Context, index int) {
	cfg := check.Must(backend.ParseURL(r.cluster.url(r.cluster.scheme, r.timeout, index)))(r.t)
	cfg.Dial = r.cluster.dial
	service := check.Must(backend.New(ctx, cfg))(r.t)
	defer service.Close()
	var closing sync.WaitGroup
	defer closing.Wait()
	var session backend.Session
	discard := func() {
		if old := session; old != nil {
			closing.Go(func() { _ = old.Close() })
		}
		session = nil
	}
	defer discard()

	interval, roundTrip := r.timeout/40, r.timeout/100
	answered := time.Now()
	for ctx.Err() == nil {
		began := time.Now()
		attempt, cancel := context.WithTimeout(ctx, r.witnessPatience(began.Sub(answered)))
		var err error
		late := false
		if session == nil {
			session, err = service.Open(attempt, func(backend.State) {})
		} else {
			err = session.Sync(attempt)
			late = time.Since(began) > roundTrip
		}
		if cancel(); err != nil {
			discard()
		} else {
			answered = time.Now()
		}
		if err == nil && !late {
			r.serving[index].add(time.Now().Add(-interval*5/4), time.Now())
		}
		wakeup.Sleep(ctx, time.Until(began.Add(interval)))
	}
}

// witnessPatience is how long a witness waits for a member that has been silent for so long.
//
// PostgreSQL starts a process for each connection, even one that was given up. On a starved
// machine a witness that kept giving up would take time that the clients need to get back in.
// So the witness waits once the silence has outlasted every fault.
func (r *run) witnessPatience(silence time.Duration) time.Duration {
	if r.cluster.postgres != nil && silence > 2*r.timeout {
		return patience
	}
	return r.timeout / 10
}

// outage is how much of a span the client had no way to a quorum.
func (r *run) outage(c *client, from, to time.Time) (total time.Duration) {
	step := r.timeout / 500
	for at := from; at.Before(to); at = at.Add(step) {
		if r.isOutage(c, at) {
			total += step
		}
	}
	return total
}

// isOutage reports whether the client had no way to a quorum. While members
// fail and recover at random, a client can leave one for another that fails
// next, so then it needs a way through each. One that may use a proxy which
// spreads its requests needs a way through every member of the cluster.
func (r *run) isOutage(c *client, at time.Time) bool {
	serves := func(m int) bool { return r.serving[m].covers(at) }
	fails := func(m int) bool { return !serves(m) }
	spreads := func(m int) bool { return slices.Contains(r.cluster.spreading, m) }
	switch {
	case c.cutOff.covers(at):
		return true
	case slices.ContainsFunc(c.members, spreads):
		return slices.ContainsFunc(r.cluster.everyMember(), fails)
	case r.storms.covers(at):
		return slices.ContainsFunc(c.members, fails)
	}
	return !slices.ContainsFunc(c.members, serves)
}

// search is how much of a span the client may have spent looking for a member that
// works, while there was one. A driver leaves a silent member within T/5, and gives each
// that it then tries T/12. That alone is under T/3 unless three members fail at once.
func (r *run) search(c *client, from, to time.Time) time.Duration {
	var someFailed time.Duration
	mostFailed, step := 0, r.timeout/500
	for at := from; at.Before(to); at = at.Add(step) {
		failed := slices.DeleteFunc(slices.Clone(c.members), func(m int) bool { return r.serving[m].covers(at) })
		if len(failed) > 0 && !r.isOutage(c, at) {
			someFailed += step
			mostFailed = max(mostFailed, len(failed))
		}
	}
	return min(someFailed, r.timeout/5+time.Duration(mostFailed-1)*r.timeout/12)
}

// checkLosses requires an outage of a third of the timeout behind every loss, the search
// for another member included. No proof lasts a whole timeout, so nothing earlier can be to blame.
// Call it between rounds, when every outage so far is on record.
func (r *run) checkLosses() {
	r.ledger.mu.Lock()
	unchecked := slices.Clone(r.ledger.losses[r.report.losses:])
	r.ledger.mu.Unlock()
	r.report.losses += len(unchecked)
	for _, g := range unchecked {
		from := g.told.Add(-r.timeout)
		outage := r.outage(g.client, from, g.told) + r.search(g.client, from, g.told)
		r.report.shortestOutage = min(r.report.shortestOutage, outage)
		if outage < r.timeout/3 {
			r.ledger.violate("needless loss: %s lost %s at %s after an outage of only %v: %v",
				g.client.name, g.resource.name, g.told.Format(clock), outage, context.Cause(g.Context()))
		}
	}
}
