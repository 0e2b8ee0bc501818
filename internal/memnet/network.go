// Package memnet is a network in memory. Its connections buffer as TCP does and
// wait only on channels and timers, so they work inside testing/synctest.
package memnet

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
)

var (
	errRefused = errors.New("connection refused")
	errInUse   = errors.New("address already in use")
)

type address string

func (address) Network() string  { return "memory" }
func (a address) String() string { return string(a) }

// A Network joins listeners and dialers by address. The zero value is ready.
type Network struct {
	mu        sync.Mutex
	listeners map[address]*listener
	dialed    int
}

// Listen accepts connections to addr until the listener is closed.
func (n *Network) Listen(addr string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &listener{network: n, addr: address(addr), arrivals: make(chan net.Conn), closed: make(chan struct{})}
	if n.listeners[l.addr] != nil {
		return nil, &net.OpError{Op: "listen", Net: "memory", Addr: l.addr, Err: errInUse}
	}
	if n.listeners == nil {
		n.listeners = make(map[address]*listener)
	}
	n.listeners[l.addr] = l
	return l, nil
}

// Dial has the signature of [net.Dialer.DialContext].
func (n *Network) Dial(ctx context.Context, _, addr string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[address(addr)]
	n.dialed++
	local := address("client-" + strconv.Itoa(n.dialed))
	n.mu.Unlock()

	cause := errRefused
	if l != nil {
		near, far := pipe(local, l.addr)
		select {
		case l.arrivals <- far:
			return near, nil
		case <-l.closed:
		case <-ctx.Done():
			cause = ctx.Err()
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "memory", Addr: address(addr), Err: cause}
}

type listener struct {
	network  *Network
	addr     address
	arrivals chan net.Conn
	closed   chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.arrivals:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.network.listeners[l.addr] == l {
		delete(l.network.listeners, l.addr)
		close(l.closed)
	}
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }
