package idgen

import "time"

// WithClock replaces the wall clock.
func WithClock(now func() time.Time) SnowflakeOption {
	return func(s *snowflakeSettings) { s.now = now }
}
