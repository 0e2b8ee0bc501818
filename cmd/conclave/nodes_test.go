package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/cmd/conclave/internal/nodeview"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/test/backends"
)

func TestCreateGetSetDelete(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		c.prints("/app\n", "create", "/app", "one")
		c.fails(1, "already exists", "create", "/app")
		c.prints("one", "get", "/app/")

		const binary = "\x00\xff\r\n"
		version := fmt.Sprint(decoded[nodeview.Node](t, c.ok("get", "/app", "--json")).Version)
		if stat := c.ok("stat", "/app"); !strings.Contains(stat, "dataVersion = "+version+"\n") || !strings.Contains(stat, "dataLength = 3\n") {
			t.Errorf("at version %s, stat printed\n%s", version, stat)
		}
		c.with(binary).prints("", "set", "/app", "-f", "-", "-v", version)
		c.fails(1, "another version", "set", "/app", "late", "-v", version)
		c.fails(1, "another version", "delete", "/app", "-v", version)
		c.prints(binary, "get", "/app")
		if node := decoded[nodeview.Node](t, c.ok("get", "/app", "--json")); node.Data != nil || string(node.Base64) != binary {
			t.Errorf("got %+v", node)
		}

		c.fails(1, "no such node", "set", "/app/new", "x")
		c.ok("set", "--create", "/app/new", "x")
		c.with(strings.Repeat("x", backend.MaxValueSize+1)).fails(1, "limited to 1000000 bytes", "set", "/app", "-f", "-")
		c.fails(1, "-r deletes them too", "delete", "/app")
		for _, path := range []string{"/", "", "//", "app", "/app/.."} {
			c.fails(1, "invalid argument", "delete", "-r", path)
		}
		c.prints("x", "get", "/app/new")
		c.ok("delete", "-r", "/app")
		c.prints("[]\n", "ls", "--json")
		for _, command := range []string{"ls", "tree", "find", "get", "stat", "delete", "export"} {
			c.fails(1, "no such node", command, "/app")
		}
	})
}

func TestListTreeFind(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		client := clientOf(t, b)
		for path, data := range map[string]string{"/a/x.yaml": "port: 80", "/a/y/z.yaml": "name: z", "/b": "port: 81"} {
			check.Must(client.Put(t.Context(), path, []byte(data)))(t)
		}
		check.Must(client.Create(t.Context(), "/a/y/live", nil, recipes.Ephemeral))(t)
		c.prints("x.yaml\ny\n", "ls", "/a")
		c.prints("/\n├── a\n│   ├── x.yaml\n│   └── y\n│       ├── live\n│       └── z.yaml\n└── b\n", "tree")
		c.prints(`{"path":"/a","children":[{"path":"/a/x.yaml"},{"path":"/a/y"}]}`+"\n", "tree", "/a", "-L1", "--json")
		c.prints("/a/x.yaml\n/a/y/z.yaml\n", "find", "--name", "*.yaml")
		c.prints("/a/x.yaml\n/b\n", "find", "--data", "port: 8[01]")
		c.prints("/a/x.yaml\n", "find", "--name", "*.yaml", "--data", "port")
		c.prints("/a/y/live\n", "find", "-e")
		c.prints("[]\n", "find", "--name", "none", "--json")

		first, second := c.ok("create", "-s", "/line/z-"), c.ok("create", "-s", "/line/")
		c.prints(strings.ReplaceAll(first+second, "/line/", ""), "ls", "/line")
	})
}

func TestEphemeralNodeLastsAsLongAsItsCommand(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		holder := c.start("create", "-e", "/live", "here")
		holder.stdout.await(t, "/live\n")
		if stat := decoded[map[string]any](t, c.ok("stat", "/live", "--json")); stat["owner"] == nil {
			t.Errorf("got %v", stat)
		}
		holder.stop()
		holder.exits(0)
		c.fails(1, "no such node", "get", "/live")

		holder = c.start("create", "-e", "/live")
		holder.stdout.await(t, "/live\n")
		c.ok("delete", "/live")
		holder.exits(1, "is gone")
	})
}

