package core

import "time"

// NotYet is for the length of a timer that may be due already. Inside
// testing/synctest, Go 1.26 runs such a timer on the goroutine that touches it,
// and two at once crash the race detector. An unattended ticker does the same.
func NotYet(d time.Duration) time.Duration { return max(d, time.Nanosecond) }
