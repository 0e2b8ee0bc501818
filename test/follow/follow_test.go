package follow_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/conclave-go/conclave/backend"
	_ "github.com/conclave-go/conclave/backend/gozk"
	_ "github.com/conclave-go/conclave/backend/zookeeper"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/faultnet"
	"github.com/conclave-go/conclave/internal/follow"
	"github.com/conclave-go/conclave/internal/memcluster"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/server"
	"github.com/conclave-go/conclave/test/helpers/cachetest"
)

// The schemes whose drivers have a follower take each way.
const treeWatch, oneShots = "zk", "gozk"

// A rig is a server, a client that writes, and one that follows over a network that can fail.
type rig struct {
	t              *testing.T
	cluster        *memcluster.Cluster
	network        *faultnet.Network
	writer, reader *recipes.Client
}

func inBubble(t *testing.T, scheme string, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, cluster: memcluster.Start(t, 1, func(cfg *server.Config) { cfg.NoSync = true })}
		r.network = faultnet.New(r.cluster.Dial)
		t.Cleanup(r.network.Close)
		r.writer = r.connect(treeWatch, recipes.WithDialer(r.cluster.Dial), recipes.WithCredentials("ann", "pw"))
		r.reader = r.connect(scheme, recipes.WithDialer(r.network.Dial))
		test(t, r)
	})
}

func (r *rig) connect(scheme string, options ...recipes.Option) *recipes.Client {
	client := check.Must(recipes.Connect(r.t.Context(), scheme+"://"+r.cluster.Members[0].Addr()+"/app", options...))(r.t)
	r.t.Cleanup(func() { check.OK(r.t, client.Close()) })
	return client
}

func (r *rig) status() server.Status { return r.cluster.Members[0].Server().Status() }

// A replica is built from nothing but the paths that updates say have changed.
type replica struct {
	mu       sync.Mutex
	contents cachetest.Contents
	stale    bool
}

func (r *rig) follow(tree follow.Subtree) *replica {
	rep := &replica{contents: cachetest.Contents{}, stale: true}
	ctx, cancel := context.WithCancel(r.t.Context())
	var following sync.WaitGroup
	r.t.Cleanup(following.Wait)
	r.t.Cleanup(cancel)
	following.Go(func() {
		for update, err := range follow.Updates(ctx, core.Of(r.reader), tree) {
			if err == nil {
				rep.apply(update)
			} else if ctx.Err() == nil {
				r.t.Error(err)
			}
		}
	})
	synctest.Wait()
	return rep
}

func (rep *replica) apply(update follow.Update) {
	rep.mu.Lock()
	defer rep.mu.Unlock()
	rep.stale = update.Stale
	for _, path := range update.Changed {
		delete(rep.contents, path)
		if node, exists := update.Nodes.Get(path); exists {
			rep.contents[path] = string(node.Data)
		}
	}
}

func (rep *replica) holds(t *testing.T, want cachetest.Contents) {
	t.Helper()
	synctest.Wait()
	rep.mu.Lock()
	defer rep.mu.Unlock()
	check.Equal(t, rep.contents, want)
	check.Equal(t, rep.stale, false)
}

func isHidden(name string) bool { return name == "h" }

// Each burst is over in less time than an audit takes to come round, so the
// watches alone must account for it.
func TestConvergesAfterEachBurst(t *testing.T) {
	for seed := range uint64(8) {
		scheme, depth := []string{treeWatch, oneShots}[seed%2], 1+int(seed/2)
		t.Run(fmt.Sprint(scheme, " to depth ", depth), func(t *testing.T) {
			inBubble(t, scheme, func(t *testing.T, r *rig) {
				rep := r.follow(follow.Subtree{Root: "/t", Depth: depth, Skip: isHidden})
				random, stored := rand.New(rand.NewPCG(seed, 0)), cachetest.Contents{}
				for range 30 {
					for range 1 + random.IntN(10) {
						r.doSomething(random, stored)
					}
					check.OK(t, r.reader.Sync(t.Context())) // which waits for a reconnection
					want := maps.Clone(stored)
					maps.DeleteFunc(want, func(path, _ string) bool { return strings.Contains(path, "/h") || strings.Count(path, "/") > 1+depth })
					rep.holds(t, want)
				}
			})
		})
	}
}

