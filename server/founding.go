package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"

	"github.com/conclave-go/conclave/internal/wakeup"
)

// maxSrvrBytes is far more than any answer to srvr.
const maxSrvrBytes = 4 << 10

// awaitStandalone keeps empty members from founding an ensemble beside a standalone server that is to be one
// of them.
//
// An operator grows one server to three, and starts the new members first. They are a majority, and the
// server with the data has no peer port yet, so they would found an empty ensemble and then refuse it. So
// until it belongs to an ensemble, a member asks the client ports of each other voter. Once one says that it
// stands alone, no leader is elected without it.
func (s *Server) awaitStandalone() {
	var askers sync.WaitGroup
	defer askers.Wait()
	for _, m := range s.cfg.Members {
		if m.Observer || m.ID == s.cfg.ID {
			continue
		}
		if address := s.clientAddressOf(m); address != "" {
			askers.Go(func() { s.watchForStandalone(m.ID, address, nil) })
		}
		if address := onHostOf(m, s.cfg.SecureAddress); address != "" {
			// Members share a trust store, so the other is likely to take this one's certificate. Its own goes
			// unchecked: as on the plain port, a false answer can only make this member wait.
			secure := &tls.Config{Certificates: s.cfg.TLS.Certificates, InsecureSkipVerify: true}
			askers.Go(func() { s.watchForStandalone(m.ID, address, secure) })
		}
	}
}

// watchForStandalone takes a nil secure for the plain port.
func (s *Server) watchForStandalone(id int64, address string, secure *tls.Config) {
	// A founding takes a whole peer timeout, so an answer is in time.
	patience := s.cfg.peerTimeout() / 2
	for s.replica.Status().Ensemble == 0 {
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		alone := s.standsAlone(ctx, address, secure)
		cancel()
		if alone {
			s.replica.AwaitAllVoters()
			s.log.Warn("a voter runs as a standalone server, so no empty ensemble is founded without it: "+
				"restart it with its myid and the server.N lines", "peer", id, "address", address)
			return
		}
		if !wakeup.Sleep(s.ctx, patience) {
			return
		}
	}
}

// clientAddressOf returns where another member takes clients, or "" if that is unknown. Without an address
// in its line it has this member's port, since members share one file.
func (s *Server) clientAddressOf(m Member) string {
	peerHost, _, _ := net.SplitHostPort(m.PeerAddress)
	if host, port, err := net.SplitHostPort(m.ClientAddress); err == nil {
		if net.ParseIP(host).IsUnspecified() {
			host = peerHost
		}
		return net.JoinHostPort(host, port)
	}
	return onHostOf(m, s.cfg.ClientAddress)
}

// onHostOf returns the port of one of this member's addresses on another's host, or "" if it has no fixed port.
func onHostOf(m Member, own string) string {
	peerHost, _, _ := net.SplitHostPort(m.PeerAddress)
	if _, port, err := net.SplitHostPort(own); err == nil && port != "0" {
		return net.JoinHostPort(peerHost, port)
	}
	return ""
}

func (s *Server) standsAlone(ctx context.Context, address string, secure *tls.Config) bool {
	socket, err := s.cfg.DialPeer(ctx, address)
	if err != nil {
		return false
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	conn := socket
	if secure != nil {
		conn = tls.Client(socket, secure)
	}
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return false
	}
	answer, _ := io.ReadAll(io.LimitReader(conn, maxSrvrBytes)) // what arrived before a failure counts
	return bytes.Contains(answer, []byte("\nMode: "+Standalone))
}
