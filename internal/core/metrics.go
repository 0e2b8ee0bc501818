package core

import (
	"time"

	"github.com/conclave-go/conclave/backend"
)

// Metrics is recipes.Metrics, which documents it.
type Metrics struct {
	StateChanged func(state backend.State)
	Retried      func()
	Granted      func(kind, path string, waited time.Duration)
	Ended        func(kind, path string, held time.Duration, lost bool)
	QueueDepth   func(path string, depth int)
}

func (m *Metrics) fill() {
	if m.StateChanged == nil {
		m.StateChanged = func(backend.State) {}
	}
	if m.Retried == nil {
		m.Retried = func() {}
	}
	if m.Granted == nil {
		m.Granted = func(string, string, time.Duration) {}
	}
	if m.Ended == nil {
		m.Ended = func(string, string, time.Duration, bool) {}
	}
	if m.QueueDepth == nil {
		m.QueueDepth = func(string, int) {}
	}
}
