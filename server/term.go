package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/conclave-go/conclave/server/internal/replica"
	"github.com/conclave-go/conclave/server/internal/zab"
)

// A term is a stretch in which the server has one leader, or has none. Every
// connection that has a session belongs to one term and is closed at its end.
type term struct {
	replica.State
	since time.Time
	ctx   context.Context
	end   context.CancelFunc
}

var errTermEnded = errors.New("the ensemble's leader changed")

func newTerm(ctx context.Context, state replica.State) *term {
	t := &term{State: state, since: time.Now()}
	t.ctx, t.end = context.WithCancel(ctx)
	return t
}

func (t *term) leading() bool { return t.Role == zab.Leading }

func (s *Server) currentTerm() *term {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.term
}

// awaitTerm waits for a term that has a leader.
func (s *Server) awaitTerm(ctx context.Context) (*term, error) {
	for s.ctx.Err() == nil {
		t := s.currentTerm()
		if t.Serving() {
			return t, nil
		}
		select {
		case <-t.ctx.Done():
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, context.Cause(s.ctx)
}

// electionGrace is how long a member that has lost its leader keeps new clients
// waiting for the next, before it turns them away or serves them read-only.
// Most elections are far shorter than a client's pause between attempts.
func (s *Server) electionGrace() time.Duration { return min(s.cfg.TickTime/2, time.Second) }

// readOnly needs s.mu.
func (s *Server) readOnly(t *term) bool {
	return s.cfg.ReadOnlyMode && !s.loading && s.broken == nil && !t.Serving() && time.Since(t.since) >= s.electionGrace()
}

// runTerms does the background work of each term in turn.
func (s *Server) runTerms() {
	for {
		t, err := s.awaitTerm(s.ctx)
		if err != nil {
			return
		}
		if !t.leading() {
			s.reportSessions(t)
			continue
		}
		var duties sync.WaitGroup
		duties.Go(func() { s.expireSessions(t) })
		s.publishMembers(t)
		s.reapNodes(t)
		duties.Wait()
		<-t.ctx.Done()
	}
}
