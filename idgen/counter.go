package idgen

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// Version 1 of a counter is two nodes below its path.
const (
	// nextName holds the lowest ID that has not been handed out. It is in the
	// data because a version or a sequence suffix has only 32 bits.
	nextName, nextFormat = "next", "conclave counter v1 %d"
	// turnName holds the microseconds for which a process asks others to wait.
	turnName, turnFormat = "turn", "%d"
)

const (
	// lossesBeforeAsking is how many races a process loses before it asks for a turn.
	lossesBeforeAsking = 3
	maxTurn            = time.Second
	// versionLife is too short for a 32-bit version to come round again.
	versionLife = time.Minute
)

// A counter is advanced by a conditional write. A process that has just written
// needs no read before its next write, so a busy one would win every race. One
// that keeps losing therefore sets the turn node, on whose version every write
// also depends, and those whom that stops stand back for a moment.
//
// It is for one goroutine at a time.
type counter struct {
	client             *core.Client
	nextPath, turnPath string
	start              int64

	session    *core.Session // in which the versions were read
	learned    time.Time     // and when
	next, turn backend.Version
	value      int64
	highest    int64 // that the counter is known to have reached
}

// reserve returns the first of n IDs. They are taken by a commit sent after the
// call, so they are above all that were returned before it, to any process.
func (c *counter) reserve(ctx context.Context, n int64) (int64, error) {
	for losses := 0; ; {
		s, err := c.client.Session(ctx)
		if err != nil {
			return 0, err
		}
		began, before := time.Now(), c.turn
		first, err := c.attempt(ctx, s, n)
		if err == nil {
			return first, nil
		}
		c.session = nil
		switch took, onTurn := time.Since(began), core.RefusedOp(err) == 0; {
		case errors.Is(err, backend.ErrUnknownOutcome), errors.Is(err, backend.ErrSessionExpired):
			err = nil // if the write happened, its IDs are skipped
		case onTurn && errors.Is(err, backend.ErrInvalid): // ZooKeeper cannot check one version in 2^32
			err = c.askForTurn(ctx, s, 0)
		case !core.LostRace(err):
		case onTurn && before != 0:
			losses, err = 0, c.standBack(ctx, s)
		case losses+1 < lossesBeforeAsking:
			losses, err = losses+1, nil
		default:
			losses, err = 0, c.askForTurn(ctx, s, 2*took)
		}
		if err != nil && !errors.Is(err, backend.ErrSessionExpired) {
			return 0, err
		}
	}
}

func (c *counter) attempt(ctx context.Context, s *core.Session, n int64) (first int64, _ error) {
	if c.session != s || time.Since(c.learned) > versionLife {
		if err := c.read(ctx, s); err != nil {
			return 0, err
		}
	}
	switch first = max(c.value, c.start); {
	case first < c.highest:
		return 0, fmt.Errorf("%w: it had reached %d and now starts at %d; restart it above every ID in use, with WithStart",
			ErrReset, c.highest, first)
	case first > math.MaxInt64-n:
		return 0, fmt.Errorf("%w: %d more would pass the largest int64", ErrExhausted, n)
	}
	turn := backend.Check(c.turnPath).If(c.turn)
	if c.turn == 0 {
		turn = backend.Create(c.turnPath, fmt.Appendf(nil, turnFormat, 0), backend.Persistent)
	}
	results, err := s.Commit(ctx, turn, replace(c.nextPath, fmt.Appendf(nil, nextFormat, first+n), c.next))
	if err != nil {
		return 0, err
	}
	if c.turn == 0 {
		c.turn = results[0].Version
	}
	c.next, c.value, c.highest, c.learned = results[1].Version, first+n, first+n, time.Now()
	return first, nil
}

func (c *counter) read(ctx context.Context, s *core.Session) error {
	if c.turn == 0 {
		if _, err := c.readTurn(ctx, s); err != nil {
			return err
		}
	}
	node, err := orMissing(s.Get(ctx, c.nextPath, nil))
	if c.value = 0; err == nil && node.Exists() {
		err = parse(c.nextPath, node.Data, nextFormat, &c.value)
	}
	if err == nil {
		c.session, c.learned, c.next, c.highest = s, time.Now(), node.Version, max(c.highest, c.value)
	}
	return err
}

func (c *counter) readTurn(ctx context.Context, s *core.Session) (time.Duration, error) {
	node, err := orMissing(s.Get(ctx, c.turnPath, nil))
	var microseconds int64
	_ = parse(c.turnPath, node.Data, turnFormat, &microseconds) // only fairness depends on it
	c.turn = node.Version
	return time.Duration(min(max(microseconds, 0), maxTurn.Microseconds())) * time.Microsecond, err
}

func (c *counter) askForTurn(ctx context.Context, s *core.Session, length time.Duration) error {
	results, err := s.Commit(ctx, backend.Set(c.turnPath, fmt.Appendf(nil, turnFormat, length.Microseconds())))
	if c.turn = 0; err == nil {
		c.turn = results[0].Version
	} else if core.LostRace(err) || errors.Is(err, backend.ErrUnknownOutcome) {
		return nil
	}
	return err
}

// standBack waits out another's turn, unless the counter is old news to this
// process, in which case the turn probably is too.
func (c *counter) standBack(ctx context.Context, s *core.Session) error {
	length, err := c.readTurn(ctx, s)
	if err == nil && time.Since(c.learned) < maxTurn {
		wakeup.Sleep(s.Context(), length+rand.N(length/4+1))
	}
	return err
}
