// Package wakeup has the two ways in which a waiting goroutine is woken: by the
// clock, and by another goroutine.
package wakeup

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Send wakes the goroutine that waits on a channel with room for one. It never
// blocks: calls that come before the goroutine looks count as one.
func Send(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
