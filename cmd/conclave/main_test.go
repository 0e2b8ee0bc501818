package main

import (
	"context"
	"io"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/status"
	"github.com/conclave-go/conclave/test/backends"
	"github.com/conclave-go/conclave/test/testrig"
)

func TestMistakesExitWithTwo(t *testing.T) {
	c, _ := onBundledServer(t)
	for line, complaint := range map[string]string{
		"lss":                             "Did you mean",
		"queue putt /q x":                 "unknown command",
		"get":                             "conclave get --help",
		"get /a --nonsense":               "unknown flag",
		"get /a --url=":                   "--url is empty",
		"set /a":                          "either DATA or --file",
		"set /a x -f y":                   "either DATA or --file",
		"create -e -c /a":                 "container",
		"create -t 0 /a":                  "above zero",
		"find --name [":                   "syntax error",
		"lock /a true":                    "then --",
		"lock /a --":                      "then --",
		"lock /a --grace 1m -- true":      "a quarter of the session timeout",
		"lock /a --try --wait 1s -- true": "try",
	} {
		c.fails(2, complaint, strings.Fields(line)...)
	}
}

func TestSignalEndsAWaitForInput(t *testing.T) {
	c, _ := onBundledServer(t)
	ctx, stop := context.WithCancelCause(t.Context())
	stdin, producer := io.Pipe()
	defer producer.Close()
	root := newRootCommand()
	root.SetArgs([]string{"--url", c.url, "create", "/a", "--file", "-"})
	root.SetIn(stdin)
	root.SetErr(io.Discard)
	exit := check.Go(ctx, func(ctx context.Context) (int, error) { return execute(ctx, root), nil })
	check.Must(io.WriteString(producer, "the first half"))(t)
	stop(stoppedBy(syscall.SIGINT))
	if got := check.Await(t, exit); got != 130 {
		t.Errorf("got status %d", got)
	}
	c.prints("", "ls")
}

func TestErrorsAsJSON(t *testing.T) {
	c, _ := onBundledServer(t)
	run := c.start("get", "/missing", "--json")
	run.exits(1)
	if got := decoded[map[string]string](t, run.stderr.String()); got["error"] != "get /missing: no such node" {
		t.Errorf("got %v", got)
	}
}

func TestURLComesFromFlagThenEnvironment(t *testing.T) {
	root := newRootCommand()
	root.SetContext(t.Context())
	check.OK(t, root.ParseFlags(nil))
	t.Setenv(urlVariable, "")
	unset := serviceURL(root)
	t.Setenv(urlVariable, "embedded://variable")
	variable := serviceURL(root)
	check.OK(t, root.ParseFlags([]string{"--url", "embedded://flag"}))
	if flag := serviceURL(root); unset != "zk://127.0.0.1:2181" || variable != "embedded://variable" || flag != "embedded://flag" {
		t.Errorf("got %s, %s and %s", unset, variable, flag)
	}
}

func TestVersionNamesTheBuild(t *testing.T) {
	c, _ := onBundledServer(t)
	build := decoded[map[string]string](t, c.ok("version", "--json"))
	if build["go"] != runtime.Version() || build["version"] == "" || !strings.Contains(c.ok("version"), runtime.GOARCH) {
		t.Errorf("got %v", build)
	}
}

func TestCompletion(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, _ *backends.Backend) {
		c.ok("create", "/app/db")
		c.ok("create", "/app/dns")
		for typed, want := range map[string]string{"": "/app/\n:6\n", "/app/d": "/app/db\n/app/dns\n:6\n", "/app/dn": "/app/dns\n:4\n"} {
			var got string
			// Rather than wait for a slow service, completion offers nothing, or leaves a path open.
			check.Eventually(t, "it has its answers in time", func() bool {
				got = c.ok("__complete", "get", "--url", c.url, typed)
				return !slices.Contains([]string{":6\n", "/app\n:6\n", "/app/dns\n:6\n"}, got)
			})
			check.Equal(t, got, want)
		}
		if script := c.ok("completion", "bash"); !strings.Contains(script, "__start_conclave") {
			t.Errorf("got %.200q", script)
		}
	})
}

func TestCompletionLeavesOpenAPathThatItCouldNotList(t *testing.T) {
	c, _ := onBundledServer(t)
	c.ok("create", "/closed", "", "world:anyone:c")
	check.Eventually(t, "it offers the path, and no space after it", func() bool {
		got := c.ok("__complete", "get", "--url", c.url, "/cl")
		if got == "/closed\n:4\n" {
			t.Fatal("it took the path for one without children")
		}
		return got == "/closed\n:6\n"
	})
}

func TestStatus(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		report := decoded[status.Report](t, c.ok("status", "--json"))
		if table := c.ok("status"); !report.Serving || !strings.Contains(table, b.Addr+"  "+string(report.Members[0].Role)) {
			t.Errorf("got %v and\n%s", report, table)
		}
	})
}

func TestStatusFollowsAnEnsemble(t *testing.T) {
	t.Parallel()
	ensemble := testrig.StartEnsemble(t, testrig.Options{Members: 3})
	c := cli{t: t, url: ensemble.URL()}
	shows := func(exit int, role status.Role, count int) {
		t.Helper()
		check.Eventually(t, "status shows "+string(role), func() bool {
			run := c.start("status")
			<-run.done
			return run.status == exit && strings.Count(run.stdout.String(), "  "+string(role)+"  ") == count
		})
	}
	shows(0, status.Follower, 2)
	check.OK(t, ensemble.Members[0].Kill(t.Context()))
	shows(0, status.Unknown, 1)
	check.OK(t, ensemble.Members[1].Kill(t.Context()))
	shows(1, status.Electing, 1)
}
