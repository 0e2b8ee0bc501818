package testrig

import (
	"context"
	"net"
	"sync"
)

// A relay forwards loopback connections to a member, unless it is cut.
type relay struct {
	listener net.Listener
	target   func() string
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu     sync.Mutex
	healed chan struct{} // nil unless cut
}

func newRelay(target func() string) (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &relay{listener: listener, target: target, stop: stop}
	r.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(ctx, conn) })
		}
	})
	return r, nil
}

func (r *relay) addr() string { return r.listener.Addr().String() }

func (r *relay) serve(ctx context.Context, client net.Conn) {
	defer client.Close()
	if !r.passable(ctx) {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", r.target())
	if err != nil {
		return
	}
	defer server.Close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	r.running.Go(func() { r.pump(ctx, server, client); hangUp() })
	r.running.Go(func() { r.pump(ctx, client, server); hangUp() })
	<-ctx.Done()
}

// pump copies until either side fails. A cut hides a hang-up too.
func (r *relay) pump(ctx context.Context, to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !r.passable(ctx) || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// passable waits out a cut, and reports false if ctx ends first.
func (r *relay) passable(ctx context.Context) bool {
	r.mu.Lock()
	healed := r.healed
	r.mu.Unlock()
	if healed != nil {
		select {
		case <-healed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (r *relay) setCut(cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case cut && r.healed == nil:
		r.healed = make(chan struct{})
	case !cut && r.healed != nil:
		close(r.healed)
		r.healed = nil
	}
}

func (r *relay) close() {
	r.stop()
	_ = r.listener.Close()
	r.running.Wait()
}