func (r *rig) doSomething(random *rand.Rand, stored cachetest.Contents) {
	path := "/t"
	for range random.IntN(5) {
		path += []string{"/a", "/a", "/b", "/h"}[random.IntN(4)]
	}
	switch kind := random.IntN(40); {
	case kind == 0:
		r.network.Disconnect()
	case kind < 10:
		check.OK(r.t, r.writer.DeleteAll(r.t.Context(), path))
		maps.DeleteFunc(stored, func(below, _ string) bool { return strings.HasPrefix(below, path) })
	default:
		stored[path] = fmt.Sprint(random.Int())
		cachetest.Put(r.t, r.writer, path, stored[path])
	}
}

func (r *rig) fill(dir string, nodes int) cachetest.Contents {
	contents := cachetest.Contents{}
	for i := 0; i < nodes; i += backend.MaxCommitOps {
		var ops []recipes.Op
		for j := i; j < min(i+backend.MaxCommitOps, nodes); j++ {
			path := fmt.Sprint(dir, "/node-", j)
			ops, contents[path] = append(ops, recipes.Create(path, []byte("x"), recipes.Persistent)), "x"
		}
		check.Must(r.writer.Commit(r.t.Context(), ops...))(r.t)
	}
	return contents
}

func TestLoadTakesFewRequestsAndAChangeTakesOne(t *testing.T) {
	inBubble(t, treeWatch, func(t *testing.T, r *rig) {
		const nodes = 2000
		want := r.fill("/t", nodes)
		before := r.status().Received
		rep := r.follow(follow.Subtree{Root: "/t", Depth: backend.MaxPathDepth})
		rep.holds(t, want)
		if requests := r.status().Received - before; requests > nodes/50 {
			t.Fatalf("the load took %d requests", requests)
		}
		check.Equal(t, r.status().Watches, 1)

		before = r.status().Received
		check.Must(r.writer.Create(t.Context(), "/t/new", []byte("y"), recipes.Persistent))(t)
		want["/t/new"] = "y"
		rep.holds(t, want)
		check.Equal(t, r.status().Received-before, 2) // with the write
	})
}

func TestShallowCopyOfABusyTreeTurnsToOneShotWatches(t *testing.T) {
	inBubble(t, treeWatch, func(t *testing.T, r *rig) {
		want := r.fill("/t", 3)
		rep := r.follow(follow.Directory("/t"))
		check.Equal(t, r.status().Watches, 1)
		r.fill("/t/node-0", 1000)
		time.Sleep(time.Second)
		rep.holds(t, want)
		check.Equal(t, r.status().Watches, 1+len(want))

		before := r.status().Sent
		r.fill("/t/node-1", backend.MaxCommitOps)
		synctest.Wait()
		check.Equal(t, r.status().Sent-before, 1) // the reply to the writer
		want["/t/node-2"] = "y"
		cachetest.Put(t, r.writer, "/t/node-2", "y")
		rep.holds(t, want)
	})
}

func TestAuditFindsWhatNoEventTells(t *testing.T) {
	inBubble(t, treeWatch, func(t *testing.T, r *rig) {
		private, open := check.Must(backend.ParseACL("auth::cdrwa"))(t), check.Must(backend.ParseACL("world:anyone:cdrwa"))(t)
		znodes := r.writer.Znodes()
		want := r.fill("/t/dir", 3)
		rep := r.follow(follow.Subtree{Root: "/t", Depth: backend.MaxPathDepth})
		for _, path := range []string{"/t/new", "/t/dir/new", "/t/dir/node-0/new"} {
			check.Must(znodes.CreateZnode(t.Context(), path, []byte("y"), backend.ZnodeOptions{ACL: private}))(t)
			check.OK(t, znodes.SetACL(t.Context(), path, open))
			want[path] = "y"
		}
		check.OK(t, znodes.SetACL(t.Context(), "/t/dir/node-1", private))
		check.OK(t, r.writer.Delete(t.Context(), "/t/dir/node-1"))
		delete(want, "/t/dir/node-1")
		time.Sleep(2 * follow.RefusalPause)
		rep.holds(t, want)
	})
}

// A client with a longer namespace can make a path that is too long for the follower's.
func TestPathThatIsNotAllowedIsReportedWhileItLasts(t *testing.T) {
	for _, scheme := range []string{treeWatch, oneShots} {
		inBubble(t, scheme, func(t *testing.T, r *rig) {
			r.fill("/t", 1)
			url := "zk://" + r.cluster.Members[0].Addr() + "/app/t"
			stranger := check.Must(recipes.Connect(t.Context(), url, recipes.WithDialer(r.cluster.Dial)))(t)
			defer stranger.Close()
			follower := follow.New(core.Of(r.reader), follow.Directory("/t"))
			defer follower.Close()
			check.Must(follower.Next(t.Context()))(t)

			long := "/" + strings.Repeat("x", backend.MaxPathLength-1)
			cachetest.Put(t, stranger, long, "y")
			update := check.Must(follower.Next(t.Context()))(t)
			check.Is(t, update.Unreadable["/t"+long], backend.ErrInvalid)
			check.Equal(t, update.Nodes.Len(), 1)
			check.OK(t, stranger.Delete(t.Context(), long))
			check.Equal(t, len(check.Must(follower.Next(t.Context()))(t).Unreadable), 0)
		})
	}
}

func TestClosingLeavesNoWatch(t *testing.T) {
	inBubble(t, treeWatch, func(t *testing.T, r *rig) {
		r.fill("/t", 3)
		for _, depth := range []int{0, 1} {
			follower := follow.New(core.Of(r.reader), follow.Subtree{Root: "/t", Depth: depth})
			check.Must(follower.Next(t.Context()))(t)
			check.Equal(t, r.status().Watches, 1)
			follower.Close()
			time.Sleep(time.Second)
			check.Equal(t, r.status().Watches, 0)
		}
	})
}

// ZooKeeper's own nodes were created by no commit, so their Created is zero.
func TestFollowsNodesThatAreOlderThanAnyCommit(t *testing.T) {
	for _, scheme := range []string{treeWatch, oneShots} {
		inBubble(t, scheme, func(t *testing.T, r *rig) {
			url := scheme + "://" + r.cluster.Members[0].Addr()
			client := check.Must(recipes.Connect(t.Context(), url, recipes.WithDialer(r.cluster.Dial)))(t)
			defer client.Close()
			follower := follow.New(core.Of(client), follow.Subtree{Root: "/zookeeper", Depth: 1, WithoutRoot: true, EmptyNodes: true})
			defer follower.Close()
			check.Equal(t, check.Must(follower.Next(t.Context()))(t).Changed, []string{"/zookeeper/config", "/zookeeper/quota"})
		})
	}
}

// More nodes come and go during one reading than the subtree may have at once.
func TestSmallSubtreeLoadsThoughItIsBusy(t *testing.T) {
	inBubble(t, treeWatch, func(t *testing.T, r *rig) {
		r.fill("/t", 1)
		r.network.Delay(20 * time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		var churning sync.WaitGroup
		defer churning.Wait()
		defer cancel()
		churning.Go(func() {
			for i := 0; wakeup.Sleep(ctx, time.Millisecond); i++ {
				path := fmt.Sprint("/t/brief-", i)
				_, _ = r.writer.Create(ctx, path, nil, recipes.Ephemeral)
				_ = r.writer.Delete(ctx, path)
			}
		})
		follower := follow.New(core.Of(r.reader), follow.Subtree{Root: "/t", Depth: 1, MaxNodes: 10})
		defer follower.Close()
		_, loaded := check.Must(follower.Next(ctx))(t).Nodes.Get("/t/node-0")
		check.Equal(t, loaded, true)
	})
}
