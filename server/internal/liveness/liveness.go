// Package liveness records when each session was last heard from. A leader
// expires sessions by it; every other member only gathers news for the leader.
package liveness

import (
	"sync"
	"time"

	"github.com/conclave-go/conclave/internal/wakeup"
)

// A Tracker is safe for concurrent use, and takes no lock but its own.
type Tracker struct {
	mu     sync.Mutex
	heard  map[int64]time.Time
	doomed map[int64]bool // their expiry has been decided, and not yet applied
	news   chan struct{}
}

// New returns an empty Tracker.
func New() *Tracker {
	return &Tracker{heard: map[int64]time.Time{}, doomed: map[int64]bool{}, news: make(chan struct{}, 1)}
}

// Touch notes that a session's client was heard at now. It reports false if that
// comes too late, in which case the client must get no answer.
func (t *Tracker) Touch(session int64, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.doomed[session] {
		return false
	}
	if now.After(t.heard[session]) {
		t.heard[session] = now
	}
	wakeup.Send(t.news)
	return true
}

// Reprieve is Touch for a session with an entry in the log ahead of any expiry,
// which that entry defeats.
func (t *Tracker) Reprieve(session int64, now time.Time) {
	t.mu.Lock()
	delete(t.doomed, session)
	t.mu.Unlock()
	t.Touch(session, now)
}

// News receives a value after one or more calls of Touch.
func (t *Tracker) News() <-chan struct{} { return t.news }

// Drain returns the sessions heard from since the last call, and forgets them.
func (t *Tracker) Drain() []int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	sessions := make([]int64, 0, len(t.heard))
	for session := range t.heard {
		sessions = append(sessions, session)
	}
	clear(t.heard)
	return sessions
}

// Deadline returns when a session will have been silent for timeout. The silence
// of one that has never been heard starts at now.
func (t *Tracker) Deadline(session int64, timeout time.Duration, now time.Time) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	heard, ok := t.heard[session]
	if !ok {
		heard, t.heard[session] = now, now
	}
	return heard.Add(timeout)
}

// Doom reports whether the session had been silent for timeout at the given
// time and has been since. If so, every later Touch fails.
func (t *Tracker) Doom(session int64, timeout time.Duration, at time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	heard, ok := t.heard[session]
	if !ok || t.doomed[session] || at.Sub(heard) < timeout {
		return false
	}
	t.doomed[session] = true
	return true
}

// Forget drops a session that has ended.
func (t *Tracker) Forget(session int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.heard, session)
	delete(t.doomed, session)
}

// Prune drops what late news has recorded about sessions that are not live.
func (t *Tracker) Prune(live func(session int64) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for session := range t.heard {
		if !live(session) {
			delete(t.heard, session)
		}
	}
}

// Reset forgets everything, so that every session starts a whole timeout afresh.
func (t *Tracker) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.heard)
	clear(t.doomed)
}
