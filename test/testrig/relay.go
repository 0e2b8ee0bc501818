package testrig

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"

	"github.com/conclave-go/conclave/internal/faultnet"
)

// A route is where a relay takes one connection, and the valves on the way.
type route struct {
	dial      func(context.Context) (net.Conn, error)
	out, back *faultnet.Valve
}

func dialTCP(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

// A forwarder carries each connection that it accepts along a route.
type forwarder struct {
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// anyLoopbackPort leaves the choice of a port to the kernel.
var anyLoopbackPort = netip.AddrPortFrom(loopback, 0)

func forward(at netip.AddrPort, choose func(from net.Addr) route) (*forwarder, error) {
	listener, err := net.Listen("tcp", at.String())
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	f := &forwarder{listener: listener, stop: stop}
	f.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			f.running.Go(func() { f.serve(ctx, conn, choose(conn.RemoteAddr())) })
		}
	})
	return f, nil
}

func (f *forwarder) addr() string { return f.listener.Addr().String() }

func (f *forwarder) serve(ctx context.Context, client net.Conn, r route) {
	defer client.Close()
	// Making a connection takes both directions.
	if errors.Join(r.out.Pass(ctx), r.back.Pass(ctx)) != nil {
		return
	}
	server, err := r.dial(ctx)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	f.running.Go(func() {
		defer hangUp()
		pump(ctx, server, client, r.out)
	})
	f.running.Go(func() {
		defer hangUp()
		pump(ctx, client, server, r.back)
	})
	<-ctx.Done()
}

// pump copies until the sender hangs up, which a shut valve hides too. If the
// receiver has gone, the opposite pump says so, after what it still has to deliver.
func pump(ctx context.Context, to, from net.Conn, valve *faultnet.Valve) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if valve.Pass(ctx) != nil || err != nil {
			return
		}
		_, _ = to.Write(buffer[:n])
	}
}

func (f *forwarder) close() {
	f.stop()
	_ = f.listener.Close()
	f.running.Wait()
}

// A relay forwards loopback connections to a server, unless it is cut.
type relay struct {
	*forwarder
	requests, replies faultnet.Valve
	cut               faultnet.Cut
}

func newRelay(target func() string) (_ *relay, err error) {
	r := new(relay)
	dial := func(ctx context.Context) (net.Conn, error) { return dialTCP(ctx, target()) }
	r.forwarder, err = forward(anyLoopbackPort, func(net.Addr) route { return route{dial, &r.requests, &r.replies} })
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *relay) setCut(cut bool) { r.cut.Set(cut, &r.requests, &r.replies) }
