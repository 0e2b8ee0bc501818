package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/conclave-go/conclave/internal/wakeup"
)

const (
	// nameWait is how long a member waits for its own name. Where addresses are handed out at each start,
	// as in Kubernetes, the name follows only after the process is running, and caches keep the old answer.
	nameWait     = 5 * time.Minute
	nameInterval = 500 * time.Millisecond
)

func (s *Server) listenForClients(ctx context.Context) (err error) {
	if s.plain == nil && s.cfg.ClientAddress != "" {
		s.plain, err = s.listen(ctx, s.cfg.ClientAddress)
	}
	if err == nil && s.secure == nil && s.cfg.SecureAddress != "" {
		s.secure, err = s.listen(ctx, s.cfg.SecureAddress)
	}
	return err
}

// listen opens the first of the addresses that is this machine's. If none is, a member of an ensemble waits
// for as long as one of them is a name that may yet come to be. A standalone server does not.
func (s *Server) listen(ctx context.Context, addresses ...string) (net.Listener, error) {
	for deadline, first := time.Now().Add(nameWait), true; ; first = false {
		l, err := s.listenOnOwn(ctx, addresses)
		mayChange := isElsewhere(err) && len(s.cfg.Members) > 0 && slices.ContainsFunc(addresses, hasName)
		if !mayChange || time.Now().After(deadline) {
			return l, err
		}
		if first {
			s.log.Warn("waiting for this member's name to resolve to this machine", "limit", nameWait, "error", err)
		}
		if !wakeup.Sleep(ctx, nameInterval) {
			return nil, errors.Join(context.Cause(ctx), err)
		}
	}
}

func (s *Server) listenOnOwn(ctx context.Context, addresses []string) (l net.Listener, err error) {
	for _, address := range addresses {
		l, err = s.cfg.listen(ctx, "tcp", address)
		if !isElsewhere(err) {
			break
		}
	}
	return l, err
}

// isElsewhere reports a failure to listen on an address because it is not this machine's, or nobody's.
func isElsewhere(err error) bool {
	var lookup *net.DNSError
	return errors.As(err, &lookup) || errors.Is(err, syscall.EADDRNOTAVAIL)
}

func hasName(address string) bool {
	_, err := netip.ParseAddrPort(address)
	return err != nil
}
