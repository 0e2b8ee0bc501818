package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// supervise owns the session's links and makes every call to onState.
func (s *session) supervise(l *link) {
	defer close(s.done)
	for {
		since := time.Now()
		s.tend(l)
		if s.ctx.Err() != nil {
			break
		}
		l.close()
		s.onState(backend.Suspended)
		s.log.Warn("lost contact with etcd", "member", l.endpoint, "cause", context.Cause(l.ctx))
		next := s.reconnect(since)
		if next == nil {
			break
		}
		s.adopt(next)
		s.onState(backend.Connected)
		l.watches.Load().close(next.watches.Load())
		s.log.Info("regained contact with etcd", "member", next.endpoint)
		l = next
	}
	closed := errors.Is(context.Cause(s.ctx), errClosed)
	l.watches.Load().close(nil)
	if closed {
		s.revoke(l)
	}
	l.close()
	if !closed {
		s.onState(backend.Expired)
		s.log.Warn("etcd session expired", "cause", context.Cause(s.ctx))
	}
}

// redialPlan tries often enough that the end of an outage is noticed within a
// sixteenth of the timeout.
func (s *session) redialPlan() dialPlan {
	return dialPlan{stagger: min(s.timeout/16, maxRedialStagger), patience: min(s.timeout/2, openTimeout)}
}

// reconnect returns a link on which the lease has just been renewed, or nil
// once the session has ended. The last link was made at the time given.
func (s *session) reconnect(last time.Time) *link {
	plan := s.redialPlan()
	ctx, cancel := context.WithDeadline(s.ctx, s.lastRenewal().sent.Add(s.timeout))
	defer cancel()
	for {
		// A member that accepts links and then fails them must not be hammered.
		wakeup.Sleep(ctx, time.Until(last.Add(plan.stagger)))
		last = time.Now()
		l, err := s.connectAndRenew(ctx, plan)
		if err == nil {
			return l
		}
		if ctx.Err() != nil {
			s.end(fmt.Errorf("no contact with etcd for %s: %s", s.timeout, err.Error()))
			return nil
		}
	}
}

func (s *session) connectAndRenew(ctx context.Context, plan dialPlan) (*link, error) {
	l, err := s.service.connect(ctx, plan)
	if err != nil {
		return nil, err
	}
	renewed, err := s.renew(ctx, l)
	if err != nil {
		l.close()
		return nil, err
	}
	s.spare.Store(&renewed)
	return l, nil
}

// revoke ends the lease if the cluster is in reach.
func (s *session) revoke(l *link) {
	t := s.tenancy.Load()
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), min(s.timeout/2, maxCloseWait))
	defer cancel()
	if l.ctx.Err() != nil {
		plan := s.redialPlan()
		plan.oneRound = true
		fresh, err := s.service.connect(ctx, plan)
		if err != nil {
			return
		}
		defer fresh.close()
		l = fresh
	}
	for _, lease := range append([]clientv3.LeaseID{t.lease}, t.former...) {
		if err := revoke(ctx, l, lease); err != nil {
			s.log.Warn("left the etcd lease to time out", "cause", err)
		}
	}
}
