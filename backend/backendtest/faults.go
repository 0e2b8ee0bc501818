package backendtest

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/faultnet"
)

func (t *trial) newNetwork(dial faultnet.DialFunc) *faultnet.Network {
	network := faultnet.New(dial)
	t.Cleanup(network.Close)
	return network
}

// openFaulty returns a client whose network can be made to fail.
func (t *trial) openFaulty(timeout time.Duration) (*client, *faultnet.Network) {
	t.Helper()
	network := t.newNetwork(t.config.Dial)
	config := t.config
	config.Dial, config.SessionTimeout = network.Dial, timeout
	return t.openWith(config), network
}

// promptly runs call with a context that soon ends, and waits for it to return.
func (t *trial) promptly(what string, call func(context.Context)) {
	t.Helper()
	const limit, slack = 100 * time.Millisecond, 4 * time.Second
	ctx, cancel := context.WithTimeout(t.ctx, limit)
	defer cancel()
	start := time.Now()
	if call(ctx); time.Since(start) > limit+slack {
		t.Errorf("%s took %s with a context of %s", what, time.Since(start), limit)
	}
}

func checkUnreachable(t *trial) {
	c, network := t.openFaulty(calmTimeout)
	network.Partition()
	t.promptly("calls into a black hole", func(ctx context.Context) {
		errs := c.errorsOfCalls(ctx)
		for call, err := range errs {
			if !isAny(err, context.DeadlineExceeded, backend.ErrUnavailable, backend.ErrUnknownOutcome) {
				t.Errorf("%s into a black hole gave %v", call, err)
			}
		}
		// The request is in the network, and will arrive when that heals.
		t.wantError("a commit that was sent", errs["Commit"], backend.ErrUnknownOutcome)
	})

	config := t.config
	config.Dial = network.Dial
	t.promptly("Open into a black hole", func(ctx context.Context) {
		if session, err := t.service(config).Open(ctx, func(backend.State) {}); err == nil {
			t.Errorf("Open succeeded without a network")
			_ = session.Close()
		}
	})
	config.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("connection refused") }
	_, err := t.service(config).Open(t.ctx, func(backend.State) {})
	t.wantError("Open when connections are refused", err, backend.ErrUnavailable)

	start := time.Now()
	if _ = c.Close(); time.Since(start) > 10*time.Second {
		t.Errorf("Close took %s without a network", time.Since(start))
	}
}

func checkReconnection(t *trial) {
	c, network := t.openFaulty(calmTimeout)
	other, id := t.open(), c.ID()
	c.commit(ephemeral("/held"), create("/during", ""), create("/after", ""), create("/dir/first", ""))
	during, after, dir := t.newWatcher(), t.newWatcher(), t.newWatcher()
	c.get("/during", &during.Watch)
	c.get("/after", &after.Watch)
	c.list("/dir", &dir.Watch)

	network.Partition()
	network.Disconnect()
	c.awaitStates(backend.Suspended)
	other.commit(set("/during", "changed"), create("/dir/second", ""))
	network.Heal()
	c.awaitStates(backend.Suspended, backend.Connected)

	await(t, during.fired, "a watch to hear of a change made while disconnected")
	await(t, dir.fired, "a watch to hear of a child made while disconnected")
	other.commit(set("/after", "changed"))
	if await(t, after.fired, "a watch to last through a reconnection") {
		t.Errorf("a watch told of a deletion that did not happen")
	}
	if owner := c.get("/held", nil).Owner; owner != id || c.ID() != id {
		t.Errorf("session %d came back as %d, and its node belongs to %d", id, c.ID(), owner)
	}
}

func checkLostReply(t *trial) {
	c, network := t.openFaulty(calmTimeout)
	c.commit(create("/items/first", ""))
	network.DropReply(func(request []byte) bool { return bytes.Contains(request, []byte("unanswered")) })
	_, err := c.try(backend.Create("/items/unanswered-", nil, backend.PersistentSequential))
	t.wantError("a commit whose reply is lost", err, backend.ErrUnknownOutcome)
	if isAny(err, backend.ErrUnavailable, backend.ErrSessionExpired) {
		t.Errorf("%q also claims that the commit had no effect", err)
	}
	c.sync()
	if items := c.list("/items", nil); len(items) > 2 {
		t.Errorf("the commit was applied more than once: %q", names(items))
	}
	c.commit(create("/items/next", ""))
}

