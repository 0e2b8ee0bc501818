package idgen

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
)

// Unless its size is fixed, a block is sized to last about blockLife.
const (
	minBlock, maxBlock = 1 << 10, 1 << 28
	blockLife          = 10 * time.Second
)

// WithBlockSize fixes how many IDs [Blocks] reserves at a time. By default it
// starts at 1,024 and follows demand, so that a block lasts about ten seconds.
// A larger one rides out a longer outage, and wastes more IDs at a restart.
func WithBlockSize(n int64) Option { return func(s *settings) { s.blockSize = n } }

// Blocks hands out unique IDs from memory. It reserves the next block in the
// background when half of one is used, so callers seldom wait. A block is the
// process's for good, so no outage or lost session can take it away.
//
// It is safe for concurrent use and needs no closing. It can share a path with
// a [Sequence], and they never give the same ID.
type Blocks struct {
	sequence *Sequence
	client   *core.Client
	closed   <-chan struct{}
	fixed    int64
	current  atomic.Pointer[block]

	mu    sync.Mutex
	ahead *fetch // the block after current, if it has been asked for
}

type block struct {
	first, size int64
	began       time.Time
	used        atomic.Int64 // may pass size
}

type fetch struct {
	block block
	err   error
	done  chan struct{}
}

// NewBlocks returns a generator on the counter at path, which the first call creates.
func NewBlocks(client *recipes.Client, path string, options ...Option) *Blocks {
	g := &Blocks{sequence: NewSequence(client, path, options...), client: core.Of(client), fixed: apply(options).blockSize}
	if g.fixed < 0 || g.fixed > MaxReserve {
		g.sequence.invalid = fmt.Errorf("%w: a block has 1 to %d IDs, not %d", backend.ErrInvalid, int64(MaxReserve), g.fixed)
	}
	g.closed = g.client.Done()
	g.current.Store(&block{})
	return g
}

// Next returns an ID, greater than those it returned before the call. It takes
// no lock and allocates nothing, and looks at ctx only if it must wait for a block.
func (g *Blocks) Next(ctx context.Context) (int64, error) {
	for {
		select {
		case <-g.closed:
			return 0, failed("next ID", g.sequence.path, core.ErrClosed)
		default:
		}
		b := g.current.Load()
		if i := b.used.Add(1) - 1; i < b.size {
			if i == b.size/2 {
				g.fetchAfter(b)
			}
			return b.first + i, nil
		}
		if err := g.replace(ctx, b); err != nil {
			return 0, err
		}
	}
}

// fetchAfter returns the fetch of b's successor, or nil if that is in use already.
func (g *Blocks) fetchAfter(b *block) *fetch {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.current.Load() != b {
		return nil
	}
	if g.ahead == nil {
		f := &fetch{block: block{size: g.sizeAfter(b)}, done: make(chan struct{})}
		g.ahead = f
		if !g.client.Go(func(context.Context) { g.fill(f) }) {
			f.err = failed("next ID", g.sequence.path, core.ErrClosed)
			close(f.done)
		}
	}
	return g.ahead
}

func (g *Blocks) sizeAfter(b *block) int64 {
	if g.fixed > 0 {
		return g.fixed
	}
	// Growth is limited, so that a short burst does not waste millions of IDs.
	demand := float64(b.size/2) * blockLife.Seconds() / max(time.Since(b.began).Seconds(), 1e-6)
	return max(minBlock, min(int64(demand), 8*b.size, maxBlock))
}

func (g *Blocks) fill(f *fetch) {
	defer close(f.done)
	if f.block.first, f.err = g.sequence.Reserve(context.Background(), f.block.size); f.err != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.ahead = nil // the error is for those who wait now; later calls try again
	}
}

// replace waits for the block after the spent one.
func (g *Blocks) replace(ctx context.Context, spent *block) error {
	f := g.fetchAfter(spent)
	if f == nil {
		return nil
	}
	select {
	case <-f.done:
	case <-ctx.Done():
		return failed("next ID", g.sequence.path, ctx.Err())
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if f.err == nil && g.ahead == f {
		f.block.began, g.ahead = time.Now(), nil
		g.current.Store(&f.block)
	}
	return f.err
}
