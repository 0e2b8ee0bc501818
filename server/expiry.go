package server

import (
	"slices"
	"time"

	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/internal/zkwire"
	"github.com/conclave-go/conclave/server/internal/tree"
)

// reportDelay is how long a follower gathers news of its sessions before it
// tells the leader.
func (s *Server) reportDelay() time.Duration { return min(s.cfg.TickTime/8, 250*time.Millisecond) }

// reportSessions tells the leader which sessions this member has heard from.
// A note is a run of session ids.
func (s *Server) reportSessions(t *term) {
	const sessionsPerNote = 8192
	for {
		select {
		case <-s.liveness.News():
		case <-t.ctx.Done():
			return
		}
		if !wakeup.Sleep(t.ctx, s.reportDelay()) {
			return
		}
		// The lock keeps the term from changing, so this cannot drain a leader's records.
		var heard []int64
		s.mu.RLock()
		if s.term == t {
			heard = s.liveness.Drain()
		}
		s.mu.RUnlock()
		for sessions := range slices.Chunk(heard, sessionsPerNote) {
			note := make([]byte, 0, 8*len(sessions))
			for _, id := range sessions {
				note = zkwire.AppendInt64(note, id)
			}
			_ = s.replica.Tell(t.Term, note) // it fails once the term is over, and a new leader restarts every timeout
		}
	}
}

// silenceAllowed is a session's timeout, and in an ensemble the time that news
// of it may take to reach the leader.
func (s *Server) silenceAllowed(session *tree.Session) time.Duration {
	timeout := time.Duration(session.TimeoutMillis) * time.Millisecond
	if len(s.cfg.Members) > 0 {
		timeout += 2 * s.reportDelay()
	}
	return timeout
}

// expireSessions is the leader's loop. It sleeps until some session may be due,
// and has no timer while there is none.
func (s *Server) expireSessions(t *term) {
	// Sessions that die one after another are swept together.
	pause := min(s.cfg.TickTime/20, 50*time.Millisecond)
	for {
		now := time.Now()
		next := s.nextDeadline(now)
		var due <-chan time.Time
		switch {
		case next.IsZero():
		case next.After(now):
			due = time.After(max(next.Sub(now), pause))
		default:
			if !s.expireSilent(t, now) {
				return
			}
			due = time.After(pause)
		}
		select {
		case <-due:
		case <-s.newDeadline:
		case <-t.ctx.Done():
			return
		}
	}
}

// nextDeadline returns when the first session will be due, or zero if there are none.
func (s *Server) nextDeadline(now time.Time) (next time.Time) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.liveness.Prune(func(id int64) bool { return s.tree.Session(id) != nil })
	for session := range s.tree.Sessions() {
		if deadline := s.liveness.Deadline(session.ID, s.silenceAllowed(session), now); next.IsZero() || deadline.Before(next) {
			next = deadline
		}
	}
	s.nextSweep = next // only Apply shares it, and the read lock keeps Apply out
	return next
}

// noteDeadline wakes the expiry loop if it would sleep past a new session's timeout.
func (s *Server) noteDeadline(session *tree.Session, now time.Time) {
	if deadline := now.Add(s.silenceAllowed(session)); s.nextSweep.IsZero() || deadline.Before(s.nextSweep) {
		s.nextSweep = deadline
		wakeup.Send(s.newDeadline)
	}
}

// expireSilent proposes the end of the sessions that were due at now. It reports
// false if the term is over.
func (s *Server) expireSilent(t *term, now time.Time) bool {
	// A leader that was paused or cut off has missed its followers' news. A round
	// trip to a quorum brings the news in, or shows that it no longer leads.
	if s.replica.Confirm(t.ctx, t.Term) != nil {
		return false
	}
	var entries []tree.Entry
	s.mu.RLock()
	for session := range s.tree.Sessions() {
		if s.term == t && s.liveness.Doom(session.ID, s.silenceAllowed(session), now) {
			entries = append(entries, tree.Entry{Kind: tree.KindExpire, Session: session.ID, AsOf: s.tree.Zxid()})
		}
	}
	s.mu.RUnlock()
	for i := range entries {
		if s.replica.Propose(t.ctx, t.Term, 0, entries[i].Encode()) != nil {
			return false
		}
	}
	return true
}

// reapNodes is the leader's loop that removes emptied containers and expired TTL nodes.
func (s *Server) reapNodes(t *term) {
	const pathsPerEntry = 256
	for wakeup.Sleep(t.ctx, s.cfg.ContainerCheckInterval) {
		for paths := range slices.Chunk(s.dueNodes(), pathsPerEntry) {
			entry := tree.Entry{Kind: tree.KindReap, Paths: paths}
			// Waiting for each entry leaves room in the log for clients' writes.
			if s.replica.Propose(t.ctx, t.Term, 0, entry.Encode()) != nil || s.replica.Confirm(t.ctx, t.Term) != nil {
				return
			}
		}
	}
}

func (s *Server) dueNodes() (paths []string) {
	const nodesPerLock = 1024
	s.mu.RLock()
	defer s.mu.RUnlock()
	seen := 0
	for path, due := range s.tree.Mortals(time.Now().UnixMilli()) {
		if due {
			paths = append(paths, path)
		}
		if seen++; seen%nodesPerLock == 0 {
			s.mu.RUnlock()
			s.mu.RLock() // a waiting writer goes in between
		}
	}
	slices.Sort(paths)
	return paths
}
