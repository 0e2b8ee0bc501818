package interop

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/conclave-go/conclave/config"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/counter"
	"github.com/conclave-go/conclave/test/backends"
	"github.com/conclave-go/conclave/test/released"
	"github.com/conclave-go/conclave/test/testrig"
)

var open = zk.WorldACL(zk.PermAll)

func connectNative(t *testing.T, addr string) *zk.Conn {
	conn, _, err := zk.Connect([]string{addr}, time.Minute, zk.WithLogInfo(false))
	check.OK(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// awaitSweep returns when the server has finished a whole sweep for empty
// containers that began after the call.
func awaitSweep(t *testing.T, conn *zk.Conn) {
	t.Helper()
	for range 3 { // The first may fall to a sweep under way, and the second early in the next.
		bait := "/bait-" + rand.Text()
		check.Must(conn.CreateContainer(bait, nil, zk.FlagContainer, open))(t)
		check.Must(conn.Multi(&zk.CreateRequest{Path: bait + "/x", Acl: open}, &zk.DeleteRequest{Path: bait + "/x", Version: -1}))(t)
		check.Eventually(t, "the server sweeps", func() bool {
			exists, _, err := conn.Exists(bait)
			return err == nil && !exists
		})
	}
}

const value = `{"state":"paid"}`

// writes are the ways to store a value at a path that may exist.
var writes = map[string]func(ctx context.Context, c *recipes.Client, path string) error{
	"Put": func(ctx context.Context, c *recipes.Client, path string) error {
		return check.Err(c.Put(ctx, path, []byte(value)))
	},
	"Put of nothing first": func(ctx context.Context, c *recipes.Client, path string) error {
		return errors.Join(check.Err(c.Put(ctx, path, nil)), check.Err(c.Put(ctx, path, []byte(value))))
	},
	"SetIf": func(ctx context.Context, c *recipes.Client, path string) error {
		if node, err := c.Get(ctx, path); err == nil {
			if _, err := c.SetIf(ctx, path, []byte(value), node.Version); !errors.Is(err, recipes.ErrNotFound) {
				return err
			}
		}
		return check.Err(c.Create(ctx, path, []byte(value), recipes.Persistent))
	},
	"CommitOnce": func(ctx context.Context, c *recipes.Client, path string) error {
		err := c.CommitOnce(ctx, recipes.Create(path+"-log", nil, recipes.Persistent), recipes.Set(path, []byte(value)))
		if errors.Is(err, recipes.ErrNotFound) {
			return c.CommitOnce(ctx, recipes.Create(path, []byte(value), recipes.Persistent))
		}
		return err
	},
	"counter": func(ctx context.Context, c *recipes.Client, path string) error {
		return counter.NewValue(c, path, nil).Set(ctx, []byte(value))
	},
	"config": func(ctx context.Context, c *recipes.Client, path string) error {
		return check.Err(config.Set(ctx, c, path, config.Document{Data: []byte(value)}))
	},
}

// importInto is the way of "conclave import".
func importInto(t *testing.T, url string) func(context.Context, *recipes.Client, string) error {
	binary := testrig.Binary(t)
	export := fmt.Sprintf(`{"format":"conclave-export","version":1,"root":"/","nodes":[{"path":"/","data":%q}]}`, value)
	return func(ctx context.Context, _ *recipes.Client, path string) error {
		cmd := exec.CommandContext(ctx, binary, "import", "--overwrite", path)
		cmd.Env, cmd.Stdin = append(os.Environ(), "CONCLAVE_URL="+url), strings.NewReader(export)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}
}

func TestValueOutlastsTheDirectoryThatItWasWrittenTo(t *testing.T) {
	t.Parallel()
	backends.Run(t, func(t *testing.T, b *backends.Backend) {
		t.Parallel()
		ctx, maker, writer := t.Context(), b.Connect(t).Client, b.Connect(t).Client
		lockOn := func(dir string) (leave func()) {
			hold := check.Must(lock.NewMutex(maker, dir).Lock(ctx))(t)
			return func() { check.OK(t, hold.Unlock(ctx)) }
		}
		// Each makes a directory, and returns what empties it.
		origins := map[string]func(dir string) (leave func()){
			"lock":         lockOn,
			"above a lock": func(dir string) func() { return lockOn(dir + "/a/b") },
			"above a node": func(dir string) func() {
				check.Must(maker.Create(ctx, dir+"/node", nil, recipes.Persistent))(t)
				return func() { check.OK(t, maker.Delete(ctx, dir+"/node")) }
			},
		}
		sweep := func() {}
		if b.HasZnodes() {
			conn := connectNative(t, b.Addr)
			sweep = func() { awaitSweep(t, conn) }
			origins["another library"] = func(dir string) func() {
				check.Must(conn.CreateContainer(b.Namespace+dir, []byte{}, zk.FlagContainer, open))(t)
				entry := check.Must(conn.Create(b.Namespace+dir+"/lock-", nil, zk.FlagEphemeralSequential, open))(t)
				return func() { check.OK(t, conn.Delete(entry, -1)) }
			}
			origins["already empty"] = func(dir string) func() {
				origins["another library"](dir)()
				return func() {}
			}
		}

		check.Must(maker.Put(ctx, "/orders", nil))(t)
		writes := maps.Clone(writes)
		writes["import"] = importInto(t, b.URL())
		var dirs []string
		for origin, makeDirectory := range origins {
			for name, write := range writes {
				dir := "/orders/" + name + " on " + origin
				leave := makeDirectory(dir)
				check.OK(t, write(ctx, writer, dir))
				leave()
				dirs = append(dirs, dir)
			}
		}
		check.OK(t, maker.Close())
		sweep()
		for _, dir := range dirs {
			if node, err := writer.Get(ctx, dir); string(node.Data) != value {
				t.Errorf("%s holds %q (error: %v)", dir, node.Data, err)
				continue
			}
			check.Eventually(t, dir+" lists nothing", func() bool { return len(check.Must(writer.Children(ctx, dir))(t)) == 0 })
			check.OK(t, writer.Delete(ctx, dir))
		}
	})
}

// checkExclusionBesideAValue stores a value in a lock's directory while another
// library holds the lock. What keeps the value must not get in that library's way.
func checkExclusionBesideAValue(t *testing.T, client *recipes.Client, path string, theirs contender) {
	wantGranted(t, theirs.name, theirs.start())
	check.Must(client.Put(t.Context(), path, []byte(value)))(t)
	check.OK(t, theirs.release())
	checkExclusion(t, client, path, theirs, ours(t, lock.NewMutex(client, path).Lock))
}

func TestCommandsOfBothReleasesShareALockThatHoldsAValue(t *testing.T) {
	backends.RunOn(t, zooKeeperProtocol, func(t *testing.T, b *backends.Backend) {
		t.Parallel()
		earlier, today := released.Binary(t), testrig.Binary(t)
		run := func(command ...string) string {
			process := exec.CommandContext(t.Context(), command[0], command[1:]...)
			process.Env, process.Stderr = append(os.Environ(), "CONCLAVE_URL="+b.URL()+"?session=1m"), os.Stderr
			return strings.TrimSpace(string(check.Must(process.Output())(t)))
		}
		run(earlier, "lock", "/orders/17", "--", today, "set", "/orders/17", value)
		run(earlier, "lock", "/orders/17", "--try", "--", "true")
		awaitSweep(t, connectNative(t, b.Addr))
		check.Equal(t, run(earlier, "get", "/orders/17"), value)
		run(earlier, "delete", "-r", "/orders/17")
	})
}

// ZooKeeper lists the empty containers, and then deletes those paths at its
// leisure, whatever kind of node each has become.
func TestValueIsNotTakenForAContainerThatASweepHasListed(t *testing.T) {
	backends.RunOn(t, []string{backends.ZooKeeper}, func(t *testing.T, _ *backends.Backend) {
		t.Parallel()
		cluster := testrig.Start(t, testrig.ZooKeeper, testrig.Options{
			InMemory: true, JavaOptions: []string{"-Xmx128m", "-XX:TieredStopAtLevel=1", "-Dznode.container.maxPerMinute=600"},
		})
		ctx := t.Context()
		client := check.Must(recipes.Connect(ctx, cluster.URL()))(t)
		defer client.Close()
		const orders = 30
		pending := map[string]bool{}
		for i := range orders {
			dir := fmt.Sprint("/orders/", i)
			for range 1 + i%2 {
				check.OK(t, check.Must(lock.NewMutex(client, dir).Lock(ctx))(t).Unlock(ctx))
			}
			pending[dir] = true
		}
		check.Eventually(t, "each directory has gone, and a value has its place", func() bool {
			for dir := range pending {
				if _, err := client.Get(ctx, dir); errors.Is(err, recipes.ErrNotFound) {
					check.Must(client.Put(ctx, dir, []byte(value)))(t)
					delete(pending, dir)
				}
			}
			return len(pending) == 0
		})
		awaitSweep(t, connectNative(t, cluster.Hosts()))
		left := check.Must(client.Children(ctx, "/orders"))(t)
		if len(left) != orders {
			t.Errorf("%d of %d values are left", len(left), orders)
		}
	})
}
