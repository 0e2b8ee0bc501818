package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// tend keeps the lease alive until the link or the session ends. It also
// watches the session's key, which goes the moment the lease is revoked.
func (s *session) tend(l *link) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	watch := &backend.Watch{Context: ctx, Notify: func(bool) { wakeup.Send(s.keyChanged) }}
	wakeup.Send(s.keyChanged)
	interval := s.timeout / 4
	due := time.NewTimer(0)
	defer due.Stop()
	var pulses <-chan time.Time
	if l.proxied {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		pulses = ticker.C
	}
	for ctx.Err() == nil {
		due.Reset(time.Until(s.lastRenewal().sent.Add(interval)))
		select {
		case <-ctx.Done():
		case <-due.C:
			if time.Since(s.lastRenewal().sent) >= interval {
				_, _ = s.renew(ctx, l) // A failure ends ctx, or has taken a while.
			}
		case <-pulses:
			l.watches.Load().checkPulse()
		case <-s.keyChanged:
			s.watchOwnKey(ctx, l, watch)
		case <-l.watches.Load().ctx.Done():
			s.replaceWatchStream(ctx, l)
		}
	}
}

func (s *session) watchOwnKey(ctx context.Context, l *link, watch *backend.Watch) {
	if s.tenancy.Load() == nil {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, s.proofLimit())
	defer cancel()
	node, err := s.get(bounded, l, s.fence.key, watch)
	switch {
	case err == nil && !node.Exists():
		s.end(errLeaseGone)
	case err == nil || ctx.Err() != nil:
	case s.interruption(bounded) != nil:
		s.leaveLateMember(l)
		watch.Notify(false) // to try again
	default:
		l.drop(fmt.Errorf("read the session's key: %w", err))
	}
}

// replaceWatchStream deals with a watch stream that has failed. A stream keeps
// the token it began with, so it is replaced when that expires, as is one that has
// stalled. Any other failure is the link's.
func (s *session) replaceWatchStream(ctx context.Context, l *link) {
	old := l.watches.Load()
	err := context.Cause(old.ctx)
	switch {
	case errors.Is(err, errWatchesStalled):
		s.service.complaints.report("watches poll until etcd's proxy recovers", l.endpoint, err)
		err = nil
	case needsLogin(err) && l.login.user != "":
		bounded, cancel := context.WithTimeout(ctx, s.proofLimit())
		defer cancel()
		err = l.login.renew(bounded, l.client, old.token)
	}
	if err != nil {
		l.drop(err)
		<-ctx.Done()
		return
	}
	successor := newWatchStream(s, l)
	l.watches.Store(successor)
	old.close(successor)
}
