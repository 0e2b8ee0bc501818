// Package kit is what recipes are made of. Packages lock and election use nothing
// else, and a recipe of your own can keep the same promise as they do: a holder that
// is cut off learns it before anyone else is let in.
//
// It adds four things to the reads and writes of a [recipes.Client]:
//
//   - [Line]: wait for your turn, and get a [Hold].
//   - [Take]: get a Hold in a commit whose conditions you choose.
//   - [Watch]: keep a copy of a directory, and hear what changes in it.
//   - [Commit]: read, decide and write, exactly once, whoever else is writing.
//
// docs/kit.md builds a recipe from them.
//
// The kit ends a hold in time, and cleans up after lost replies. It cannot know what
// a hold stands for. That two holds never stand for the same thing must follow from
// a Line, or from the conditions of a commit, and never from a read alone.
package kit

import (
	"context"
	"log/slog"
	"time"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// Patient returns a context whose calls wait out an outage of any length, whatever
// limit the client's [recipes.WithBackOff] sets. It is for a loop that is to run until
// it is stopped. Do not pass it on to your user's code; a hold's own context is never
// patient.
func Patient(ctx context.Context) context.Context { return core.Patient(ctx) }

// Go runs a recipe's background work. Its context ends, with [recipes.ErrClosed] as the cause,
// when stop is called or the client begins to close. Both stop and [recipes.Client.Close] wait
// for the work, which therefore must call neither. Calling stop is optional, and calling it again
// does no harm. If the client is closed, Go runs nothing and fails with [recipes.ErrClosed].
func Go(client *recipes.Client, work func(ctx context.Context)) (stop func(), _ error) {
	task := core.Of(client).NewTask()
	if !task.Go(func(ctx context.Context) { work(core.Unmarked(ctx)) }) {
		return nil, recipes.ErrClosed
	}
	return func() { task.Stop(recipes.ErrClosed) }, nil
}

// Logger returns a logger that writes to the one from [recipes.WithLogger], if any.
// It does not block when that one does.
func Logger(client *recipes.Client) *slog.Logger { return core.Of(client).Logger() }

// Count tells [recipes.Metrics] that an event has happened count times. It does not
// block. Kinds and events become labels, so keep to a few of each.
func Count(client *recipes.Client, kind, path, event string, count int) {
	core.Of(client).ReportCount(kind, path, event, count)
}

// NameError makes err a [recipes.Error] that names an operation and a path, as the errors of
// every recipe do. It leaves nil as it is, and an error that names them already.
func NameError(op, path string, err error) error { return core.Named(op, path, err) }

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool { return wakeup.Sleep(ctx, d) }
