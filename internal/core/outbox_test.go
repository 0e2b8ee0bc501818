package core_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/scripted"
)

// An ear is a user's metrics or log, which takes a millisecond for each report.
type ear struct {
	logBuffer
	gate chan struct{} // if it is not nil, reports wait for it to close
}

func (e *ear) Write(p []byte) (int, error) {
	if e.gate != nil {
		<-e.gate
	} else {
		time.Sleep(time.Millisecond)
	}
	return e.logBuffer.Write(p)
}

// heard returns the reports since its last call, without waiting for any.
func (e *ear) heard() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.text.Reset()
	return e.text.String()
}

func (e *ear) asMetrics(c *scripted.Client) {
	c.Options.Metrics = core.Metrics{
		StateChanged: func(state backend.State) { fmt.Fprint(e, state, ";") },
		Retried:      func() { fmt.Fprint(e, "retried;") },
		Granted:      func(string, string, time.Duration) { fmt.Fprint(e, "granted;") },
		Ended:        func(_, _ string, _ time.Duration, lost bool) { fmt.Fprint(e, "lost ", lost, ";") },
		QueueDepth:   func(_ string, depth int) { fmt.Fprint(e, "depth ", depth, ";") },
	}
}

func (e *ear) asLog(c *scripted.Client) { c.Log = slog.New(slog.NewTextHandler(e, nil)) }

func TestMetricsThatKeepUpHaveHeardWhenACallReturns(t *testing.T) {
	var e ear
	run(t, func(t *testing.T, r rig) {
		check.Equal(t, strings.ReplaceAll(e.heard(), "retried;", ""), "connecting;connected;")
		h := r.granted()
		check.Equal(t, e.heard(), "granted;")
		check.OK(t, h.Release(t.Context()))
		check.OK(t, h.Release(t.Context()))
		check.OK(t, r.bound().Release(t.Context()))
		check.Equal(t, e.heard(), "lost false;")
		r.Next(get, unavailable)
		check.Is(t, r.get(t.Context()), backend.ErrNotFound)
		check.Equal(t, e.heard(), "retried;")
		r.ReportQueueDepth(t.Context(), "/queue", 3)
		check.Equal(t, e.heard(), "depth 3;")

		h = r.granted()
		r.remove(h.Node())
		check.Is(t, h.Confirm(t.Context()), core.ErrHoldLost)
		r.granted()
		check.Equal(t, e.heard(), "granted;lost true;granted;")
		check.OK(t, r.Close())
		// The hold and the connection end at once, so either may be reported first.
		check.Equal(t, slices.Sorted(strings.SplitSeq(e.heard(), ";")), []string{"", "closed", "lost false"})
	}, e.asMetrics)
}

func TestMetricsThatAreNotSetAreNotCalled(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		check.OK(t, r.granted().Release(t.Context()))
		r.Next(get, unavailable)
		check.Is(t, r.get(t.Context()), backend.ErrNotFound)
		r.ReportQueueDepth(t.Context(), "/queue", 3)
		r.logged("panicked", 0)
	})
}

func TestAStuckOutboxIsWaitedForOnlyOnceAndWithinTheContext(t *testing.T) {
	var e ear
	run(t, func(t *testing.T, r rig) {
		e.gate = make(chan struct{})
		defer close(e.gate)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		takes(t, time.Millisecond, func() { r.ReportQueueDepth(ctx, "/queue", 1) })

		r.Next(get, unavailable) // work in the background waits for no one
		c := r.startUnder(core.Patient(t.Context()), r.get)
		r.Report(backend.Suspended)
		c.fails(backend.ErrNotFound)

		takes(t, core.ReportPatience-time.Millisecond, func() { check.OK(t, r.granted().Release(t.Context())) })
		takes(t, core.FlushPatience, func() { check.OK(t, r.Close()) })
	}, e.asMetrics)
}

