package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/conclave-go/conclave/internal/outlet"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/internal/zkwire"
	"github.com/conclave-go/conclave/server/internal/auth"
	"github.com/conclave-go/conclave/server/internal/frame"
	"github.com/conclave-go/conclave/server/internal/tree"
	"github.com/conclave-go/conclave/server/internal/watch"
)

const (
	// pauseOutputBytes of unsent output stop a connection's requests being read.
	pauseOutputBytes = 256 << 10
	// What piles up beyond that, mostly events, is its backlog. It is closed at
	// maxBacklog, or at minBacklog once the backlogs of all add up to maxTotalBacklog.
	minBacklog      = 1 << 20
	maxBacklog      = 32 << 20
	maxTotalBacklog = 128 << 20
	// keepOutputBytes is the largest output buffer that a connection holds on to.
	keepOutputBytes = 64 << 10
	// lingerTime is how long a closing connection has to take its last replies.
	lingerTime = time.Second
)

// A misuse is a reason for closing a connection that an operator should hear of.
type misuse struct{ error }

var errSlowClient = misuse{errors.New("the client does not read its events")}

// A conn is one client's connection. One goroutine reads and handles its
// requests, and writes the replies that it makes. Output that comes from the log
// is offered to the socket, and what that does not take is left to a goroutine
// started for the purpose, so that a slow client never holds up anyone else.
type conn struct {
	hasDescriptor bool // unlike a connection in memory

	server *Server
	id     uint64 // the tag of its proposals
	socket net.Conn
	outlet outlet.Outlet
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
	greeting   zkwire.ConnectResponse
	login      auth.Login
	watcher    watch.Watcher[*conn]

	mu        sync.Mutex
	pipeline  pipeline
	out       []byte // whole frames, waiting to be written, but for their loans
	loans     []loan // in out
	lentBytes int    // their sum
	writing   []loan // in the write under way
	spare     []byte
	backlog   int64 // in out, and in the write under way
	flushing  bool  // some goroutine is writing, or is about to
	stalled   bool  // the reader waits on wake
	closed    bool
	traffic   Traffic
	last      lastRequest
}

func (c *conn) serve() {
	err := c.handshake()
	if err == nil {
		err = c.serveRequests()
	}
	c.close(err)
	c.server.forget(c)
	err = context.Cause(c.ctx)
	if errors.As(err, &misuse{}) || errors.Is(err, frame.ErrTooLarge) || errors.Is(err, frame.ErrStaging) {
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
// has become the writer, and must call offerOutput.
func (c *conn) claimFlush() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flushing || c.unsent() == 0 {
		return false
	}
	c.flushing = true
	return true
}

func (c *conn) flushInBackground() { c.server.routines.Go(c.flush) }

// offerOutput is a flush that never waits for the client.
func (c *conn) offerOutput() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.out) <= keepOutputBytes && len(c.loans) == 0 {
		c.out = c.out[:copy(c.out, c.out[c.outlet.Offer(c.out):])]
	}
	if c.unsent() > 0 || c.closed {
		c.flushInBackground()
		return
	}
	c.flushing = false
	c.rouse()
}

// flush writes until there is no output left.
func (c *conn) flush() {
	c.mu.Lock()
	for c.unsent() > 0 {
		c.writeOnce()
		c.rouse() // a stream of events may keep this loop going for good
	}
	c.addBacklog(-c.backlog)
	closed := c.closed
	c.flushing = closed // nobody writes after the last flush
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
	if c.flushing || c.unsent() == 0 {
		return
	}
	c.flushing = true
	if len(c.out) <= keepOutputBytes && len(c.loans) == 0 {
		c.writeOnce()
	}
	if c.unsent() > 0 || c.closed {
		c.flushInBackground()
		return
	}
	c.flushing = false
	c.rouse()
}

// writeOnce writes the output so far. It needs c.mu, and releases it meanwhile.
func (c *conn) writeOnce() {
	batch, loans, backlog := c.out, c.loans, c.backlog
	c.discardOutput()
	c.out, c.spare, c.writing = c.spare, nil, loans
	c.mu.Unlock()
	var err error
	if len(loans) == 0 {
		_, err = c.socket.Write(batch)
	} else {
		err = c.writeWithLoans(batch, loans)
	}
	c.mu.Lock()
	c.writing = nil
	c.addBacklog(-backlog)
	if err != nil {
		c.closeLocked(err)
		c.discardOutput()
	} else if cap(batch) <= keepOutputBytes {
		c.spare = batch[:0]
	}
}

// rouse wakes a stalled reader. It needs c.mu.
func (c *conn) rouse() {
	if c.stalled {
		c.stalled = false
		wakeup.Send(c.wake)
	}
}

// notify queues an event.
func (c *conn) notify(event *tree.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queueEvent(c.server.tree.Zxid(), event.Type, event.Path)
}

// queueEvent needs c.mu.
func (c *conn) queueEvent(zxid int64, event zkwire.EventType, path string) {
	if c.closed {
		return
	}
	before := c.unsent()
	c.out = zkwire.AppendEvent(c.out, zxid, event, path)
	c.traffic.Sent++
	c.limitBacklog(before)
}

// limitBacklog follows output that could not wait for room, and gives up on a
// client that is too far behind. It needs c.mu, and what was unsent before.
func (c *conn) limitBacklog(before int) {
	if before < pauseOutputBytes || c.closed {
		return
	}
	c.addBacklog(int64(c.unsent() - before))
	if c.backlog > maxBacklog || c.backlog > minBacklog && c.server.backlog.Load() > maxTotalBacklog {
		c.discardOutput()
		c.closeLocked(errSlowClient)
	}
}

// addBacklog needs c.mu.
func (c *conn) addBacklog(bytes int64) {
	if bytes != 0 {
		c.backlog += bytes
		c.server.backlog.Add(bytes)
	}
}

// beginReply and endReply enclose the appending of a reply's body to c.out. They need c.mu.
func (c *conn) beginReply(xid int32, zxid int64) (start int) {
	start = len(c.out)
	c.out = zkwire.BeginReply(c.out, xid, zxid)
	return start
}

func (c *conn) endReply(start int, code zkwire.Code) {
	c.out = zkwire.EndReply(c.out, start, code)
	if len(c.loans) > 0 {
		c.settleLoans(start, code)
	}
	c.traffic.Sent++
}
