package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// window is how many unread bytes stall a writer.
const window = 256 << 10

// A stream carries bytes one way.
type stream struct {
	mu                          sync.Mutex
	changed                     sync.Cond
	unread                      bytes.Buffer
	readerClosed, writerClosed  bool
	readDeadline, writeDeadline time.Time
}

func newStream() *stream {
	s := new(stream)
	s.changed.L = &s.mu
	return s
}

func (s *stream) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

func (s *stream) wait(deadline time.Time) {
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), func() { s.update(func() {}) }).Stop()
	}
	s.changed.Wait()
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.readerClosed:
			return 0, net.ErrClosed
		case passed(s.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case s.unread.Len() > 0:
			s.changed.Broadcast()
			return s.unread.Read(p)
		case s.writerClosed:
			return 0, io.EOF
		}
		s.wait(s.readDeadline)
	}
}

// write takes p whole once there is room, so concurrent writes never mix.
func (s *stream) write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.writerClosed:
			return 0, net.ErrClosed
		case s.readerClosed:
			return 0, io.ErrClosedPipe
		case passed(s.writeDeadline):
			return 0, os.ErrDeadlineExceeded
		case s.unread.Len() < window:
			s.changed.Broadcast()
			return s.unread.Write(p)
		}
		s.wait(s.writeDeadline)
	}
}

type conn struct {
	in, out       *stream
	local, remote address
}

func pipe(a, b address) (net.Conn, net.Conn) {
	toA, toB := newStream(), newStream()
	return &conn{toA, toB, a, b}, &conn{toB, toA, b, a}
}

func (c *conn) Read(p []byte) (int, error)  { return c.in.read(p) }
func (c *conn) Write(p []byte) (int, error) { return c.out.write(p) }
func (c *conn) LocalAddr() net.Addr         { return c.local }
func (c *conn) RemoteAddr() net.Addr        { return c.remote }

func (c *conn) Close() error {
	c.in.update(func() { c.in.readerClosed = true })
	c.out.update(func() { c.out.writerClosed = true })
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.in.update(func() { c.in.readDeadline = t })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.out.update(func() { c.out.writeDeadline = t })
	return nil
}

// Pipe returns the two ends of a connection that belongs to no network.
func Pipe() (net.Conn, net.Conn) { return pipe("pipe", "pipe") }
