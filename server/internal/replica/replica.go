package replica

import (
	"context"
	"errors"
)

// Replica is one running member.
type Replica struct{}

// Open locks the directory, rebuilds machine from it, and joins the ensemble in the background.
func Open(Config, StateMachine) (*Replica, error) { return nil, errors.ErrUnsupported }

// Propose submits a request, and waits only while the queues are full.
func (r *Replica) Propose(ctx context.Context, term Term, tag uint64, request []byte) error {
	return ErrNotServing
}

// Sync submits a barrier.
func (r *Replica) Sync(ctx context.Context, term Term, tag uint64) error { return ErrNotServing }

// Confirm is Sync that waits for the barrier to be applied.
func (r *Replica) Confirm(ctx context.Context, term Term) error { return ErrNotServing }

// Reconfigure submits a change of members.
func (r *Replica) Reconfigure(ctx context.Context, term Term, tag uint64, ifVersion Zxid, members []Member) error {
	return ErrNotServing
}

// Tell sends a note to the leader's Heard. It never waits.
func (r *Replica) Tell(term Term, note []byte) error { return ErrNotServing }

// Status returns the member's view of the ensemble.
func (r *Replica) Status() Status { return Status{} }

// Done is closed when the member stops, by Close or by a failure.
func (r *Replica) Done() <-chan struct{} { return nil }

// Err returns the failure that stopped the member, if any.
func (r *Replica) Err() error { return nil }

// Close hands over leadership and stops the member.
func (r *Replica) Close() error { return nil }
