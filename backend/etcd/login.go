package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"
)

// errNotSent marks a call that failed while it was getting a token.
var errNotSent = errors.New("cannot log in")

// A login holds the token that all of a service's connections share. The etcd
// client would log in again for each connection and each stream, and so make a
// keep-alive wait for a password hash.
type login struct {
	user, password string
	renewing       chan struct{} // holds a value while someone is logging in
	// token is nil at first: the cluster's refusal prompts the first login.
	token atomic.Pointer[string]
}

func newLogin(user, password string) *login {
	return &login{user: user, password: password, renewing: make(chan struct{}, 1)}
}

// sign prepares the context of a request. Requiring a leader makes a member
// that has lost its quorum say so, instead of staying silent.
func sign(ctx context.Context, token *string) context.Context {
	md := metadata.Pairs(rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader)
	if token != nil {
		md.Set(rpctypes.TokenFieldNameGRPC, *token)
	}
	return metadata.NewOutgoingContext(ctx, md)
}

// renew replaces a token that was refused, unless someone else has.
func (l *login) renew(ctx context.Context, client *clientv3.Client, refused *string) error {
	select {
	case l.renewing <- struct{}{}:
		defer func() { <-l.renewing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.token.Load() != refused {
		return nil
	}
	reply, err := client.Authenticate(sign(ctx, nil), l.user, l.password)
	switch {
	case err == nil:
		l.token.Store(&reply.Token)
	case errors.Is(err, rpctypes.ErrAuthNotEnabled):
		l.token.Store(nil)
	default:
		return err
	}
	return nil
}

// call makes a request, logging in and repeating it if its token is refused.
func call[Reply any](ctx context.Context, l *link, request func(context.Context) (Reply, error)) (Reply, error) {
	const maxLogins = 3
	for logins := 0; ; logins++ {
		token := l.login.token.Load()
		reply, err := request(sign(ctx, token))
		err = rpctypes.Error(err)
		if !needsLogin(err) || l.login.user == "" || logins == maxLogins {
			return reply, err
		}
		if err := l.login.renew(ctx, l.client, token); err != nil {
			return reply, fmt.Errorf("%w as %s: %w", errNotSent, l.login.user, err)
		}
	}
}
