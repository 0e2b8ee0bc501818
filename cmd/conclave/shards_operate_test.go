package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/conclave-go/conclave/cmd/conclave/internal/recipeview"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/recipes/shard"
	"github.com/conclave-go/conclave/test/backends"
)

func TestDrainingAMemberOfShards(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		c.fails(1, "no shards", "shards", "status", "/parts")
		ctx, stop := context.WithCancel(t.Context())
		hanging, letGo := context.WithCancel(ctx)
		client := clientOf(t, b).Client
		var members sync.WaitGroup
		defer members.Wait()
		defer stop()
		defer letGo()
		join := func(id string, work func(context.Context, *shard.Hold) error) {
			members.Go(func() {
				_ = shard.NewNumbered(client, "/parts", 2).Run(ctx, work, shard.WithID(id), shard.WithStuckAfter(time.Millisecond))
			})
		}
		reaches := func(what string, condition func(shardSetView) bool) {
			t.Helper()
			check.Eventually(t, what, func() bool {
				set, err := inspectShards(ctx, client, "/parts")
				return err == nil && condition(set)
			})
		}
		own := func(a, b int) func(shardSetView) bool {
			return func(s shardSetView) bool {
				return len(s.Members) == 2 && s.Members[0].Owns == a && s.Members[1].Owns == b
			}
		}
		join("b", func(ctx context.Context, _ *shard.Hold) error {
			<-ctx.Done()
			return nil
		})
		reaches("b has both", func(s shardSetView) bool { return len(s.Members) == 1 && s.Members[0].Owns == 2 })
		working := make(chan struct{}, 2)
		join("a", func(ctx context.Context, _ *shard.Hold) error {
			working <- struct{}{}
			<-ctx.Done()
			<-hanging.Done()
			return nil
		})
		check.Receive(t, working)

		c.fails(1, "--unlisted", "shards", "drain", "/parts", "typo")
		c.fails(1, "--read-only", "shards", "drain", "/parts", "a", "--read-only")
		c.fails(1, "still has 1 shards", "shards", "drain", "/parts", "a", "--wait", "1ms")
		reaches("a shard is stuck", func(s shardSetView) bool { return s.Stuck == 1 })
		status := strings.Join(strings.Fields(c.ok("shards", "status", "/parts", "--read-only")), " ")
		for _, want := range []string{"2 shards: 1 stuck, 0 unowned, 0 moving", "a drained 1 0", "b active 1 2", "stuck a b"} {
			check.Says(t, errors.New(status), want)
		}
		c.fails(2, "last active member", "shards", "drain", "/parts", "b")

		letGo()
		check.Equal(t, decoded[memberView](t, c.ok("shards", "drain", "/parts", "a", "--wait", "1m", "--json")), memberView{ID: "a", Present: true, Drained: true})
		reaches("b has both again", own(0, 2))
		c.ok("shards", "undrain", "/parts", "a")
		reaches("each has one", own(1, 1))
		c.start("shards", "undrain", "/parts", "a").exits(0, "was not drained")
		check.Equal(t, len(decoded[shardSetView](t, c.ok("shards", "status", "/parts", "--json")).Shards), 2)
	})
}

func TestShardsStatusShowsTheWorstFirst(t *testing.T) {
	var set shardSetView
	for i := range 100 {
		set.Shards = append(set.Shards, shardView{Shard: fmt.Sprint(i), State: recipeview.Unowned})
	}
	set.Shards[99].State = recipeview.Stuck
	lines := strings.Split(set.describe(false), "\n")
	check.Equal(t, []string{strings.Fields(lines[2])[0], lines[len(lines)-1]}, []string{"99", "and 80 more; --all lists every shard"})
	check.Equal(t, strings.Count(set.describe(true), "\n"), 101)
}
