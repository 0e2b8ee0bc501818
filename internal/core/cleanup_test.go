package core_test

import (
	"context"
	"testing"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/scripted"
	"github.com/conclave-go/conclave/internal/wakeup"
)

func (r rig) appendUnique(ctx context.Context) error {
	return check.Err(r.session().AppendUnique(ctx, "/dir/mine-", nil))
}

func (r rig) awaitCleanUps(ctx context.Context) error { return r.AwaitCleanUps(ctx, "/dir") }

func TestAppendUniqueLeavesOneEntryWhateverIsLost(t *testing.T) {
	for name, fault := range map[string]func(rig, scripted.Request){
		"the request": func(rig, scripted.Request) {},
		"the reply":   func(_ rig, request scripted.Request) { _ = request.Answer() },
		"the reply, and the next member lags": func(r rig, request scripted.Request) {
			defer r.Lag(r.Service.Revision())
			_ = request.Answer()
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r rig) {
				r.create("/dir/another", "")
				r.Next(commit, func(request scripted.Request) error {
					fault(r, request)
					return backend.ErrUnknownOutcome
				})
				appended := check.Must(r.session().AppendUnique(t.Context(), "/dir/mine-", nil))(t)
				pass(0)
				check.Equal(t, r.Service.Paths("/dir"), []string{"/dir/another", appended.Path})
			})
		})
	}
}

func TestAppendUniqueBringsWhatCameWithTheReply(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		appended := check.Must(r.session().AppendUnique(t.Context(), "/dir/mine-", nil))(t)
		check.Equal(t, appended.Created, r.Service.Node(appended.Path).Created)
		check.Equal(t, len(appended.Listing), 1)
		r.sent(commit)
		check.Is(t, check.Err(r.session().AppendUnique(t.Context(), "bad", nil)), backend.ErrInvalid)
		r.sent()
	}, func(c *scripted.Client) { c.ListsCommits = true })
}

func TestAnAppendThatFailsIsUndone(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.Next(commit, scripted.LoseReply)
		r.Next(barrier, refuse)
		r.start(r.appendUnique).fails(backend.ErrPermission)
		check.Equal(t, len(r.Service.Paths("/dir")), 0)

		r.Next(commit, hang)
		c := r.start(r.appendUnique)
		r.Requests()
		c.cancel()
		c.fails(context.Canceled)
		r.sent(barrier, list) // and finds nothing to delete
		r.logged("cannot clean up", 0)
	})
}

func TestAnAppendComesAfterTheCleanUpsOfItsDirectory(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		abandoned, finish := r.bound().Node(), make(chan struct{})
		r.Next(commit, func(request scripted.Request) error { return request.Hang(finish) })
		check.OK(t, r.session().Remove(ended(t.Context()), abandoned))
		pass(0)
		check.OK(t, r.AwaitCleanUps(t.Context(), "/other"))

		impatient, patient := r.start(r.appendUnique), r.start(r.appendUnique)
		r.Next(barrier, refuse)
		r.start(r.appendUnique).fails(backend.ErrPermission)
		impatient.cancel()
		impatient.fails(context.Canceled)
		patient.waits()
		close(finish)
		patient.succeeds()
		check.Equal(t, r.PathsBeingCleanedUp(), 0)
	})
}

func TestOneCleanUpsEndIsNotAnothers(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		finish := r.Stall(commit)
		r.session().CommitLater(backend.Set("/dir/node", nil)) // which removes nothing
		r.start(r.awaitCleanUps).succeeds()
		r.session().CommitLater(backend.Delete("/dir/node"))
		r.CleanUp("/dir", func(context.Context) {})
		c := r.start(r.awaitCleanUps)
		c.waits()
		finish()
		c.succeeds()
	})
}

func TestRemoveFinishesInTheBackground(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		s := r.session()
		r.create("/node", "")
		r.Next(commit, unavailable, loseRequest, unavailable, scripted.LoseReply)
		check.OK(t, s.Remove(t.Context(), "/node"))
		r.sent(commit, commit) // and a pause before the next
		pass(timeout)
		r.sent(commit, commit, commit)
		check.OK(t, s.Remove(ended(t.Context()), "/node"))
		r.sent(commit)
		check.Is(t, s.Remove(t.Context(), "/node"), backend.ErrNotFound)
		r.sent(commit)

		r.create("/node", "")
		s.CommitLater(backend.Delete("/node"), backend.Check("/missing"))
		s.CommitLater(backend.Delete("/node").If(99))
		r.logged("cannot clean up", 1)                     // the conflict
		r.Next(commit, scripted.Fail(backend.ErrNotFound)) // which does not say that the node is missing
		check.OK(t, s.Remove(t.Context(), "/node"))
		r.sent(commit, commit, commit, commit)
		s.CommitLater(backend.Create("/node", nil, backend.Persistent))
		r.logged("cannot clean up", 1)
	}, withoutRetries)
}

func TestACleanUpThatTheSessionsEndMakesNeedlessIsNoError(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.On(commit, hang)
		r.session().CommitLater(backend.Delete("/dir/node"))
		pass(0)
		r.Expire()
		pass(time.Second)
		r.session().CommitLater(backend.Delete("/dir/node"))
		pass(0)
		check.OK(t, r.Close())
		r.logged("cannot clean up", 0)
	})
}

func TestCleanUpStaysOnlyWhileTheServiceAnswers(t *testing.T) {
	lasting := func(d time.Duration) func(context.Context) {
		return func(ctx context.Context) { wakeup.Sleep(ctx, d) }
	}
	for name, tc := range map[string]struct {
		fault      func(rig)
		task, want time.Duration
	}{
		"a long task":      {func(rig) {}, 3 * time.Second, 3 * time.Second},
		"an endless task":  {func(rig) {}, time.Hour, timeout},
		"a silent service": {func(r rig) { r.On(barrier, hang) }, time.Hour, timeout / 10},
		"no connection":    {func(r rig) { r.Suspend() }, time.Hour, 0},
		"a closed client":  {func(r rig) { _ = r.Close() }, time.Hour, 0},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r rig) {
				tc.fault(r)
				takes(t, tc.want, func() { r.CleanUp("/dir", lasting(tc.task)) })
				check.OK(t, r.Close())
				check.Equal(t, r.PathsBeingCleanedUp(), 0)
			})
		})
	}
}
