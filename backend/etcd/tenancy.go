package etcd

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// A tenancy says which lease holds a session's keys. It is never modified.
//
// A leader that wakes from a pause can revoke every lease that has run out by
// its own records, although its successor has been renewing them; etcd's check
// against that loses a race. So a renewal counts only on a lease that was
// granted in the present term, which no earlier leader knows. After each
// election the session takes a new lease and moves its keys there.
type tenancy struct {
	lease clientv3.LeaseID
	// term had begun before the lease was asked for.
	term uint64
	// former leases may still have keys.
	former []clientv3.LeaseID
}

// A lease's ID is a tag, 44 random bits, and a count of the session's leases,
// so that any reader can tell a key's session from its lease.
const (
	leaseTag       = 0x43
	leaseTagShift  = 56
	leaseCountMask = 1<<12 - 1

	// keysPerMove leaves room for nesting within etcd's 128 operations.
	keysPerMove = 100
)

func newSessionID() clientv3.LeaseID {
	return clientv3.LeaseID(leaseTag<<leaseTagShift | rand.Int64N(1<<leaseTagShift)&^leaseCountMask)
}

func sessionOf(lease int64) int64 {
	if lease>>leaseTagShift != leaseTag {
		return lease
	}
	return lease &^ leaseCountMask
}

// grant returns the timeout that etcd gave the lease.
func grant(ctx context.Context, l *link, lease clientv3.LeaseID, seconds int64) (time.Duration, error) {
	reply, err := call(ctx, l, func(ctx context.Context) (*pb.LeaseGrantResponse, error) {
		return pb.NewLeaseClient(l.client.ActiveConnection()).LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: int64(lease), TTL: seconds})
	})
	return time.Duration(reply.GetTTL()) * time.Second, err
}

// move puts the session's keys on a lease of the given term, in which t's lease
// has just been renewed. Success is as good as a confirmed renewal. After a
// failure, the next call carries on.
func (s *session) move(ctx context.Context, l *link, t *tenancy, term uint64) error {
	select {
	case s.moving <- struct{}{}:
		defer func() { <-s.moving }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.tenancy.Load() != t {
		return rpctypes.ErrLeaderChanged // another renewal got here first
	}
	if term != t.term {
		s.leases++
		t = &tenancy{lease: s.id | s.leases&leaseCountMask, term: term, former: append(slices.Clip(t.former), t.lease)}
		if _, err := grant(ctx, l, t.lease, int64(s.timeout/time.Second)); err != nil {
			return err
		}
		s.tenancy.Store(t)
	}
	if err := s.moveFence(ctx, l, t.lease); err != nil {
		return err
	}
	for _, from := range t.former {
		if err := s.moveKeys(ctx, l, from, t.lease); err != nil {
			return err
		}
	}
	switch now, err := s.confirm(ctx, l); {
	case err != nil:
		return err
	case now != term:
		return rpctypes.ErrLeaderChanged
	case time.Since(s.lastRenewal()) > s.assured():
		return fmt.Errorf("%w: some keys may have timed out before they were moved", errLeaseGone)
	}
	s.tenancy.Store(&tenancy{lease: t.lease, term: term})
	return nil
}

// moveFence also raises the fence, so that no commit can add to a former lease.
func (s *session) moveFence(ctx context.Context, l *link, to clientv3.LeaseID) error {
	f := &s.fence
	for {
		generation := f.sending.get() + 1
		f.sending.raise(generation)
		reply, err := call(ctx, l, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			return l.client.Txn(ctx).If(f.admits(generation)).
				Then(clientv3.OpPut(f.key, fenceValue(generation), clientv3.WithLease(to))).Commit()
		})
		switch {
		case err != nil:
			return err
		case reply.Succeeded:
			f.stored.raise(generation)
			return nil
		case f.sending.get() == generation: // else a Sync overtook it
			return errLeaseGone
		}
	}
}

// moveKeys is safe to delay: it does nothing once the fence has moved on.
func (s *session) moveKeys(ctx context.Context, l *link, from, to clientv3.LeaseID) error {
	attached, err := call(ctx, l, func(ctx context.Context) (*pb.LeaseTimeToLiveResponse, error) {
		return pb.NewLeaseClient(l.client.ActiveConnection()).LeaseTimeToLive(ctx,
			&pb.LeaseTimeToLiveRequest{ID: int64(from), Keys: true}, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	})
	if err != nil {
		return err
	}
	isOn := func(key string, lease clientv3.LeaseID) clientv3.Cmp {
		return clientv3.Compare(clientv3.LeaseValue(key), "=", lease)
	}
	for keys := range slices.Chunk(attached.Keys, keysPerMove) {
		moves := make([]clientv3.Op, len(keys))
		for i, key := range keys {
			put := clientv3.OpPut(string(key), "", clientv3.WithIgnoreValue(), clientv3.WithLease(to))
			moves[i] = clientv3.OpTxn([]clientv3.Cmp{isOn(string(key), from)}, []clientv3.Op{put}, nil)
		}
		reply, err := call(ctx, l, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			return l.client.Txn(ctx).If(isOn(s.fence.key, to)).Then(moves...).Commit()
		})
		if err != nil {
			return err
		} else if !reply.Succeeded {
			return errLeaseGone
		}
	}
	return nil
}
