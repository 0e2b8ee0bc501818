package core

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

const (
	// These are the pauses between two rounds, of gauges in memory and of those that take requests.
	glanceInterval = 5 * time.Second
	surveyInterval = 10 * time.Second
	// restPerRound stretches the pause after a slow round, so that a client reads for a
	// tenth of the time at most, however much it has to measure.
	restPerRound = 9
	// surveyPatience bounds one reading.
	surveyPatience = 30 * time.Second
	// maxSubjects bounds what one sampler measures.
	maxSubjects = 1000
)

// Gauges say how something stands, by name.
type Gauges = map[string]float64

// Measure reports what read returns to the metrics every few seconds, until stop is called
// or the client closes. Read must answer from memory, and is called in an outage too. Of
// several readers with one kind and path, the greatest value of each gauge is reported, so
// let more mean worse. Without a hook that hears gauges, Measure does nothing.
func (c *Client) Measure(kind, path string, read func() Gauges) (stop func()) {
	if !c.HearsGauges() {
		return func() {}
	}
	return c.metrics.glances.add(c, subject{kind, path}, func(context.Context) (Gauges, error) { return read(), nil })
}

// Survey is [Client.Measure] for gauges that take requests to learn. While they cannot be
// read they are withdrawn, since an old value would pass for good news.
func (c *Client) Survey(kind, path string, read func(context.Context) (Gauges, error)) (stop func()) {
	if !c.HearsGauges() {
		return func() {}
	}
	return c.metrics.surveys.add(c, subject{kind, path}, c.whileConnected(read))
}

// SurveyQueue is [Client.Survey] for a queue, which is never closed. It is surveyed by one
// reader from its first use on, unless [maxSubjects] others have been used since its last.
func (c *Client) SurveyQueue(kind, path string, read func(context.Context) (Gauges, error)) {
	c.metrics.surveys.keep(c, subject{kind, path}, c.whileConnected(read))
}

func (c *Client) whileConnected(read reader) reader {
	return func(ctx context.Context) (Gauges, error) {
		if c.standing.Load().state != backend.Connected {
			return nil, backend.ErrUnavailable
		}
		ctx, cancel := context.WithTimeout(Unmarked(ctx), surveyPatience)
		defer cancel()
		return read(ctx)
	}
}

// measureHolds starts the gauges of one kind of hold, which have no path.
func (c *Client) measureHolds(kind string) {
	if !c.HearsGauges() {
		return
	}
	c.metrics.glances.keep(c, subject{kind: kind}, func(context.Context) (Gauges, error) {
		var held, waited time.Duration
		if s, err := c.current(); err == nil {
			held, waited = s.lease.ages(kind)
		}
		return Gauges{"oldest_hold_seconds": held.Seconds(), "longest_wait_seconds": waited.Seconds()}, nil
	})
}

// ages counts a hold that has ended until it is released, since its node still keeps others out.
func (l *lease) ages(kind string) (oldestHold, longestWait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for h := range l.holds {
		if h.kind != kind {
			continue
		}
		h.mu.Lock()
		if h.grantedAt.IsZero() {
			longestWait = max(longestWait, time.Since(h.began))
		} else {
			oldestHold = max(oldestHold, time.Since(h.grantedAt))
		}
		h.mu.Unlock()
	}
	return oldestHold, longestWait
}

type subject struct{ kind, path string }

type reader func(context.Context) (Gauges, error)

// A sampler reads gauges in rounds, on one goroutine that runs while there are any. Events
// cannot keep such gauges right: what matters most, a consumer or a holder that hangs, makes none.
type sampler struct {
	interval time.Duration

	mu         sync.Mutex
	subjects   map[subject]*sampled
	running    bool
	overflowed bool
}

type sampled struct {
	readers  []*reader
	wanted   time.Time // when it was last asked for
	reported bool      // the hook has heard gauges, and must hear that they are withdrawn
}

