package zookeeper

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/conclave-go/conclave/backend"
)

// Only the leader times sessions out, and a follower tells it of their
// activity just every half tick, while answering clients even when cut off.
// So an answered request alone proves nothing. But if a write commits through
// the same follower half a tick later, the report went ahead of it. A session
// timeout is at least two ticks, so a quarter of it is long enough.
//
// The handshake needs no such wait, because the leader itself answers it. It
// still needs the write, in case that leader was already deposed.

// contacts holds the requests that one link has had answered.
type contacts struct {
	mu      sync.Mutex
	anchor  time.Time // the leader has heard of a request sent at this time
	pending []contact // answered, but perhaps not reported yet
}

type contact struct{ sent, answered time.Time }

// add records a request. The list stays short because it is trimmed to one
// timeout, beyond which nothing is worth proving.
func (c *contacts) add(sent time.Time, timeout time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = slices.DeleteFunc(c.pending, func(old contact) bool { return sent.Sub(old.sent) > timeout })
	c.pending = append(c.pending, contact{sent, time.Now()})
}

// confirm takes the requests answered by the given time as known to the
// leader, and returns when the latest was sent.
func (c *contacts) confirm(answeredBy time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) > 0 && !c.pending[0].answered.After(answeredBy) {
		c.anchor, c.pending = c.pending[0].sent, c.pending[1:]
	}
	return c.anchor
}

// keepInTouch makes a cheap read ten times a timeout, so that a first proof
// after a long idle spell has something recent to confirm, and a silent
// connection is left in good time.
func (s *session) keepInTouch() {
	for sent := time.Now(); ; {
		select {
		// Not a ticker: inside testing/synctest, overdue timers can crash the race detector.
		case <-time.After(max(s.timeout/10-time.Since(sent), time.Nanosecond)):
		case <-s.ctx.Done():
			return
		}
		sent = time.Now()
		l, err := s.onOneLink(s.ctx, s.timeout/3, func() error {
			_, _, err := s.conn.Exists("/")
			return err
		})
		if err == nil {
			l.contacts.add(sent, s.timeout)
		}
	}
}

func (s *session) Prove(ctx context.Context) (time.Time, error) {
	sent := time.Now()
	l, err := s.onOneLink(ctx, s.timeout/5, s.commitNothing)
	if err != nil {
		return time.Time{}, err
	}
	return l.contacts.confirm(sent.Add(-l.timeout / 4)).Add(s.timeout), nil
}

// Sync commits a write, because ZooKeeper's own sync asks only a leader, which
// may have been deposed.
func (s *session) Sync(ctx context.Context) error {
	s.mu.Lock()
	abandoned := slices.Collect(maps.Keys(s.abandoned))
	s.mu.Unlock()
	for _, done := range abandoned {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.ctx.Done():
			return backend.ErrSessionExpired
		}
	}
	_, err := s.onOneLink(ctx, s.timeout, s.commitNothing)
	return err
}

func (s *session) commitNothing() error {
	_, err := s.conn.Multi(&zk.CheckVersionRequest{Path: "/", Version: anyVersion})
	return err
}

// onOneLink runs a request and returns the link that carried it from start to
// finish. It closes a link that takes too long. Being refused access is as good
// an answer as any: a refused write also goes through the quorum.
func (s *session) onOneLink(ctx context.Context, patience time.Duration, request func() error) (*link, error) {
	l := s.currentLink()
	if l != nil {
		defer s.leaveIfLate(l, patience)()
	}
	_, err := read(ctx, s, func() (struct{}, error) { return struct{}{}, request() })
	if err != nil && !errors.Is(err, backend.ErrPermission) {
		return nil, err
	}
	if l == nil || l != s.currentLink() {
		return nil, errDisconnected
	}
	return l, nil
}

// overloadTimeouts is how many timeouts a session bears with a second late member.
const overloadTimeouts = 3

// leaveIfLate closes l if patience runs out before stop is called, unless the
// whole ensemble seems overloaded: the last member was late too, and this one
// is still working through the session's requests. It answers them in order,
// so one that is cut off falls silent. A move has every write in flight settled
// and sent again, so moving on and on would keep up the overload.
func (s *session) leaveIfLate(l *link, patience time.Duration) (stop func()) {
	var timer *time.Timer // nil once stopped
	s.mu.Lock()
	defer s.mu.Unlock()
	timer = time.AfterFunc(patience, func() {
		s.mu.Lock()
		busy := time.Since(s.leftLate) < overloadTimeouts*s.timeout && l.answeredWithin(s.timeout/10)
		late := timer != nil && !busy
		if late {
			s.leftLate = time.Now()
		} else if timer != nil {
			timer.Reset(s.timeout / 10)
		}
		s.mu.Unlock()
		if late {
			_ = l.Close()
		}
	})
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
