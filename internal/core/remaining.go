package core

import "time"

// Remaining is how long the session's holds last if it is not proven alive
// again. It lets another process enforce the deadline while this one is paused.
func (s *Session) Remaining() time.Duration { return s.lease.remaining() }
