// Package fourletter asks a server ZooKeeper's four-letter words, such as srvr.
package fourletter

import (
	"context"
	"crypto/tls"
	"io"
	"net"
)

// maxAnswer bounds what is read from a server.
const maxAnswer = 4 << 20

// A Server is a client port. Only Address is required.
type Server struct {
	Address string
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	TLS     *tls.Config
}

// Ask sends word on a connection of its own, and returns the whole answer.
func (s Server) Ask(ctx context.Context, word string) (string, error) {
	if s.Dial == nil {
		s.Dial = new(net.Dialer).DialContext
	}
	raw, err := s.Dial(ctx, "tcp", s.Address)
	if err != nil {
		return "", err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := raw
	if s.TLS != nil {
		config := s.TLS.Clone()
		config.ServerName, _, _ = net.SplitHostPort(s.Address)
		conn = tls.Client(raw, config)
	}
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(io.LimitReader(conn, maxAnswer))
	if len(answer) > 0 && ctx.Err() == nil {
		err = nil // servers hang up as they please
	}
	return string(answer), err
}
