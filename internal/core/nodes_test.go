package core_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/scripted"
	"github.com/conclave-go/conclave/internal/wakeup"
)

func TestBadArgumentsAreRefusedUnsent(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		nodes, ctx := r.Nodes(), t.Context()
		check.Is(t, check.Err(nodes.Get(ctx, "bad", nil)), backend.ErrInvalid)
		check.Is(t, check.Err(nodes.List(ctx, "bad", nil)), backend.ErrInvalid)
		check.Is(t, check.Err(nodes.Commit(ctx, backend.Delete("bad"))), backend.ErrInvalid)
		check.OK(t, check.Err(nodes.Commit(ctx)))
		r.sent()
	})
	check.OK(t, core.CheckName("a name", "good"))
	for _, bad := range []string{"", "a/b"} {
		check.Is(t, core.CheckName("a name", bad), backend.ErrInvalid)
	}
}

func TestAnErrorIsNamedOnce(t *testing.T) {
	check.OK(t, core.Named("get", "/a", nil))
	check.Equal(t, core.Named("list", "/b", core.Named("get", "/a", errors.New("failed"))).Error(), "get /a: failed")
	check.Equal(t, core.RefusedOp(errors.New("failed")), -1)
}

func TestReadDirLeavesOutDirectoriesAndKeepsWhatItMayNotRead(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		for _, path := range []string{"/data", "/denied", "/odd", "/dir/below", core.SystemDir, "/dir/" + core.SystemDir[1:]} {
			r.create(path, "data")
		}
		r.create("/empty", "")
		r.Service.Commit(backend.Create("/ephemeral", nil, backend.Ephemeral))
		refusals := map[string]error{"/denied": backend.ErrPermission, "/odd": backend.ErrInvalid}
		r.On(get, func(request scripted.Request) error {
			if err := refusals[request.Path]; err != nil {
				return err
			}
			return request.Answer()
		})
		var got []string
		for _, child := range check.Must(r.Nodes().ReadDir(t.Context(), "/"))(t) {
			got = append(got, fmt.Sprint(child.Name, " ", child.Err != nil))
		}
		check.Equal(t, got, []string{"data false", "denied true", "ephemeral false", "odd true"})
		check.Equal(t, len(check.Must(r.Nodes().ReadDir(t.Context(), "/dir"))(t)), 2)

		refusals["/data"] = backend.ErrTooLarge
		check.Is(t, check.Err(r.Nodes().ReadDir(t.Context(), "/")), backend.ErrTooLarge)
		r.Next(list, refuse)
		check.Is(t, check.Err(r.Nodes().ReadDir(t.Context(), "/")), backend.ErrPermission)
	})
}

func TestReadDirReadsABoundedNumberAtOnce(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		for i := range 2 * core.ReadsAtOnce {
			r.create(fmt.Sprint("/dir/", i), "data")
		}
		r.On(get, hang)
		r.start(func(ctx context.Context) error { return check.Err(r.Nodes().ReadDir(ctx, "/dir")) })
		check.Equal(t, len(r.Requests()), 1+core.ReadsAtOnce)
	})
}

// collect gathers values in the background. The function returns those since its last call.
func collect[T any](r rig, watch func(context.Context, string) iter.Seq2[T, error], path string, show func(T) string) (call, func() string) {
	values := make(chan string, 100)
	following := r.start(func(ctx context.Context) error {
		for value, err := range watch(ctx, path) {
			if err != nil {
				return err
			}
			values <- show(value)
		}
		return nil
	})
	return following, func() (heard string) {
		pass(2 * time.Second)
		for len(values) > 0 {
			heard += <-values + ";"
		}
		return heard
	}
}

func TestAWatchYieldsEachNewValueThroughOutages(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		following, heard := collect(r, r.WatchNode, "/node", func(n backend.Node) string { return string(n.Data) })
		check.Equal(t, heard(), ";")
		r.create("/node", "a")
		check.Equal(t, heard(), "a;")
		r.WakeWatches()
		check.Equal(t, heard(), "")

		r.Suspend()
		r.Service.Commit(backend.Set("/node", []byte("b")))
		check.Equal(t, heard(), "")
		r.Resume()
		check.Equal(t, heard(), "b;")
		r.Expire()
		r.remove("/node")
		check.Equal(t, heard(), ";")

		r.Next(get, refuse)
		r.WakeWatches()
		following.fails(backend.ErrPermission)
	}, withoutRetries)
}

func TestAWatchEndsWithItsLoopItsContextOrItsClient(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		for _, err := range r.WatchChildren(t.Context(), "/dir") {
			check.OK(t, err)
			break
		}
		check.Equal(t, r.Watches(), 0)

		show := func(names []string) string { return fmt.Sprint(names) }
		following, heard := collect(r, r.WatchChildren, "/dir", show)
		r.create("/dir/a", "")
		check.Equal(t, heard(), "[];[a];")
		following.cancel()
		following.fails(context.Canceled)

		check.OK(t, r.Close())
		following, _ = collect(r, r.WatchChildren, "/dir", show)
		following.fails(core.ErrClosed)
	})
}

func TestNodesDifferInAnyOfTheirParts(t *testing.T) {
	for _, other := range []backend.Node{{Created: 1}, {Modified: 1}, {Version: 1}, {Data: []byte("a")}} {
		check.Equal(t, core.SameNode(backend.Node{}, other), false)
		check.Equal(t, core.SameNode(other, other), true)
	}
}

func TestSleepReportsWhetherItsContextLasted(t *testing.T) {
	run(t, func(t *testing.T, _ rig) {
		for _, d := range []time.Duration{0, time.Second} {
			takes(t, d, func() { check.Equal(t, wakeup.Sleep(t.Context(), d), true) })
			for range 20 {
				takes(t, 0, func() { check.Equal(t, wakeup.Sleep(ended(t.Context()), d), false) })
			}
		}
	})
}
