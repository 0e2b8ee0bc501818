package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/conclave-go/conclave/recipes"
)

// A holder is what every recipe grants.
type holder interface {
	Context() context.Context
	Token() int64
}

// A grant is the ledger's record of one hold.
type grant struct {
	holder
	client   *client
	resource *resource
	shared   bool // a read lock

	// These are guarded by the ledger's mutex.
	told     time.Time // when a goroutine waiting on the context woke
	givenUp  bool      // its owner has begun to release it
	timedOut bool      // the service gave it to another before that
}

func (g *grant) live() bool { return g.Context().Err() == nil }
func (g *grant) lost() bool { return errors.Is(context.Cause(g.Context()), recipes.ErrHoldLost) }

// A resource is something to hold. Its fields are guarded by the ledger's mutex.
type resource struct {
	name    string
	permits int
	// freedOnLoss says that the recipe releases a lost hold by itself, so a rival's grant shows no timeout.
	freedOnLoss bool
	grants      []*grant // live, or not given up yet
	// highest is the greatest token of any hold, and highestSole of any that is not shared.
	highest, highestSole int64
	// written has the names of the entries in its log that the service has acknowledged.
	written []string
}

// log is the directory to which its holders append.
func (res *resource) log() string { return res.name + "-log" }

// A ledger checks each grant against those before it. All clients are in one
// process, so it can ask the earlier holders' contexts at the moment of a grant.
type ledger struct {
	mu         sync.Mutex
	violations []string
	grants     int
	losses     []*grant
	timeouts   []*grant
	// leads are how long before a rival's grant each holder of a timed-out,
	// exclusive hold had woken; zero if it was still to be scheduled.
	leads []time.Duration
}

func (l *ledger) violate(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.violateLocked(format, args...)
}

func (l *ledger) violateLocked(format string, args ...any) {
	l.violations = append(l.violations, time.Now().Format(clock)+" "+fmt.Sprintf(format, args...))
}

// admit records a grant. Its owner calls giveUp before releasing it.
func (l *ledger) admit(g *grant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	res := g.resource
	res.grants = slices.DeleteFunc(res.grants, func(old *grant) bool { return old.givenUp && !old.live() })
	rivals := slices.DeleteFunc(slices.Clone(res.grants), func(old *grant) bool { return old.shared && g.shared })
	live := slices.DeleteFunc(slices.Clone(rivals), func(old *grant) bool { return !old.live() })
	// A context never revives. So if g is live now, it was live along with those.
	if g.live() {
		if len(live) >= res.permits {
			l.violateLocked("overlap: %s got %s while %s and %d more held it", g.client.name, res.name, live[0].client.name, len(live)-1)
		}
		l.checkToken(g)
		if !res.freedOnLoss {
			l.countTimeouts(res, rivals)
		}
	}
	l.grants++
	res.grants = append(res.grants, g)
	context.AfterFunc(g.Context(), func() { l.noteEnd(g) })
}

// checkToken leaves out semaphores, whose holders do not conflict in pairs.
func (l *ledger) checkToken(g *grant) {
	res, token := g.resource, g.Token()
	floor := res.highest
	if g.shared {
		floor = res.highestSole
	} else {
		res.highestSole = max(res.highestSole, token)
	}
	res.highest = max(res.highest, token)
	if res.permits == 1 && token <= floor {
		l.violateLocked("token out of order: %s got %s with %d, after %d", g.client.name, res.name, token, floor)
	}
}

// countTimeouts finds the holds that must have gone for a grant to be possible.
// Their owners have not released them, so the service has ended their sessions.
func (l *ledger) countTimeouts(res *resource, rivals []*grant) {
	rivals = slices.DeleteFunc(rivals, func(old *grant) bool { return old.givenUp || old.timedOut })
	excess := len(rivals) - res.permits + 1
	for _, old := range rivals {
		if excess <= 0 || !old.lost() {
			continue
		}
		excess--
		old.timedOut = true
		l.timeouts = append(l.timeouts, old)
		switch {
		case res.permits > 1:
		case old.told.IsZero():
			l.leads = append(l.leads, 0)
		default:
			l.leads = append(l.leads, time.Since(old.told))
		}
	}
}

func (l *ledger) noteEnd(g *grant) {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if g.told = now; g.lost() {
		l.losses = append(l.losses, g)
	}
}

func (l *ledger) giveUp(g *grant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g.givenUp = true
}

func (l *ledger) noteWrite(res *resource, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	res.written = append(res.written, name)
}

func (l *ledger) written(res *resource) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(res.written)
}

// holding returns the live grants of a resource that are not being released.
func (l *ledger) holding(res *resource) []*grant {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(res.grants), func(g *grant) bool { return g.givenUp || !g.live() })
}

func (l *ledger) timedOut() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.timeouts)
}

// complains reports whether there is a violation, and one that has the text.
func (l *ledger) complains(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return mentions(l.violations, text)
}

func mentions(violations []string, text string) bool {
	return slices.ContainsFunc(violations, func(v string) bool { return strings.Contains(v, text) })
}