func TestWatch(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		node, children := c.start("watch", "/dir/a"), c.start("watch", "-c", "/dir")
		node.stdout.await(t, "missing /dir/a\n")
		c.ok("create", "/dir/a", "1")
		node.stdout.await(t, "created /dir/a \"1\"\n")
		children.stdout.await(t, "+ a\n")
		c.ok("set", "/dir/a", "two\nlines")
		node.stdout.await(t, `changed /dir/a "two\nlines"`+"\n")
		c.ok("delete", "/dir/a")
		node.stdout.await(t, "deleted /dir/a\n")
		children.stdout.await(t, "- a\n")
		node.stop()
		node.exits(0)
	})
}

func TestWhatOnlyZooKeeperHas(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		if !b.HasZnodes() {
			c.ok("create", "/a")
			for _, line := range []string{"getacl /a", "setacl /a world:anyone:r", "create -c /b", "create -t 5 /b"} {
				c.fails(1, "only ZooKeeper", strings.Fields(line)...)
			}
			return
		}
		owner := cli{t: t, url: strings.Replace(c.url, "://", "://ann:secret@", 1)}
		c.ok("create", "/app/open/a")
		owner.ok("create", "/app/private", "hidden", "auth::cdrwa")
		c.fails(1, "permission denied", "get", "/app/private")
		if found := c.start("find", "/app").exits(1, "/app/private: permission denied"); !strings.Contains(found, "/app/open/a\n") {
			t.Errorf("find stopped at the refusal: %q", found)
		}
		c.fails(1, "permission denied", "delete", "-r", "/app")
		owner.ok("setacl", "-R", "/app", "world:anyone:r")
		c.prints("hidden", "get", "/app/private")
		c.prints("world:anyone:r\n", "getacl", "/app/open/a")
		c.prints(`[{"id":"anyone","permissions":"r","scheme":"world"}]`+"\n", "getacl", "/app", "--json")

		c.ok("create", "-t", "1", "/brief")
		c.ok("create", "-c", "/box")
		c.ok("create", "/box/a")
		c.ok("delete", "/box/a")
		client := clientOf(t, b)
		check.Eventually(t, "the server removes both", func() bool { return len(check.Must(client.Children(t.Context(), "/"))(t)) == 1 })
	})
}

func TestShellScript(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		script := []string{
			"\ufeff# as saved on Windows", "create /app", "cd app", "create -e 'my node' \"it's here\"", "",
			"get my\\ node", "ls --json", "ls", "cd ..", "pwd", "get missing", "create /never",
		}
		got := c.with(strings.Join(script, "\r\n")).start("shell").exits(1, "get /missing: no such node", "line 11")
		if want := "/app\n/app/my node\nit's here\n[\"my node\"]\nmy node\n/\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		c.prints("/\n/app\n", "find")
		c.with("exit\nnonsense\n").prints("", "shell")
		c.with("get 'open\n").fails(2, "Unterminated", "shell")
	})
}

func TestExportPipesIntoImport(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		file := t.TempDir() + "/app.json"
		c.ok("create", "/app", "top")
		c.with("\xff").ok("create", "/app/binary", "-f", "-")
		c.prints("2 exported\n", "export", "/app", file)
		c.prints("2 created, 0 overwritten, 0 unchanged\n", "import", "/copy", file)
		c.ok("set", "/copy", "edited")
		piped := c.with(c.ok("export", "/app"))
		piped.fails(1, "--overwrite", "import", "/copy")
		piped.prints("0 created, 1 overwritten, 1 unchanged\n", "import", "/copy", "--overwrite")
		c.prints("\xff", "get", "/copy/binary")
		c.prints("top", "get", "/copy")
	})
}
