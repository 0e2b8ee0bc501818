package server

import (
	"sync"
	"time"
)

// warningsPerMinute limits the warnings that clients can cause, so that none
// can fill the log.
const warningsPerMinute = 60

type throttle struct {
	mu            sync.Mutex
	since         time.Time
	sent, skipped int
}

// warn logs something that a client did.
func (s *Server) warn(message string, args ...any) {
	t := &s.warnings
	t.mu.Lock()
	if now := time.Now(); now.Sub(t.since) >= time.Minute {
		t.since, t.sent = now, 0
	}
	if t.sent == warningsPerMinute {
		t.skipped++
		t.mu.Unlock()
		return
	}
	if t.skipped > 0 {
		args = append(args, "skipped_warnings", t.skipped)
	}
	t.sent, t.skipped = t.sent+1, 0
	t.mu.Unlock()
	s.log.Warn(message, args...)
}
