package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// A heartbeat writes a new number to the session's row. Others may end the session only
// after seeing one number there for a whole timeout, and none can see a number before
// it is sent. So a heartbeat that succeeds proves the session for a timeout from its sending.
//
// That it is a logged write is what makes it hold across a failover. It returns only once
// the synchronous standby has it, so on a deposed primary it never does. And the client
// picks the number, and never picks one twice: a count kept by the server could be lost
// with the primary, be reached again later, and pass for having stood still.

// These divide the session timeout.
const (
	beatInterval  = 4 // between heartbeats that no proof asks for
	proofPatience = 5 // after which a proof fails
	// beatPatience is when new connections are tried. It is later than a proof fails, since
	// no other host can do better unless there is a failover, and that ends the session.
	beatPatience = 3
)

const (
	firstRedialPause = 20 * time.Millisecond
	lastRedialPause  = time.Second
)

var errSlowProof = fmt.Errorf("%w: the server took over a fifth of the session timeout to renew the session", backend.ErrUnavailable)

type heart struct {
	proofs chan chan<- time.Time
	doubt  bell // rung when another connection fails, or others' sessions need a look
	closed atomic.Bool

	count  atomic.Int64
	origin time.Time
	proven atomic.Int64 // when the latest heartbeat that succeeded was sent, since origin
}

func (h *heart) lastBeat() time.Time { return h.origin.Add(time.Duration(h.proven.Load())) }

func (s *session) Prove(ctx context.Context) (time.Time, error) {
	if err := s.interruption(ctx); err != nil {
		return time.Time{}, err
	}
	r := s.route.Load()
	late := time.After(s.timeout / proofPatience)
	answer := make(chan time.Time, 1)
	for requests := s.heart.proofs; ; {
		select {
		case requests <- answer:
			requests = nil
		case until := <-answer:
			return until, nil
		case <-late:
			return time.Time{}, errSlowProof
		case <-r.ctx.Done():
			return time.Time{}, s.explain(ctx, errSuspended)
		case <-ctx.Done():
			return time.Time{}, ctx.Err()
		}
	}
}

// beat renews the session, and returns until when that proves it.
func (s *session) beat(ctx context.Context, c *conn) (until time.Time, _ error) {
	var others survey
	sent := time.Now()
	err := c.call(ctx, s.schema.procedure("beat", []any{s.id, s.heart.count.Add(1)},
		&others.ids, &others.beats, &others.timeouts, &others.silences, &others.overdue))
	if err != nil {
		return until, err
	}
	s.heart.proven.Store(int64(sent.Sub(s.heart.origin)))
	s.reaper.record(others, time.Now())
	return sent.Add(s.timeout), nil
}

func (s *session) patience() time.Duration { return s.timeout / beatPatience }

// keepAlive beats, reconnects, and reports each state, until the session ends.
func (s *session) keepAlive() {
	var err error
	for err == nil {
		var asker chan<- time.Time
		select {
		case asker = <-s.heart.proofs:
		case <-s.heart.doubt:
		case <-time.After(time.Until(s.heart.lastBeat().Add(s.timeout / beatInterval))):
		case <-s.ctx.Done():
		}
		if err = s.ctx.Err(); err == nil {
			err = s.renew(asker)
		}
	}
	s.forgotten.CompareAndSwap(false, endsSession(err))
	s.cancel()
	if !s.heart.closed.Load() {
		s.log.Warn("the session is over", "session", sessionName(s.id), "error", err)
		s.onState(backend.Expired)
	}
}

// renew makes one heartbeat, on a new connection if need be. It fails if the server has
// ended the session, or has been out of contact for its timeout.
//
// A heartbeat that is slow goes on while new connections are tried, and if it gets through
// first the session keeps those that it has. A connection is a process on the server. If
// clients replaced theirs whenever it was overloaded, they would keep it so.
func (s *session) renew(asker chan<- time.Time) error {
	// After a pause of this process, the server must still get a moment to answer.
	deadline := time.Now().Add(max(s.patience(), time.Until(s.heart.lastBeat().Add(s.timeout))))
	ctx, cancel := context.WithDeadline(s.ctx, deadline)
	defer cancel()
	old, r, outcome := s.control, s.route.Load(), make(chan error, 1)
	redialing, stopRedialing := context.WithCancel(ctx)
	defer stopRedialing()
	go func() {
		until, err := s.beat(ctx, old)
		switch {
		case err == nil && asker != nil:
			asker <- until
		case err != nil && !endsSession(err):
			r.end()
		}
		if err == nil || endsSession(err) {
			stopRedialing()
		}
		outcome <- err
	}()
	select {
	case err := <-outcome:
		if err == nil || endsSession(err) || s.ctx.Err() != nil {
			return err
		}
		s.log.Warn("lost contact with the server", "host", old.at, "error", err)
		outcome <- err
	case <-time.After(s.patience()):
		s.log.Warn("the server is slow to answer", "host", old.at)
	}

	s.onState(backend.Suspended)
	fresh, err := firstToServe(redialing, s.candidates, s.keepDialing, (*conn).close)
	if err == nil || isFinal(err) {
		old.abort()
	}
	switch oldErr := <-outcome; {
	case err == nil:
		r.end()
		old.close()
		s.control = fresh
		s.takeRoute()
	case isFinal(err):
		return err
	case oldErr != nil:
		return errors.Join(oldErr, err)
	}
	s.onState(backend.Connected)
	s.watches.auditDue.ring()
	return nil
}

// keepDialing tries one host until it renews the session, or says that it is over.
func (s *session) keepDialing(ctx context.Context, at address) (*conn, error) {
	renew := s.dialAnd(func(ctx context.Context, c *conn) error {
		_, err := s.beat(ctx, c)
		return err
	})
	for pause := firstRedialPause; ; pause = min(2*pause, lastRedialPause, s.timeout/20) {
		attempt, cancel := context.WithTimeout(ctx, 2*s.patience())
		c, err := renew(attempt, at)
		cancel()
		if isStandbys(err) { // There is no hurry to learn of its promotion.
			pause = lastRedialPause
		}
		if err == nil || isFinal(err) || !wakeup.Sleep(ctx, pause) {
			return c, err
		}
	}
}
