package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/conclave-go/conclave/internal/wakeup"
)

// A session whose user may not write, or whose store is full, does without a
// lease and a key. It reads and watches as any other, and tries again for a lease
// before each write.

var errRewound = errors.New("the cluster has gone back to an earlier revision: it was wiped or restored")

// barsLease reports whether err leaves a session to do without a lease.
func barsLease(err error) bool { return isAny(err, rpctypes.ErrPermissionDenied, rpctypes.ErrNoSpace) }

// needLease takes a lease, unless the session has one.
func (s *session) needLease(ctx context.Context, l *link) error {
	if s.tenancy.Load() != nil {
		return nil
	}
	release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	if s.tenancy.Load() == nil {
		_, err = s.takeLease(ctx, l)
	}
	return err
}

// takeLease gives the session its first lease, and its key. It returns the
// timeout that etcd granted.
func (s *session) takeLease(ctx context.Context, l *link) (time.Duration, error) {
	lease, granted, err := s.grant(ctx, l)
	if err != nil {
		return 0, err
	}
	// The test is for the right to read the key, which every proof needs.
	_, err = l.transact(ctx, when(s.fence.isMissing(), s.fence.put(0, lease)))
	switch {
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		_ = revoke(ctx, l, lease) // or else it times out
		return 0, fmt.Errorf("%w: to write anything, the user needs readwrite on the prefix %q too", err, s.service.sessionsPrefix())
	case wasRefused(err):
		return 0, err
	case err != nil:
		// The key may yet appear, on a lease that nobody renews.
		s.end(fmt.Errorf("write the session's key: %s", err.Error()))
		return 0, err
	}
	s.tenancy.Store(&tenancy{lease: lease, term: l.first.GetRaftTerm()})
	wakeup.Send(s.keyChanged)
	return granted, nil
}

// keepInTouch is all that a proof or a Sync takes without a lease. With no key
// to lose, the session tells a cluster that was wiped by its revision.
func (s *session) keepInTouch(ctx context.Context, l *link) error {
	floor := s.seen.get()
	header, err := l.reachQuorum(ctx, s.service.sessionsPrefix())
	if header != nil && header.Revision < floor {
		s.end(errRewound)
		return errRewound
	}
	s.seen.raise(header.GetRevision())
	return err
}

// checkRights refuses a user whose roles grant nothing in the namespace, which
// is then probably misspelt. A certificate's user has no name to ask about, and
// the proxy may put keys under a prefix of its own.
func (s *service) checkRights(ctx context.Context, l *link) error {
	if !l.denied.Load() || s.cfg.User == "" || l.proxied {
		return nil
	}
	user, err := call(ctx, l, func(ctx context.Context) (*clientv3.AuthUserGetResponse, error) {
		return l.client.UserGet(ctx, s.cfg.User)
	})
	if err != nil {
		return err
	}
	prefix := s.cfg.Path + "/"
	for _, name := range user.Roles {
		role, err := call(ctx, l, func(ctx context.Context) (*clientv3.AuthRoleGetResponse, error) {
			return l.client.RoleGet(ctx, name)
		})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(role.Perm, func(p *authpb.Permission) bool { return reaches(p, prefix) }) {
			return nil
		}
	}
	return fmt.Errorf("%w: no role of the user %s grants anything under the prefix %q", rpctypes.ErrPermissionDenied, s.cfg.User, prefix)
}

// reaches reports whether a permission covers any key with the prefix.
func reaches(permission *authpb.Permission, prefix string) bool {
	const noEnd = "\x00"
	from, end := string(permission.Key), string(permission.RangeEnd)
	return from < clientv3.GetPrefixRangeEnd(prefix) && (from >= prefix || end > prefix || end == noEnd)
}
