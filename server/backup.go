package server

import (
	"bufio"
	"io"
	"slices"
	"time"

	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/internal/zkwire"
)

// backupPieceBytes is the most that one reply to a backup carries.
const backupPieceBytes = 128 << 10

// backup answers the zkwire.OpBackup at the front of the input. The pipeline is
// empty, and no lock is held.
func (c *conn) backup() error {
	s := c.server
	payload, _ := c.in.Peek(s.cfg.MaxFrameBytes)
	d := zkwire.NewDecoder(payload)
	w := backupWriter{conn: c, xid: d.Int32()}
	c.in.Discard()
	// One at a time, since each keeps an old version of the tree alive.
	if !s.backingUp.TryLock() {
		return w.reply(zkwire.QuotaExceeded, nil)
	}
	defer s.backingUp.Unlock()
	if err := s.replica.Confirm(c.ctx, c.term.Term); err != nil {
		return err
	}
	var view io.WriterTo
	s.mu.Lock()
	if s.tree.HidesNothingFrom(&c.login.Caller) {
		view, w.zxid = s.tree.Snapshot(), s.tree.Zxid()
	}
	s.mu.Unlock()
	if view == nil {
		return w.reply(zkwire.NoAuth, nil)
	}
	pieces := bufio.NewWriterSize(&w, backupPieceBytes)
	if _, err := view.WriteTo(pieces); err != nil {
		return err
	}
	if err := pieces.Flush(); err != nil {
		return err
	}
	return w.reply(zkwire.OK, nil)
}

type backupWriter struct {
	*conn
	xid  int32
	zxid int64
}

func (w *backupWriter) Write(b []byte) (int, error) {
	for piece := range slices.Chunk(b, backupPieceBytes) {
		if err := w.reply(zkwire.OK, piece); err != nil {
			return 0, err
		}
	}
	return len(b), nil
}

// reply waits for room. The client cannot be heard meanwhile, so it is reading
// that keeps its session alive.
func (w *backupWriter) reply(code zkwire.Code, piece []byte) error {
	for w.stallIfFull() {
		if err := w.await(); err != nil {
			return err
		}
	}
	w.mu.Lock()
	closed := w.closed
	if !closed {
		start := w.beginReply(w.xid, w.zxid)
		w.out = append(w.out, piece...)
		w.endReply(start, code)
	}
	w.mu.Unlock()
	if closed || !w.server.liveness.Touch(w.session, time.Now()) {
		return errSessionEnded
	}
	w.flushReplies()
	return nil
}

// followRestore does what the outcome of a zkwire.OpRestore asks of this member.
func (m *machine) followRestore(outbid uint32, replaced bool) {
	if outbid != 0 && m.term.leading() {
		// Not from here: the replica is never called with mu held.
		m.routines.Go(func() { m.replica.Outbid(outbid) })
	}
	if replaced && m.term.Serving() {
		m.log.Warn("the tree was replaced by a backup, and every session has ended")
		m.liveness.Reset()
		wakeup.Send(m.newDeadline)
	}
	if replaced {
		m.closeSessions()
	}
}
