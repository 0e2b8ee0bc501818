package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/conclave-go/conclave/backend"
)

// overloadTimeouts is how many timeouts a session bears with a second late member.
const overloadTimeouts = 3

var (
	errLeaseGone = errors.New("etcd has ended the lease, or its key was removed")
	errLate      = errors.New("the member took over a fifth of the session timeout to answer")
)

// Prove uses the renewal that a reconnection made, if that is fresh. Another
// would queue behind every watcher's read, on a link that may not last.
func (s *session) Prove(ctx context.Context) (time.Time, error) {
	if until, ok := s.takeSpareProof(ctx); ok {
		return until, nil
	}
	bounded, cancel := context.WithTimeout(ctx, s.proofLimit())
	l, err := s.liveLink(bounded)
	cancel()
	if until, ok := s.takeSpareProof(ctx); ok {
		return until, nil
	}
	if err != nil {
		if interrupted := s.interruption(ctx); interrupted != nil {
			return time.Time{}, interrupted
		}
		return time.Time{}, translate(errLinkLost)
	}
	sent, err := s.renew(ctx, l)
	if err != nil {
		return time.Time{}, s.explain(ctx, l, err)
	}
	return sent.Add(s.assured()), nil
}

func (s *session) takeSpareProof(ctx context.Context) (until time.Time, ok bool) {
	sent := s.spare.Swap(nil)
	if sent == nil || time.Since(*sent) > s.timeout/4 || s.interruption(ctx) != nil {
		return until, false
	}
	return sent.Add(s.assured()), true
}

// assured is how long a renewal is sure to last. The tenth held back covers
// clocks that run at slightly different rates.
func (s *session) assured() time.Duration { return s.timeout - s.timeout/10 }

func (s *session) proofLimit() time.Duration { return s.timeout / 5 }

func (s *session) lastRenewal() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.renewed
}

// renew extends the lease, and returns when the request that did so was sent.
// If it fails, and not because ctx ended, it usually drops the link.
func (s *session) renew(ctx context.Context, l *link) (time.Time, error) {
	bounded, cancel := context.WithTimeout(ctx, s.proofLimit())
	defer cancel()
	for {
		sent := time.Now()
		err := s.renewOnce(bounded, l)
		switch {
		case err == nil:
			s.mu.Lock()
			defer s.mu.Unlock()
			if sent.After(s.renewed) {
				s.renewed = sent
			}
			return sent, nil
		case errors.Is(err, rpctypes.ErrLeaderChanged):
			continue
		case errors.Is(err, errLeaseGone):
			s.end(err)
		case s.interruption(ctx) != nil:
		case s.interruption(bounded) != nil:
			s.leaveLateMember(l)
		default:
			l.drop(err)
		}
		return time.Time{}, err
	}
}

// leaveLateMember drops the link, unless the whole cluster seems overloaded:
// the last member was late too, and this one is still answering. A move makes
// every watcher read again, so moving on and on would keep up the overload.
func (s *session) leaveLateMember(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.leftLate) > overloadTimeouts*s.timeout || !l.conn.heardWithin(s.proofLimit()/2) {
		s.leftLate = time.Now()
		l.drop(errLate)
	}
}

// renewOnce sends a keep-alive and confirms it. A leader answers keep-alives
// alone, even one that has been deposed. But if a quorum then serves a read in
// the same term, any successor is elected later, and a new leader starts every
// lease afresh. Earlier leaders must not know the lease at all; see [tenancy].
func (s *session) renewOnce(ctx context.Context, l *link) error {
	t := s.tenancy.Load()
	alive, err := call(ctx, l, func(ctx context.Context) (*pb.LeaseKeepAliveResponse, error) {
		return keepAlive(ctx, l, int64(t.lease))
	})
	if err != nil {
		return err
	}
	if s.tenancy.Load().lease != t.lease {
		return rpctypes.ErrLeaderChanged
	}
	if alive.TTL <= 0 {
		return errLeaseGone
	}
	switch term, err := s.confirm(ctx, l); {
	case err != nil:
		return err
	case term != alive.Header.RaftTerm:
		return rpctypes.ErrLeaderChanged
	case term != t.term || len(t.former) > 0:
		return s.move(ctx, l, t, term)
	}
	return nil
}

// keepAlive is the client's KeepAliveOnce without its endless retries.
func keepAlive(ctx context.Context, l *link, lease int64) (*pb.LeaseKeepAliveResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pb.NewLeaseClient(l.client.ActiveConnection()).LeaseKeepAlive(ctx)
	if err != nil {
		return nil, err
	}
	_ = stream.Send(&pb.LeaseKeepAliveRequest{ID: lease}) // Recv tells why it failed.
	return stream.Recv()
}

// confirm has a quorum vouch for the session's key, and returns the Raft term.
func (s *session) confirm(ctx context.Context, l *link) (uint64, error) {
	reply, err := s.readLatest(ctx, l, s.fence.key)
	if err != nil {
		return 0, err
	}
	if len(reply.Kvs) == 0 {
		s.end(errLeaseGone)
		return 0, errLeaseGone
	}
	return reply.Header.RaftTerm, nil
}

// tend keeps the lease alive until the link or the session ends. It also
// watches the session's key, which goes the moment the lease is revoked.
func (s *session) tend(l *link) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	keyChanged := make(chan struct{}, 1)
	watch := &backend.Watch{Context: ctx, Notify: func(bool) { signal(keyChanged) }}
	signal(keyChanged)
	interval := s.timeout / 4
	due := time.NewTimer(0)
	defer due.Stop()
	for ctx.Err() == nil {
		due.Reset(time.Until(s.lastRenewal().Add(interval)))
		select {
		case <-ctx.Done():
		case <-due.C:
			if time.Since(s.lastRenewal()) >= interval {
				_, _ = s.renew(ctx, l) // A failure ends ctx, or has taken a while.
			}
		case <-keyChanged:
			s.watchOwnKey(ctx, l, watch)
		case <-l.watches.Load().ctx.Done():
			s.replaceWatchStream(ctx, l)
		}
	}
}

func (s *session) watchOwnKey(ctx context.Context, l *link, watch *backend.Watch) {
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
// the token it began with, so it is replaced when that expires. Any other
// failure is the link's.
func (s *session) replaceWatchStream(ctx context.Context, l *link) {
	old := l.watches.Load()
	err := context.Cause(old.ctx)
	if needsLogin(err) && l.login.user != "" {
		bounded, cancel := context.WithTimeout(ctx, s.proofLimit())
		defer cancel()
		err = l.login.renew(bounded, l.client, old.token)
	}
	if err != nil {
		l.drop(err)
		<-ctx.Done()
		return
	}
	l.watches.Store(newWatchStream(s, l))
	old.close(wakeWatches)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
