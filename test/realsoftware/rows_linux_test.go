package realsoftware

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/internal/wakeup"
)

var errRowLost = errors.New("an acknowledged row is missing")

// A load inserts numbered rows, and repeats each insert until it is acknowledged.
type load struct {
	*rig
	// stop returns once each writer's last row is acknowledged.
	stop func()
	// progress counts the acknowledged rows of each writer.
	progress []atomic.Int64
	// last is the highest row. After stop, all from 1 up to it are acknowledged.
	last     atomic.Int64
	failures atomic.Int64
}

// startLoad runs a writer for each way to insert.
func (r *rig) startLoad(inserts ...func(row int64) error) *load {
	const pace = 100 * time.Millisecond
	l := &load{rig: r, progress: make([]atomic.Int64, len(inserts))}
	working, stop := context.WithCancel(r.t.Context())
	var writers sync.WaitGroup
	r.t.Cleanup(writers.Wait)
	var active atomic.Int64
	active.Store(int64(len(inserts)))
	for i, insert := range inserts {
		writers.Go(func() {
			defer active.Add(-1)
			for wakeup.Sleep(working, pace) {
				for row := l.last.Add(1); insert(row) != nil && wakeup.Sleep(r.t.Context(), pace); {
					l.failures.Add(1)
				}
				l.progress[i].Add(1)
			}
		})
	}
	l.stop = func() {
		stop()
		r.await("the writers have finished", func() error { return expect("writers at work", active.Load(), 0) })
		r.t.Logf("%d rows were acknowledged, and %d tries failed", l.last.Load(), l.failures.Load())
	}
	return l
}

func (l *load) awaitProgress() {
	const rows = 20
	for i := range l.progress {
		goal := l.progress[i].Load() + rows
		l.await("inserts succeed", func() error { return expect("rows to go", max(goal-l.progress[i].Load(), 0), 0) })
	}
}

// audit requires that a table has each acknowledged row once, and no other.
func (l *load) audit(read func() ([]int64, error)) error {
	rows, err := read()
	if err != nil {
		return err
	}
	slices.Sort(rows)
	for row := int64(1); row <= l.last.Load(); row++ {
		if _, found := slices.BinarySearch(rows, row); !found {
			return fmt.Errorf("%w: %d", errRowLost, row)
		}
	}
	return expect("the number of rows", int64(len(rows)), l.last.Load())
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}
