package idgen

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
)

// MaxReserve is the most IDs in one [Sequence.Reserve] or one block.
const MaxReserve = 1 << 32

const maxWidth = 19 // digits in the largest int64

type settings struct {
	start     int64
	blockSize int64
}

// An Option adjusts a [Sequence] or [Blocks].
type Option func(*settings)

// WithStart makes every ID at least first; the default is 1. It raises a counter
// that is lower and leaves a higher one alone, so it can stay in the program. Use
// it to take over from another system, or after the counter was lost.
func WithStart(first int64) Option { return func(s *settings) { s.start = first } }

func apply(options []Option) settings {
	s := settings{start: 1}
	for _, option := range options {
		option(&s)
	}
	return s
}

// A Sequence hands out IDs that are strictly increasing across all processes: a
// call gets a greater ID than every call that returned before it began. It is
// safe for concurrent use and needs no closing. Share one, since the calls that
// wait on it together share a write.
type Sequence struct {
	path    string
	invalid error
	counter counter // belongs to serve

	mu      sync.Mutex
	waiting []*request
	serving bool
}

type request struct {
	n, first int64
	done     chan error
}

// NewSequence returns the sequence at path, which the first call creates.
func NewSequence(client *recipes.Client, path string, options ...Option) *Sequence {
	s := &Sequence{path: path, invalid: checkPath(path), counter: counter{
		client: core.Of(client), start: apply(options).start,
		nextPath: core.Join(path, nextName), turnPath: core.Join(path, turnName),
	}}
	if s.counter.start < 1 {
		s.invalid = fmt.Errorf("%w: IDs start at 1 or more, not %d", backend.ErrInvalid, s.counter.start)
	}
	return s
}

// Next returns an ID.
func (s *Sequence) Next(ctx context.Context) (int64, error) { return s.Reserve(ctx, 1) }

// NextPadded returns an ID with leading zeros, so that IDs sort as text. It fails
// with [ErrExhausted] once they outgrow width, which they never do at 19.
func (s *Sequence) NextPadded(ctx context.Context, width int) (string, error) {
	if width < 1 || width > maxWidth {
		return "", failed("next ID", s.path, fmt.Errorf("%w: an ID has 1 to %d digits, not %d", backend.ErrInvalid, maxWidth, width))
	}
	id, err := s.Next(ctx)
	if err != nil {
		return "", err
	}
	text := fmt.Sprintf("%0*d", width, id)
	if len(text) > width {
		return "", failed("next ID", s.path, fmt.Errorf("%w: %s has more than %d digits", ErrExhausted, text, width))
	}
	return text, nil
}

// Reserve returns the first of n consecutive IDs.
func (s *Sequence) Reserve(ctx context.Context, n int64) (int64, error) {
	r := &request{n: n, done: make(chan error, 1)}
	err := s.join(ctx, r)
	if err == nil {
		select {
		case err = <-r.done:
		case <-ctx.Done():
			err = ctx.Err()
			s.mu.Lock()
			s.waiting = slices.DeleteFunc(s.waiting, func(other *request) bool { return other == r })
			s.mu.Unlock()
		}
	}
	if err != nil {
		return 0, failed("next ID", s.path, err)
	}
	return r.first, nil
}

func (s *Sequence) join(ctx context.Context, r *request) error {
	switch {
	case s.invalid != nil:
		return s.invalid
	case r.n < 1 || r.n > MaxReserve:
		return fmt.Errorf("%w: reserve 1 to %d IDs at a time, not %d", backend.ErrInvalid, int64(MaxReserve), r.n)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.serving {
		if s.serving = s.counter.client.Go(s.serve); !s.serving {
			return core.ErrClosed
		}
	}
	s.waiting = append(s.waiting, r)
	return nil
}

// serve makes one write for all who are waiting. Those who come while it is on
// its way wait for the next, or their IDs could be older than their calls.
func (s *Sequence) serve(context.Context) {
	for batch := s.nextBatch(0); len(batch) > 0; batch = s.nextBatch(len(batch)) {
		var n int64
		for _, r := range batch {
			n += r.n
		}
		// Not the client's context: the user's retry policy applies, and Close
		// ends the call with ErrClosed.
		next, err := s.counter.reserve(context.Background(), n)
		for _, r := range batch {
			r.first, next = next, next+r.n
			r.done <- err
		}
	}
}

// nextBatch first yields to the callers that were just served, for as long as
// they keep coming back. Otherwise they would split into two groups, each
// waiting out the other's write.
func (s *Sequence) nextBatch(served int) (batch []*request) {
	const patience = 16 // yields without a newcomer
	s.mu.Lock()
	defer s.mu.Unlock()
	expected := len(s.waiting) + served
	for idle := 0; expected > 1 && len(s.waiting) < expected && idle < patience; idle++ {
		before := len(s.waiting)
		s.mu.Unlock()
		runtime.Gosched()
		s.mu.Lock()
		if len(s.waiting) > before {
			idle = 0
		}
	}
	batch, s.waiting, s.serving = s.waiting, nil, len(s.waiting) > 0
	return batch
}
