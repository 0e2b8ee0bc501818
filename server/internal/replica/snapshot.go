package replica

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/conclave-go/conclave/server/internal/zab"
)

// A snapshot goes to a peer in chunks, and only a few wait for the link at a time.
const (
	chunkBytes          = 256 << 10
	transferWindowBytes = 4 * chunkBytes
)

var errAbandoned = errors.New("the snapshot is no longer wanted")

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

// untilStopped is a view that gives up once the member stops.
type untilStopped struct {
	r    *Replica
	view io.WriterTo
}

func (u untilStopped) WriteTo(w io.Writer) (int64, error) {
	return u.view.WriteTo(writerFunc(func(b []byte) (int, error) {
		if u.r.ctx.Err() != nil {
			return 0, errAbandoned
		}
		return w.Write(b)
	}))
}

func (r *Replica) saveSnapshot(at Zxid, view io.WriterTo) {
	err := r.store.SaveSnapshot(at, untilStopped{r, view})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.snapshotting = false
	if err != nil && !errors.Is(err, errAbandoned) {
		r.stop(fmt.Errorf("save a snapshot: %w", err))
	}
}

func (r *Replica) sendSnapshot(t zab.Transfer, view io.WriterTo) {
	_, err := view.WriteTo(writerFunc(func(b []byte) (int, error) {
		for chunk := range slices.Chunk(b, chunkBytes) {
			if err := r.sendChunk(t, bytes.Clone(chunk)); err != nil {
				return 0, err
			}
		}
		return len(b), nil
	}))
	if err == nil {
		err = r.sendChunk(t, nil)
	}
	if err != nil && !errors.Is(err, errAbandoned) {
		r.fail(fmt.Errorf("send a snapshot to member %d: %w", t.To, err))
	}
}

func (r *Replica) sendChunk(t zab.Transfer, chunk []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.stopped && r.node.Wanted(t) {
		if r.node.QueuedBytes(t.To) < transferWindowBytes {
			r.node.Stream(t, chunk)
			r.notify()
			return nil
		}
		r.changed.Wait()
	}
	return errAbandoned
}
