package lock_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/recipestest"
)

// These tests run on real time, because fake time stops for a blocked mutex.

const shortTimeout = 2 * time.Second

func TestNestedHoldsEndAtTheDeadline(t *testing.T) {
	t.Parallel()
	c := recipestest.NewClient(t, recipes.WithSessionTimeout(shortTimeout))
	var ended []<-chan struct{}
	var nest func(ctx context.Context) error
	nest = func(ctx context.Context) error {
		// Holds end in any order, so with several an inner one is likely first.
		if ended = append(ended, ctx.Done()); len(ended) <= 16 {
			return lock.NewMutex(c.Client, fmt.Sprint(path, len(ended))).Do(ctx, func(ctx context.Context, _ *lock.Hold) error {
				return nest(ctx)
			})
		}
		c.Partition()
		for _, done := range ended[1:] {
			<-done
		}
		return nil
	}
	result := make(chan error, 1)
	go func() { result <- nest(t.Context()) }()
	check.Is(t, check.Receive(t, result), recipes.ErrHoldLost)
}

// A stuckLog blocks its writers while it is locked, as a full pipe does.
type stuckLog struct{ sync.Mutex }

func (l *stuckLog) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return len(line), nil
}

func TestHoldsEndWhileTheLogIsStuck(t *testing.T) {
	t.Parallel()
	var log stuckLog
	c := recipestest.NewClient(t, recipes.WithSessionTimeout(shortTimeout), recipes.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	var ended []<-chan struct{}
	for i := range 2 {
		ended = append(ended, check.Must(lock.NewMutex(c.Client, fmt.Sprint(path, i)).Lock(t.Context()))(t).Context().Done())
	}
	log.Lock()
	defer log.Unlock()
	c.Partition()
	for _, done := range ended {
		check.Receive(t, done)
	}
}
