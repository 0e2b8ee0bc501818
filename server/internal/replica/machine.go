// Package replica keeps a state machine identical and durable on every member of an ensemble. It is
// the shell that gives package zab a clock, a disk and a network. A standalone server is an
// ensemble of one.
//
// # Terms
//
// A member serves in terms. A term starts when the member is up to date with an established leader,
// or is one, and ends when that stops being so. Every submission names its term. Within a term,
// submissions commit in the order in which their calls returned, with none left out, and each comes
// back through Apply with its tag. When the term ends, those that have not come back are of unknown
// outcome: some prefix of them may still commit, and is then applied with a zero tag.
package replica

import (
	"errors"
	"io"

	"github.com/conclave-go/conclave/server/internal/zab"
)

// The protocol's vocabulary, so that a server need not import it.
type (
	// ID names a member.
	ID = zab.ID
	// Zxid orders entries.
	Zxid = zab.Zxid
	// Entry is one step of the history.
	Entry = zab.Entry
	// Member describes one server of an ensemble.
	Member = zab.Member
	// Term numbers one unbroken stretch of serving.
	Term = zab.Term
	// State says whether a member serves, and as what.
	State = zab.State
	// Status is a member's view of the ensemble.
	Status = zab.Status
)

// MaxRequestBytes limits a request or a note. Stamp may add up to 1 MiB to a request.
const MaxRequestBytes = zab.MaxEntryBytes - 1<<20

var (
	// ErrNotServing reports that the term has ended. A submission that returns it was not made.
	ErrNotServing = errors.New("the member is not serving")
	// ErrTooLarge reports a request or note over MaxRequestBytes.
	ErrTooLarge = errors.New("request too large to replicate")
)

// StateMachine is what a Replica replicates.
//
// Apply, Snapshot, Restore, Digest and Changed are called one at a time, in the history's order,
// though not always from the same goroutine, and first from within Open. They must not wait for a
// client, and of the Replica's methods may call only Status and Tell.
//
// Stamp and Heard are called on the leader with the Replica's lock held, concurrently with the
// others. They must be quick, must not call the Replica, and must not take a lock that is held
// anywhere around a call to the Replica.
type StateMachine interface {
	// Apply applies committed entries. Only those of zab.KindRequest carry a request, but every
	// entry advances the last zxid, and any may carry a tag. The outcome must depend on the entries
	// and the state alone. Apply must not modify the entries, and copies any Data it keeps.
	Apply(entries []Entry)
	// Snapshot returns, without copying it, a view of the state that later entries do not change.
	// The view is written at most once, on another goroutine, and several may be alive at once.
	Snapshot() io.WriterTo
	// Restore replaces the whole state by what a view wrote when zxid was the last entry applied.
	// The bytes have passed their checksums. It is never called during a term.
	Restore(zxid Zxid, r io.Reader) error
	// Digest returns a hash of the state in constant time. Members compare it at equal zxids.
	Digest() uint64
	// Changed reports the start or the end of a term. Two starts always have an end between them.
	Changed(State)

	// Stamp adds to a request whatever the leader decides for all, and returns the Data to log. It
	// may modify or append to request. The Replica itself stamps the zxid and the time.
	Stamp(request []byte) []byte
	// Heard delivers a note that a member passed to Tell, before anything that member submitted
	// later is stamped. It can come just before Changed reports the leader's own term.
	Heard(from ID, note []byte)
}
