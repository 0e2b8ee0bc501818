package liveness

import (
	"testing"
	"time"
)

// The reporter of a term that has ended may take the news and leave.
func TestNewsThatNobodyDrainedComesAgain(t *testing.T) {
	tracker := New()
	for round := range 2 {
		tracker.Touch(1, time.Now())
		select {
		case <-tracker.News():
		default:
			t.Fatalf("no news of touch %d", round)
		}
	}
}
