package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/conclave-go/conclave/server/internal/auth"
	"github.com/conclave-go/conclave/server/internal/frame"
	"github.com/conclave-go/conclave/server/internal/tree"
	"github.com/conclave-go/conclave/server/internal/watch"
	"github.com/conclave-go/conclave/server/internal/wire"
)

const (
	// pauseOutputBytes of unsent output stop a connection's requests being read.
	pauseOutputBytes = 256 << 10
	// maxOutputBytes of it close the connection. Only events can pile up that far.
	maxOutputBytes = 32 << 20
	// keepOutputBytes is the largest output buffer that a connection holds on to.
	keepOutputBytes = 64 << 10
	// lingerTime is how long a closing connection has to take its last replies.
	lingerTime = time.Second
)

// A misuse is a reason for closing a connection that an operator should hear of.
type misuse struct{ error }

var errSlowClient = misuse{errors.New("the client does not read its events")}

// A conn is one client's connection. One goroutine reads and handles its
// requests. Its output is written by that goroutine, or by one started for the
// purpose when the output comes from the log, so that a slow client never holds
// up anyone else.
type conn struct {
	server *Server
	id     uint64 // the tag of its proposals
	socket net.Conn
	ip     netip.Addr // zero unless the socket is TCP
	opened time.Time
	ctx    context.Context
	cancel context.CancelCauseFunc
	wake   chan struct{} // tells a stalled reader to look again

	// Only the reader uses these.
	in        *frame.Reader
	proposals [][]byte // entries to submit once the locks are released; nil is a sync

	// These change under server.mu: held for writing, or for reading by the reader.
	term       *term // nil until the handshake
	session    int64
	generation int64
	timeout    time.Duration
	greeting   wire.ConnectResponse
	login      auth.Login
	watcher    watch.Watcher[*conn]

	mu       sync.Mutex
	pipeline pipeline
	out      []byte // whole frames, waiting to be written
	spare    []byte
	flushing bool // some goroutine is writing, or is about to
	stalled  bool // the reader waits on wake
	closed   bool
	traffic  Traffic
	last     lastRequest
}

func (c *conn) serve() {
	err := c.handshake()
	if err == nil {
		err = c.serveRequests()
	}
	c.close(err)
	c.in.Close()
	c.server.forget(c)
	err = context.Cause(c.ctx)
	if errors.As(err, &misuse{}) || errors.Is(err, frame.ErrTooLarge) || errors.Is(err, frame.ErrStalled) {
		c.server.warn("closed a connection", "client", c.socket.RemoteAddr(), "session", sessionID(c.session), "reason", err)
	} else {
		c.server.log.Debug("a connection ended", "client", c.socket.RemoteAddr(), "session", sessionID(c.session), "reason", err)
	}
}

// close takes no more requests or output, and closes the socket once what is
// already queued has been written. It does not wait.
func (c *conn) close(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked(reason)
}

func (c *conn) closeLocked(reason error) {
	if c.closed {
		return
	}
	c.closed = true
	c.cancel(reason)
	_ = c.socket.SetWriteDeadline(time.Now().Add(lingerTime)) // fails only if the socket is already gone
	if !c.flushing {
		c.flushing = true
		c.flushInBackground()
	}
}

// claimFlush reports whether there is output and no writer. If so, the caller
// has become the writer, and must call flushInBackground.
func (c *conn) claimFlush() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flushing || len(c.out) == 0 {
		return false
	}
	c.flushing = true
	return true
}

func (c *conn) flushInBackground() { c.server.routines.Go(c.flush) }

// flush writes until there is no output left.
func (c *conn) flush() {
	c.mu.Lock()
	for len(c.out) > 0 {
		c.writeOnce()
	}
	closed := c.closed
	c.flushing = closed // nobody writes after the last flush
	c.rouse()
	c.mu.Unlock()
	if closed {
		c.socket.Close()
	}
}

// flushReplies is the reader's flush. It saves a goroutine's wake-up in the
// usual case, but leaves long work to one, so that pings are still read.
func (c *conn) flushReplies() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flushing || len(c.out) == 0 {
		return
	}
	c.flushing = true
	if len(c.out) <= keepOutputBytes {
		c.writeOnce()
	}
	if len(c.out) > 0 || c.closed {
		c.flushInBackground()
		return
	}
	c.flushing = false
	c.rouse()
}

// writeOnce writes the output so far. It needs c.mu, and releases it meanwhile.
func (c *conn) writeOnce() {
	batch := c.out
	c.out, c.spare = c.spare, nil
	c.mu.Unlock()
	_, err := c.socket.Write(batch)
	c.mu.Lock()
	if err != nil {
		c.closeLocked(err)
		c.out = nil
	} else if cap(batch) <= keepOutputBytes {
		c.spare = batch[:0]
	}
}

// rouse wakes a stalled reader. It needs c.mu.
func (c *conn) rouse() {
	if c.stalled {
		c.stalled = false
		signal(c.wake)
	}
}

// notify queues an event.
func (c *conn) notify(event *tree.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queueEvent(c.server.tree.Zxid(), event.Type, event.Path)
}

// queueEvent needs c.mu.
func (c *conn) queueEvent(zxid int64, event wire.EventType, path string) {
	if c.accepting() {
		c.out = wire.AppendEvent(c.out, zxid, event, path)
		c.traffic.Sent++
	}
}

// accepting reports whether more output may be queued, and gives up on a client
// that is too far behind. It needs c.mu.
func (c *conn) accepting() bool {
	if len(c.out) > maxOutputBytes && !c.closed {
		c.out = nil
		c.closeLocked(errSlowClient)
	}
	return !c.closed
}

// beginReply and endReply enclose the appending of a reply's body to c.out. They need c.mu.
func (c *conn) beginReply(xid int32, zxid int64) (start int) {
	start = len(c.out)
	c.out = wire.BeginReply(c.out, xid, zxid)
	return start
}

func (c *conn) endReply(start int, code wire.Code) {
	c.out = wire.EndReply(c.out, start, code)
	c.traffic.Sent++
}