// checkLateCommit holds a commit in the network until the session has
// reconnected and synced. By then it must be too late.
func checkLateCommit(t *trial) {
	route := newDetour(t)
	config := t.config
	config.Dial = route.dial
	c, other := t.openWith(config), t.open()
	c.commit(create("/dir/first", ""))

	route.old.Partition()
	sent := route.old.DropReply(func(request []byte) bool { return bytes.Contains(request, []byte("belated")) })
	outcome := make(chan error, 1)
	go func() {
		_, err := c.Commit(t.ctx, []backend.Op{create("/dir/belated", "")})
		outcome <- err
	}()
	await(t, sent, "the commit to be sent")
	t.pause(lingerTime) // The write that was seen has yet to enter the network.
	route.take()
	t.wantError("a commit whose connection broke", await(t, outcome, "the commit to return"), backend.ErrUnknownOutcome)
	c.sync()
	c.wantMissing("/dir/belated")

	route.old.Heal()
	await(t, route.drained, "the old connection to deliver")
	other.sync()
	other.wantMissing("/dir/belated")
}

// lingerTime lets a service act on a request before it sees the connection end.
const lingerTime = 300 * time.Millisecond

// A detour moves a client from an old network to the ordinary one.
type detour struct {
	old     *faultnet.Network
	direct  faultnet.DialFunc
	taken   atomic.Bool
	drained chan struct{} // receives when an old connection has ended

	mu    sync.Mutex
	conns []net.Conn
}

func newDetour(t *trial) *detour {
	d := &detour{direct: t.newNetwork(t.config.Dial).Dial, drained: make(chan struct{}, 1)}
	d.old = t.newNetwork(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := d.direct(ctx, network, address)
		return lingering{conn, d}, err
	})
	return d
}

func (d *detour) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if d.taken.Load() {
		return d.direct(ctx, network, address)
	}
	conn, err := d.old.Dial(ctx, network, address)
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.conns = append(d.conns, conn)
	}
	return conn, err
}

// take breaks the client's end of the old connections.
func (d *detour) take() {
	d.taken.Store(true)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conn := range d.conns {
		_ = conn.Close()
	}
}

type lingering struct {
	net.Conn
	detour *detour
}

func (c lingering) Close() error {
	if c.detour.taken.Load() {
		time.Sleep(lingerTime)
		select {
		case c.detour.drained <- struct{}{}:
		default:
		}
	}
	return c.Conn.Close()
}

func checkDelayedProof(t *trial) {
	const delay = time.Second
	c, network := t.openFaulty(calmTimeout)
	network.Delay(delay)
	until, err := c.Prove(t.ctx)
	t.must(err)
	if left := time.Until(until); left > c.Timeout()-delay {
		t.Errorf("a proof whose answer took %s has %s of %s left: it counts from the answer", delay, left, c.Timeout())
	}
	network.Delay(0)

	late, network := t.openFaulty(briskTimeout)
	network.Delay(late.Timeout() / 4)
	if _, err := late.Prove(t.ctx); err == nil {
		t.Errorf("a proof that took over a fifth of the timeout succeeded")
	}
	network.Delay(0)
}

// proveOften does as a holder does until stop, which is given the time proved
// before the latest attempt, says so.
func (c *client) proveOften(stop func(until time.Time) bool) {
	var until time.Time
	for c.t.ctx.Err() == nil {
		next := time.Now().Add(c.Timeout() / 8)
		proved, err := c.Prove(c.t.ctx)
		if stop(until) {
			break
		}
		if err == nil {
			until = proved
			c.t.pause(time.Until(next))
		} else {
			c.t.pause(retryPause)
		}
	}
}

func checkShortOutage(t *trial) {
	c, network := t.openFaulty(2 * briskTimeout)
	var healed time.Time
	c.proveOften(func(until time.Time) bool {
		switch {
		case until.IsZero():
		case healed.IsZero():
			outage := c.Timeout() / 4
			network.Partition()
			healed = time.Now().Add(outage)
			time.AfterFunc(outage, network.Heal)
		case time.Now().After(until):
			t.Errorf("an outage of a quarter of the timeout let the proof lapse; the session reported %v", c.history())
			return true
		default:
			return until.After(healed.Add(c.Timeout() * 6 / 10))
		}
		return false
	})
}

// checkLongOutage checks the promise: what was proved ends before the service
// lets a rival in.
func checkLongOutage(t *trial) {
	c, network := t.openFaulty(shortTimeout)
	rival := t.open()
	c.commit(ephemeral("/held"))
	rival.sync()
	var until time.Time
	t.must(t.retry(func() (err error) {
		until, err = c.Prove(t.ctx)
		return err
	}))
	network.Partition()
	rival.awaitMissing("/held")
	if early := time.Until(until); early > 0 {
		t.Errorf("the service ended the session %s before the time that was proved", early)
	}
	c.awaitStates(backend.Expired)
	if !slices.Contains(c.history(), backend.Suspended) {
		t.Errorf("the session reported %v, and never Suspended", c.history())
	}
	network.Heal()
	c.wantEnded()
}
