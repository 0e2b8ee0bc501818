package kit

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// Writers that lost a race pause for a random time, up to a bound that doubles between
// these, so that they do not all meet again.
const (
	shortestPause = time.Millisecond
	longestPause  = 100 * time.Millisecond
)

// Commit calls plan, which reads what it needs and returns up to 49 operations that
// depend on what it read. It applies them exactly once, as [recipes.Client.CommitOnce]
// does. If it has a [LostRace], it plans again, until ctx ends. So plan must have no
// other effect, and must read every node that its operations depend on: one that can
// never pass is tried for ever.
//
// If plan returns no operations, or an error, no commit checks that its reads were up to
// date. So Commit calls [recipes.Client.Sync] and asks once more, before it returns that
// answer. A guard that does not pass is no race, and fails with [recipes.ErrHoldLost].
func Commit(ctx context.Context, client *recipes.Client, plan func(ctx context.Context) ([]recipes.Op, error)) error {
	for bound := shortestPause; ; bound = min(2*bound, longestPause) {
		ops, err := decide(ctx, client, plan)
		if err != nil {
			return err
		}
		err = client.CommitOnce(ctx, ops...)
		if !LostRace(err) {
			return err
		}
		wakeup.Sleep(ctx, rand.N(bound)) // if ctx ends, the next call says so
	}
}

func decide(ctx context.Context, client *recipes.Client, plan func(context.Context) ([]recipes.Op, error)) ([]recipes.Op, error) {
	ops, err := plan(ctx)
	writes := err == nil && len(ops) > 0
	unanswered := err != nil && (ctx.Err() != nil || errors.Is(err, recipes.ErrUnavailable))
	if writes || unanswered {
		return ops, err
	}
	if err := client.Sync(ctx); err != nil {
		return nil, err
	}
	return plan(ctx)
}

// LostRace reports whether a commit was refused because someone else wrote first: a node
// that it names was created, changed or deleted after the caller read it. Nothing was
// written, and the answer is to read again.
func LostRace(err error) bool { return core.LostRace(err) }
