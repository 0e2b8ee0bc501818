// Package frame cuts a connection's bytes into length-prefixed frames, many to
// a read, and bounds the memory that unfinished frames can hold.
package frame

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	headerSize = 4
	// A connection's own buffer starts small and grows while reads fill it.
	minBuffer = 1 << 10
	maxBuffer = 32 << 10
	// While others wait for the budget, a large frame must advance by minProgress
	// in every progressWindow, or its connection is given up.
	progressWindow = 500 * time.Millisecond
	minProgress    = 8 << 10
)

var (
	// ErrTooLarge reports a frame whose length is negative or over the limit.
	ErrTooLarge = errors.New("frame too large")
	// ErrStalled reports a large frame that stopped arriving while others needed its memory.
	ErrStalled = errors.New("a large frame stalled while others waited")
)

// A Budget is the memory that a server's connections share for frames too large
// for their own buffers.
type Budget struct {
	bytes   *semaphore.Weighted
	waiting atomic.Int32
}

// NewBudget returns a budget that holds at least two frames of maxFrame bytes.
func NewBudget(maxFrame int) *Budget {
	return &Budget{bytes: semaphore.NewWeighted(int64(max(16<<20, 2*(maxFrame+headerSize))))}
}

// A Reader reads frames from one connection. It is not safe for concurrent use.
type Reader struct {
	conn       net.Conn
	budget     *Budget
	buf        []byte
	start, end int // of the bytes not yet discarded
	borrowed   int // from the budget, while buf holds one large frame
}

// NewReader returns a Reader of conn. Call Close when done with it.
func NewReader(conn net.Conn, budget *Budget) *Reader { return &Reader{conn: conn, budget: budget} }

// Prefix waits for the next four bytes and returns them without consuming them.
func (r *Reader) Prefix() ([]byte, error) {
	for r.end-r.start < headerSize {
		if err := r.read(headerSize); err != nil {
			return nil, err
		}
	}
	return r.buf[r.start:][:headerSize], nil
}

// Wait blocks until Peek has a frame. It calls progress from time to time while
// a large one is arriving.
func (r *Reader) Wait(ctx context.Context, limit int, progress func()) error {
	prefix, err := r.Prefix()
	if err != nil {
		return err
	}
	length := binary.BigEndian.Uint32(prefix)
	if uint64(length) > uint64(limit) {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, int32(length), limit)
	}
	size := headerSize + int(length)
	if r.end-r.start < size && size > maxBuffer {
		return r.readLarge(ctx, size, progress)
	}
	for r.end-r.start < size && err == nil {
		err = r.read(size)
	}
	return err
}

// Peek returns the payload of the next frame, if all of it has arrived and it is
// within limit. The bytes are valid until the next Wait.
func (r *Reader) Peek(limit int) ([]byte, bool) {
	held := r.buf[r.start:r.end]
	if len(held) < headerSize {
		return nil, false
	}
	length := binary.BigEndian.Uint32(held)
	if uint64(length) > uint64(min(limit, len(held)-headerSize)) {
		return nil, false
	}
	return held[headerSize:][:length], true
}

// Discard drops the frame that Peek returned.
func (r *Reader) Discard() {
	r.start += headerSize + int(binary.BigEndian.Uint32(r.buf[r.start:]))
	if r.borrowed > 0 {
		r.Close()
	}
}

// Close returns the reader's memory.
func (r *Reader) Close() {
	if r.borrowed > 0 {
		r.budget.bytes.Release(int64(r.borrowed))
	}
	r.buf, r.start, r.end, r.borrowed = nil, 0, 0, 0
}

// Large reports whether the next frame is too large for the connection's own
// buffer. It needs the frame's Prefix to have arrived.
func (r *Reader) Large() bool {
	return binary.BigEndian.Uint32(r.buf[r.start:]) > maxBuffer-headerSize
}

// read reads once, into a buffer with room for size bytes.
func (r *Reader) read(size int) error {
	buf := r.buf
	if r.end == len(buf) || size > len(buf) {
		if grown := min(max(2*len(buf), size, minBuffer), maxBuffer); grown != len(buf) {
			buf = make([]byte, grown)
		}
	}
	r.buf, r.start, r.end = buf, 0, copy(buf, r.buf[r.start:r.end])
	n, err := r.conn.Read(r.buf[r.end:])
	if r.end += n; n > 0 {
		return nil
	}
	return err
}

func (r *Reader) readLarge(ctx context.Context, size int, progress func()) error {
	if !r.budget.bytes.TryAcquire(int64(size)) {
		r.budget.waiting.Add(1)
		err := r.budget.bytes.Acquire(ctx, int64(size))
		r.budget.waiting.Add(-1)
		if err != nil {
			return err
		}
	}
	buf := make([]byte, size)
	r.buf, r.start, r.end, r.borrowed = buf, 0, copy(buf, r.buf[r.start:r.end]), size
	for r.end < size {
		before := r.end
		if err := r.readUntil(time.Now().Add(progressWindow)); err != nil {
			return err
		}
		if r.end < size && r.end-before < minProgress && r.budget.waiting.Load() > 0 {
			return ErrStalled
		}
		if r.end > before {
			progress()
		}
	}
	return r.conn.SetReadDeadline(time.Time{})
}

func (r *Reader) readUntil(deadline time.Time) error {
	err := r.conn.SetReadDeadline(deadline)
	for r.end < len(r.buf) && err == nil {
		var n int
		n, err = r.conn.Read(r.buf[r.end:])
		r.end += n
	}
	if r.end == len(r.buf) || errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}
