// Package etcd is the driver for etcd. Import it for its side effect:
//
//	import _ "github.com/conclave-go/conclave/backend/etcd"
//
// and connect to etcd://user:password@host1:2379,host2:2379/namespace.
//
// A node is the key namespace+path, a session is a lease at a time, and a commit
// is one transaction. Directories are only prefixes. Each session also keeps one key,
// on its lease, under namespace+"/.conclave/sessions/". The cluster needs
// auto-compaction; see docs/backends.md.
package etcd

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/conclave-go/conclave/backend"
)

const (
	defaultPort = 2379
	// openTimeout bounds one attempt to start a session. It outlasts an election.
	openTimeout = 10 * time.Second
	// openStagger is how long Open waits for one member before it also tries the next.
	openStagger = 500 * time.Millisecond
)

func init() { backend.Register("etcd", newService) }

type service struct {
	cfg       backend.Config
	endpoints []string
	login     *login
	turn      atomic.Uint64 // picks the next member to dial
}

func newService(_ context.Context, cfg backend.Config) (backend.Service, error) {
	endpoints, err := cfg.Endpoints(defaultPort)
	if err != nil {
		return nil, err
	}
	if cfg.ACL != nil {
		return nil, fmt.Errorf("%w: etcd has no access lists on nodes; drop acl, and give the user a role on the prefix %q",
			backend.ErrInvalid, cfg.Path+"/")
	}
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
	s := &service{cfg: cfg, endpoints: endpoints, login: newLogin(cfg.User, cfg.Password)}
	s.turn.Store(uint64(rand.Uint32()))
	return s, nil
}

func (s *service) Open(ctx context.Context, onState func(backend.State)) (backend.Session, error) {
	bounded, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	link, err := s.connect(bounded, dialPlan{stagger: openStagger, patience: openTimeout, oneRound: true})
	if err != nil {
		return nil, openError(ctx, err)
	}
	session, err := s.startSession(bounded, link, onState)
	if err != nil {
		link.close()
		return nil, openError(ctx, fmt.Errorf("%s: %w", link.endpoint, err))
	}
	return session, nil
}

func openError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("start a session on etcd: %w: %w", ctx.Err(), err)
	}
	return fmt.Errorf("start a session on etcd: %w", translate(err))
}

// startSession leaves its lease to time out if it fails halfway.
func (s *service) startSession(ctx context.Context, l *link, onState func(backend.State)) (*session, error) {
	seconds := int64((s.cfg.SessionTimeout + time.Second - 1) / time.Second)
	sent := time.Now()
	id := newSessionID()
	granted, err := grant(ctx, l, id, seconds)
	if err != nil {
		return nil, err
	}
	session := newSession(s, id, granted, onState)
	session.tenancy.Store(&tenancy{lease: id, term: l.term})
	put, err := call(ctx, l, func(ctx context.Context) (*clientv3.PutResponse, error) {
		return l.client.Put(ctx, session.fence.key, fenceValue(0), clientv3.WithLease(id))
	})
	if err != nil {
		return nil, err
	}
	session.seen.raise(put.Header.Revision)
	session.start(l, sent)
	return session, nil
}

func (s *service) Close() error { return nil }
