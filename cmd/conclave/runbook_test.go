//go:build unix

package main

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/conclave-go/conclave/config"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/queue"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/test/backends"
)

// An incident brings about what a section of the runbook starts from. It returns the variables
// that the section's commands use, and a check of how the application has fared by them.
type incident func(r reader, application *recipes.Client) (env []string, mended func())

// TestRunbook runs each section of the runbook on an incident of its own.
func TestRunbook(t *testing.T) {
	t.Parallel()
	sections := strings.Split(string(check.Must(os.ReadFile("../../docs/runbook.md"))(t)), "\n## ")[1:]
	for _, pair := range [][2]string{{backends.Embedded, backends.Embedded}, {backends.ZooKeeper, backends.Etcd}} {
		if len(backends.Selected(t, pair[:])) < len(pair) {
			continue
		}
		incidents := map[string]incident{
			"A stuck lock": stuckLock, "A poison item": poisonItem, "A bad configuration": badConfiguration,
			"A move from ZooKeeper to etcd": stoppedApplication(pair[1]),
		}
		check.Equal(t, len(sections), len(incidents))
		for _, section := range sections {
			title, _, _ := strings.Cut(section, "\n")
			t.Run(pair[0]+"/"+title, func(t *testing.T) {
				t.Parallel()
				b := backends.New(t, pair[0])
				r := newReader(newCLI(t, b))
				env, mended := incidents[title](r, clientOf(t, b).Client)
				r.env = append(r.env, env...)
				r.follows(section)
				mended()
			})
		}
	}
}

// stuckLock has a holder that heeds its context, then one that is hung, then one that is well.
func stuckLock(r reader, application *recipes.Client) ([]string, func()) {
	const path = "/locks/reindex"
	t := r.t
	join := func(id string, work func(ctx context.Context)) <-chan check.Outcome[error] {
		before := len(check.Must(application.Children(t.Context(), path))(t))
		cause := check.Go(t.Context(), func(ctx context.Context) (cause error, _ error) {
			_ = lock.NewMutex(application, path, lock.WithID(id)).Do(ctx, func(ctx context.Context, _ *lock.Hold) error {
				work(ctx)
				cause = context.Cause(ctx)
				return nil
			})
			return cause, nil
		})
		check.Eventually(t, id+" is in line", func() bool { return len(check.Must(application.Children(t.Context(), path))(t)) > before })
		return cause
	}
	admitted := make(chan struct{})
	first := join("worker-1", func(ctx context.Context) { <-ctx.Done() })
	join("worker-2", func(context.Context) { <-t.Context().Done() })
	join("worker-3", func(ctx context.Context) {
		close(admitted)
		<-ctx.Done()
	})
	return nil, func() {
		check.Is(t, check.Await(t, first), recipes.ErrEvicted)
		check.Receive(t, admitted)
	}
}

// poisonItem has a consumer that has failed on three items, of which one can never succeed.
func poisonItem(r reader, application *recipes.Client) ([]string, func()) {
	t, ctx := r.t, r.t.Context()
	mail := queue.New[string](application, "/mail")
	var ids []string
	for _, letter := range [][2]string{{`{"to":`, "unexpected end of JSON input"}, {`{"to":"ann"}`, "relay is down"}, {`{"to":"bob"}`, "relay is down"}} {
		ids = append(ids, check.Must(mail.Add(ctx, letter[0]))(t))
		for range 5 {
			check.OK(t, check.Must(mail.Take(ctx))(t).Nack(ctx, errors.New(letter[1])))
		}
	}
	return []string{"ID=" + ids[0]}, func() {
		for _, id := range ids[1:] {
			check.Equal(t, check.Must(mail.TryTake(ctx))(t).ID, id)
		}
	}
}

// badConfiguration has two replicas, of which one refuses the second revision.
func badConfiguration(r reader, application *recipes.Client) ([]string, func()) {
	const path = "/settings/pool.yaml"
	type pool struct{ Size int }
	t, history := r.t, r.dir+"/history.db"
	set := func(text, message string) {
		check.OK(t, os.WriteFile(r.dir+"/pool.yaml", []byte(text), 0o600))
		r.ok("config", "set", path, r.dir+"/pool.yaml", "--history", history, "--author", "ann", "-m", message)
	}
	set("size: 4\n", "First settings")
	lenient := check.Must(config.Open[pool](t.Context(), application, path, config.WithReport("api-1")))(t)
	check.Must(config.Open[pool](t.Context(), application, path, config.WithReport("api-2"), config.WithValidator(func(p pool) error {
		if p.Size > 100 {
			return errors.New("size is over 100")
		}
		return nil
	})))(t)
	set("size: 400\n", "More connections")
	check.Eventually(t, "both replicas have reported", func() bool {
		rollout := check.Must(config.InspectRollout(t.Context(), application, path))(t)
		return rollout.Count(config.Current) == 1 && rollout.Count(config.Refused) == 1
	})
	return []string{historyVariable + "=" + history}, func() { check.Equal(t, lenient.Get().Size, 4) }
}

// stoppedApplication has given out IDs and a token, and left an item in its queue.
func stoppedApplication(targetBackend string) incident {
	return func(r reader, application *recipes.Client) ([]string, func()) {
		t, ctx := r.t, r.t.Context()
		target := backends.New(t, targetBackend)
		r.ok("id", "/ids/orders", "-n", "41")
		check.OK(t, queue.New[string](application, "/mail").Put(ctx, "to ann"))
		before := check.Must(lock.NewMutex(application, "/locks/reindex").Lock(ctx))(t).Token()
		check.OK(t, application.Close())
		return []string{"NEW=" + target.URL(), "LAST_TOKEN=" + strconv.FormatInt(before, 10)}, func() {
			moved := clientOf(t, target).Client
			check.Equal(t, check.Must(lock.NewMutex(moved, "/locks/reindex").Lock(ctx))(t).Token() > before, true)
			check.Equal(t, check.Must(queue.New[string](moved, "/mail").TryTake(ctx))(t).Value, "to ann")
		}
	}
}
