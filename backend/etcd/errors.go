package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/conclave-go/conclave/backend"
)

var errLinkLost = errors.New("the connection was lost")

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// needsLogin reports whether a new token might cure err.
func needsLogin(err error) bool {
	return isAny(err, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, rpctypes.ErrUserEmpty)
}

func isDenial(err error) bool {
	return isAny(err, rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty)
}

func isUntrusted(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

func isOversize(err error) bool {
	return isAny(err, rpctypes.ErrRequestTooLarge, rpctypes.ErrTooManyOps)
}

// wasRefused reports whether etcd turned a write away without applying it.
// ErrNoSpace is not among these: the write that fills the store is applied.
func wasRefused(err error) bool {
	return needsLogin(err) || isDenial(err) || isOversize(err) ||
		isAny(err, rpctypes.ErrNoLeader, rpctypes.ErrTooManyRequests, errNotSent)
}

// blamesMember reports whether another member, or another connection, may do better.
func blamesMember(err error) bool {
	return isAny(err, rpctypes.ErrNoLeader, rpctypes.ErrStopped, rpctypes.ErrTimeout, rpctypes.ErrUnhealthy,
		rpctypes.ErrTimeoutDueToConnectionLost, rpctypes.ErrTimeoutWaitAppliedIndex)
}

// translate gives the contract's cause for a call that had no effect.
func translate(err error) error {
	switch {
	case isDenial(err) || isUntrusted(err):
		return fmt.Errorf("%w: %w", backend.ErrPermission, err)
	case isOversize(err):
		return fmt.Errorf("%w: %w; the cluster's limits are below etcd's defaults", backend.ErrTooLarge, err)
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("%w; compact and defragment etcd, then disarm its alarm", err)
	case isAny(err, context.Canceled, context.DeadlineExceeded):
		// The context is one of the driver's own, and must not pass for the caller's.
		return fmt.Errorf("%w: %s", backend.ErrUnavailable, err.Error())
	}
	return fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
}

func failed(op, path string, err error) error {
	return &backend.Error{Op: op, Path: path, Index: -1, Err: err}
}