func TestWhatAFullOutboxDropsLeavesNoGaugeWrong(t *testing.T) {
	var e ear
	run(t, func(t *testing.T, r rig) {
		measured := r.granted()
		e.heard()
		e.gate = make(chan struct{})
		for range core.MaxReports + 1 {
			r.ReportQueueDepth(t.Context(), "/queue", 1)
		}
		unmeasured := r.granted()
		r.Next(get, unavailable)
		check.Is(t, r.get(t.Context()), backend.ErrNotFound)
		r.Suspend()
		r.Resume()
		check.OK(t, core.ReleaseAll(t.Context(), measured, unmeasured))
		e.gate <- struct{}{}
		e.gate <- struct{}{}
		e.gate <- struct{}{}
		synctest.Wait()
		r.Suspend() // there is room, but it must not be heard before an older state
		r.Resume()
		r.Suspend()
		close(e.gate)
		synctest.Wait()
		check.Equal(t, strings.TrimPrefix(e.heard(), strings.Repeat("depth 1;", core.MaxReports)), "suspended;lost false;")
		r.logged("fell behind\" dropped=4", 1)
	}, e.asMetrics)
}

func TestAHookThatPanicsOrExitsCostsOnlyItsOwnReport(t *testing.T) {
	heard := 0
	run(t, func(t *testing.T, r rig) {
		for depth := range 3 {
			r.ReportQueueDepth(t.Context(), "/queue", depth)
		}
		check.Equal(t, heard, 2)
		r.logged("a metrics hook panicked", 1)
		r.logged("outbox_test.go", 1)
	}, func(c *scripted.Client) {
		c.Options.Metrics.QueueDepth = func(_ string, depth int) {
			switch depth {
			case 0:
				panic("broken")
			case 1:
				runtime.Goexit()
			}
			heard = depth
		}
	})
}

func TestTheLogHearsWhatItsLevelAllows(t *testing.T) {
	var e ear
	run(t, func(t *testing.T, r rig) {
		check.Equal(t, e.count("session opened")+e.count("state=connected"), 2)
		r.Logger().With("a", 1).WithGroup("g").Info("heard", "b", 2)
		r.Logger().Debug("not heard")
		check.Equal(t, e.count("msg=heard a=1 g.b=2"), 1)
		check.Equal(t, e.count("not heard"), 0)
		takes(t, 0, r.Suspend) // only recipes wait
		check.OK(t, r.Close())
		check.Equal(t, e.count("state=closed"), 1)
	}, e.asLog)
}

func TestAStuckLogIsToldWhatItMissed(t *testing.T) {
	var e ear
	run(t, func(t *testing.T, r rig) {
		e.gate = make(chan struct{})
		for range core.MaxReports + 5 {
			r.Logger().Info("a line")
		}
		close(e.gate)
		synctest.Wait()
		check.Equal(t, e.count("a line"), core.MaxReports)
		check.Equal(t, strings.HasSuffix(e.heard(), "dropped=5\n"), true)
	}, e.asLog)
}

func TestADriverDoesNotWaitForTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := scripted.New(t).NewClient()
		new(ear).asLog(c)
		c.Driver = func(cfg backend.Config) error {
			takes(t, 0, func() { cfg.Logger.Warn("from the driver") })
			return nil
		}
		check.OK(t, c.Connect())
	})
}

func TestWithoutALogNothingIsPosted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		check.Equal(t, scripted.New(t).Connect().Logger().Enabled(t.Context(), slog.LevelError), false)
	})
}

func TestEachFailureToOpenIsLoggedForDebugging(t *testing.T) {
	var log logBuffer
	run(t, func(t *testing.T, r rig) {
		r.AwaitReports(t.Context())
		check.Equal(t, log.count("cannot open a session"), 2)
	}, func(c *scripted.Client) {
		c.Log = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		c.Next(open, unavailable, unavailable)
	})
}

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("broken") }

func TestALogThatPanicsHarmsNothing(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		h := r.granted()
		r.Expire()
		check.Is(t, h.Ended(), core.ErrHoldLost)
		check.Equal(t, r.state(), backend.Connected)
	}, func(c *scripted.Client) { c.Log = slog.New(slog.NewTextHandler(panickingWriter{}, nil)) })
}

func TestAConnectThatFailsHasLoggedWhy(t *testing.T) {
	for driverErr, cause := range map[error]error{backend.ErrPermission: backend.ErrPermission, nil: backend.ErrInvalid} {
		synctest.Test(t, func(t *testing.T) {
			var e ear
			c := scripted.New(t).NewClient()
			e.asLog(c)
			withGrace(-1)(c)
			c.Driver = func(cfg backend.Config) error {
				cfg.Logger.Warn("from the driver")
				return driverErr
			}
			takes(t, time.Millisecond, func() { check.Is(t, c.Connect(), cause) })
			check.Equal(t, e.count("from the driver"), 1)
		})
	}
}
