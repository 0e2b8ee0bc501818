package backendtest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/conclave-go/conclave/backend"
)

const (
	// shortTimeout is for a session that is meant to time out.
	shortTimeout = 4 * time.Second
	// briskTimeout is for a session that must survive while its timeout passes.
	briskTimeout = 6 * time.Second
)

func checkConfig(t *trial) {
	config := t.config
	config.Params = map[string]string{"no-such-parameter": "1"}
	service, err := t.target.Driver(t.ctx, config)
	if err == nil {
		_ = service.Close()
	}
	t.wantError("an unknown parameter", err, backend.ErrInvalid)
}

func checkEphemerals(t *trial) {
	owner, other := t.open(), t.open()
	if owner.ID() == 0 || owner.ID() == other.ID() {
		t.Errorf("two sessions have the IDs %d and %d", owner.ID(), other.ID())
	}
	owner.commit(ephemeral("/dir/mine"), create("/dir/lasting", ""))
	other.commit(ephemeral("/dir/theirs"))
	owner.commit(set("/dir/mine", "by its owner"), set("/dir/lasting", "set"))
	other.commit(set("/dir/mine", "by another"))
	if got := other.get("/dir/mine", nil).Owner; got != owner.ID() {
		t.Errorf("after a set the owner is %d, want %d", got, owner.ID())
	}
	t.must(owner.Close())
	other.sync()
	other.wantNames("/dir", "lasting", "theirs")
}

func checkSync(t *trial) {
	reader, writer := t.open(), t.open()
	writer.commit(create("/node", ""))
	for _, value := range []string{"a", "b", "c", "d", "e"} {
		writer.commit(set("/node", value))
		reader.sync()
		reader.wantData("/node", value)
	}
	t.open().wantData("/node", "e")
}

func checkProve(t *trial) {
	c := t.open()
	for range 3 {
		start := time.Now()
		until, err := c.Prove(t.ctx)
		t.must(err)
		if until.Sub(start) < c.Timeout()*6/10 || time.Until(until) > c.Timeout() {
			t.Errorf("with a timeout of %s, a proof lasts %s", c.Timeout(), until.Sub(start))
		}
	}
}

// errorsOfCalls makes each call of the contract.
func (c *client) errorsOfCalls(ctx context.Context) map[string]error {
	errs := map[string]error{}
	_, errs["Commit"] = c.Commit(ctx, []backend.Op{create("/attempted", "")})
	_, errs["Get"] = c.Get(ctx, "/attempted", nil)
	_, errs["List"] = c.List(ctx, "/", nil)
	_, errs["Prove"] = c.Prove(ctx)
	errs["Sync"] = c.Sync(ctx)
	return errs
}

func (c *client) wantEnded() {
	c.t.Helper()
	for call, err := range c.errorsOfCalls(c.t.ctx) {
		c.t.wantError(call+" on a session that is over", err, backend.ErrSessionExpired)
	}
	other := c.t.open()
	other.wantMissing("/attempted")
}

func checkClose(t *trial) {
	c, other := t.open(), t.open()
	c.commit(create("/node", ""))
	w := t.newWatcher()
	c.get("/node", &w.Watch)
	t.must(c.Close())
	calls, states := w.calls.Load(), len(c.history())
	other.commit(set("/node", "changed"))
	c.wantEnded()
	if w.calls.Load() != calls || len(c.history()) != states {
		t.Errorf("a callback outlived Close")
	}
}

func checkIdleSession(t *trial) {
	config := t.config
	config.SessionTimeout = briskTimeout
	c := t.openWith(config)
	c.commit(ephemeral("/held"))
	t.pause(c.Timeout() + time.Second)
	if !t.open().get("/held", nil).Exists() || slices.Contains(c.history(), backend.Expired) {
		t.Errorf("an idle session did not keep itself alive; it reported %v", c.history())
	}
}

func checkExpiry(t *trial) {
	c, other := t.open(), t.open()
	c.commit(ephemeral("/held"))
	t.target.Expire(t.TB, c.ID())
	// The driver may not know yet, but the service does.
	if _, err := c.Prove(t.ctx); err == nil {
		t.Errorf("a session that the service has ended proved itself alive")
	}
	if _, err := c.Commit(t.ctx, []backend.Op{create("/attempted", "")}); err == nil {
		t.Errorf("a session that the service has ended made a commit")
	}
	c.awaitStates(backend.Expired)
	c.wantEnded()
	other.awaitMissing("/held")
}

// isAny reports whether err is one of the targets.
func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