// add reads a subject until stop is called. A reading that is under way may outlast that, unreported.
func (s *sampler) add(c *Client, of subject, read reader) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.want(c, of)
	entry.readers = append(entry.readers, &read)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		entry.readers = slices.DeleteFunc(entry.readers, func(r *reader) bool { return r == &read })
		if len(entry.readers) == 0 && s.subjects[of] == entry {
			s.forget(c, of)
		}
	}
}

// keep gives a subject a lasting reader, unless it has one.
func (s *sampler) keep(c *Client, of subject, read reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.want(c, of); len(entry.readers) == 0 {
		entry.readers = []*reader{new(read)}
	}
}

// want needs s.mu.
func (s *sampler) want(c *Client, of subject) *sampled {
	if s.subjects[of] == nil {
		s.makeRoom(c)
		s.subjects[of] = new(sampled)
	}
	if !s.running {
		s.running = c.Go(func(ctx context.Context) { s.run(ctx, c) })
	}
	s.subjects[of].wanted = time.Now()
	return s.subjects[of]
}

// makeRoom needs s.mu.
func (s *sampler) makeRoom(c *Client) {
	if len(s.subjects) < maxSubjects {
		return
	}
	stalest := slices.MinFunc(slices.Collect(maps.Keys(s.subjects)), func(a, b subject) int {
		return s.subjects[a].wanted.Compare(s.subjects[b].wanted)
	})
	s.forget(c, stalest)
	if !s.overflowed {
		c.log.Warn("too many things to measure; those used longest ago are left out", "kind", stalest.kind, "path", stalest.path, "limit", maxSubjects)
	}
	s.overflowed = true
}

// forget needs s.mu.
func (s *sampler) forget(c *Client, of subject) {
	s.subjects[of].report(&c.metrics, of, nil)
	delete(s.subjects, of)
}

func (s *sampler) run(ctx context.Context, c *Client) {
	for pause := s.interval; wakeup.Sleep(ctx, pause); {
		round := s.nextRound()
		if len(round) == 0 {
			return
		}
		var busy time.Duration
		for _, of := range round {
			busy += s.sample(ctx, c, of)
		}
		pause = max(s.interval, restPerRound*busy)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for of := range s.subjects {
		s.forget(c, of)
	}
}

// nextRound records a stop under the lock, so that a subject which is added just then starts a new goroutine.
func (s *sampler) nextRound() []subject {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = len(s.subjects) > 0
	return slices.Collect(maps.Keys(s.subjects))
}

// sample returns how long it was reading. A reading that met an outage was waiting
// instead, and must not put off the first round after it.
func (s *sampler) sample(ctx context.Context, c *Client, of subject) (busy time.Duration) {
	s.mu.Lock()
	entry := s.subjects[of]
	var readers []*reader
	if entry != nil {
		readers = slices.Clone(entry.readers)
	}
	s.mu.Unlock()

	began, before := time.Now(), c.standing.Load()
	var all Gauges
	for _, read := range readers {
		gauges, err := (*read)(ctx)
		if err == nil {
			all = greatest(all, gauges)
		} else if ctx.Err() == nil {
			c.log.Debug("cannot measure", "kind", of.kind, "path", of.path, "error", err)
		}
	}
	if c.standing.Load() == before {
		busy = time.Since(began)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if entry != nil && s.subjects[of] == entry {
		entry.report(&c.metrics, of, all)
	}
	return busy
}

func greatest(all, more Gauges) Gauges {
	if all == nil {
		return maps.Clone(more)
	}
	for name, value := range more {
		if known, ok := all[name]; !ok || value > known {
			all[name] = value
		}
	}
	return all
}

// report needs the sampler's mutex. A withdrawal is never dropped.
func (e *sampled) report(m *meter, of subject, gauges Gauges) {
	withdraws := gauges == nil
	if m.hooks.Measured == nil || withdraws && !e.reported || !withdraws && !m.hasRoom() {
		return
	}
	e.reported = !withdraws
	m.post(func() { m.hooks.Measured(of.kind, of.path, gauges) })
}
