// Package counter has an atomic int64 and a small shared value, both of which
// can be watched.
//
// Every operation is atomic across all processes, and a read sees every write
// acknowledged before it. A write is applied once even if its reply is lost. It
// fails with [recipes.ErrUnknownOutcome] only if the context ends before that
// can be learned; after any other error it was not applied.
//
// Writers that meet try again, so contention slows all of them, in no fair
// order. For unique numbers at speed, use package idgen. A node that is deleted,
// or lost with its servers, starts again from its initial value, and a write
// under way at that moment may be made on the old one.
//
// A [Counter] is stored as Curator's DistributedAtomicLong stores one, and a
// [Value] as its SharedValue does.
package counter

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
)

// ErrOverflow means that a sum does not fit an int64. The counter is unchanged.
var ErrOverflow = errors.New("the sum does not fit an int64")

// A Counter is an int64 that starts at zero. Share one among goroutines: they
// then take turns instead of racing each other.
type Counter struct {
	value *Value
}

// New returns the counter at path. Its node is made by the first write. If
// the node holds something else, calls fail with [recipes.ErrFormat].
func New(client *recipes.Client, path string) *Counter {
	return &Counter{value: NewValue(client, path, nil)}
}

func encode(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func (c *Counter) decode(data []byte) (int64, error) {
	switch len(data) {
	case 0:
		return 0, nil
	case 8:
		return int64(binary.BigEndian.Uint64(data)), nil
	}
	return 0, core.Named("counter", c.value.path, fmt.Errorf("%w: it has %d bytes, and a counter 8", recipes.ErrFormat, len(data)))
}

// Get returns the count.
func (c *Counter) Get(ctx context.Context) (int64, error) {
	data, err := c.value.Get(ctx)
	if err != nil {
		return 0, err
	}
	return c.decode(data)
}

// Add adds delta, which may be negative, and returns the new count.
func (c *Counter) Add(ctx context.Context, delta int64) (int64, error) {
	return c.Update(ctx, func(n int64) (int64, error) {
		if sum := n + delta; (sum > n) == (delta > 0) {
			return sum, nil
		}
		return 0, core.Named("counter", c.value.path, fmt.Errorf("%w: %d + %d", ErrOverflow, n, delta))
	})
}

// Set replaces the count.
func (c *Counter) Set(ctx context.Context, n int64) error {
	_, err := c.Update(ctx, func(int64) (int64, error) { return n, nil })
	return err
}

// CompareAndSwap sets the count to next if it is old, and reports whether it did.
func (c *Counter) CompareAndSwap(ctx context.Context, old, next int64) (bool, error) {
	return swapped(c.Update(ctx, func(n int64) (int64, error) {
		if n != old {
			return 0, errDiffers
		}
		return next, nil
	}))
}

// Update is [Value.Update] for the count.
func (c *Counter) Update(ctx context.Context, change func(n int64) (int64, error)) (int64, error) {
	data, err := c.value.Update(ctx, func(data []byte) ([]byte, error) {
		n, err := c.decode(data)
		if err == nil {
			n, err = change(n)
		}
		return encode(n), err
	})
	if err != nil {
		return 0, err
	}
	return c.decode(data)
}

// Watch yields the count, and again whenever it differs. It lasts and ends as
// [recipes.Client.Watch] does, or with [recipes.ErrFormat].
func (c *Counter) Watch(ctx context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		var last *int64
		for data, err := range c.value.Watch(ctx) {
			var n int64
			if err == nil {
				n, err = c.decode(data)
			}
			if err == nil && last != nil && *last == n { // no node and a stored zero
				continue
			}
			if last = &n; !yield(n, err) || err != nil {
				return
			}
		}
	}
}
