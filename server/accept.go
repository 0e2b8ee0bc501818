package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/conclave-go/conclave/internal/outlet"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/server/internal/frame"
	"github.com/conclave-go/conclave/server/internal/host"
)

// accept serves a listener until the server stops. secure is nil for the plain port.
func (s *Server) accept(l net.Listener, secure *tls.Config) {
	const retryDelay = 50 * time.Millisecond
	for {
		socket, err := l.Accept()
		switch {
		case err == nil:
			c := s.newConn(socket, secure)
			if err := s.admit(c); err != nil {
				c.cancel(err)
				socket.Close()
				s.warn("refused a connection", "client", socket.RemoteAddr(), "reason", err)
				continue
			}
			s.routines.Go(c.serve)
		case errors.Is(err, net.ErrClosed) || s.ctx.Err() != nil:
			s.stop(fmt.Errorf("accept clients on %v: %w", l.Addr(), err))
			return
		default: // such as running out of file descriptors, which passes
			s.warn("cannot accept a connection", "error", err)
			wakeup.Sleep(s.ctx, retryDelay)
		}
	}
}

func (s *Server) newConn(socket net.Conn, secure *tls.Config) *conn {
	c := &conn{server: s, socket: socket, opened: time.Now(), wake: make(chan struct{}, 1)}
	if addr, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		c.ip = addr.AddrPort().Addr().Unmap().WithZone("")
	}
	_, c.hasDescriptor = socket.(syscall.Conn)
	if secure != nil {
		c.socket = tls.Server(socket, secure)
	}
	c.outlet = outlet.Of(c.socket)
	// A connection outlasts s.ctx by long enough for a stopping replica's last replies.
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.in, c.login, c.watcher.Owner = frame.NewReader(c.socket, s.staging), s.policy.NewLogin(c.ip), c
	return c
}

func (s *Server) admit(c *conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch total, perIP := s.cfg.MaxConnections, s.cfg.MaxConnectionsPerIP; {
	case s.ctx.Err() != nil:
		return ErrClosed
	case total > 0 && len(s.conns) >= total:
		return fmt.Errorf("the server has its limit of %d connections", total)
	case perIP > 0 && c.ip != netip.Addr{} && s.perIP[c.ip] >= perIP:
		return fmt.Errorf("the address has its limit of %d connections", perIP)
	}
	if c.hasDescriptor {
		if err := host.BorrowDescriptor(); err != nil {
			return err
		}
	}
	s.lastConnID++
	c.id = s.lastConnID
	s.conns[c.id] = c
	s.perIP[c.ip]++
	return nil
}

// forget removes every trace of a connection whose reader has finished.
func (s *Server) forget(c *conn) {
	s.watches.Drop(&c.watcher) // it is closed, so it sets no more
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c.id)
	if c.hasDescriptor {
		host.ReturnDescriptor()
	}
	if s.bySession[c.session] == c {
		delete(s.bySession, c.session)
	}
	if s.perIP[c.ip]--; s.perIP[c.ip] == 0 {
		delete(s.perIP, c.ip)
	}
	s.pastTraffic.add(c.traffic)
}
