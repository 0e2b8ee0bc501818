package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/test/backends"
)

func TestMain(m *testing.M) { backends.Main(m) }

// A transcript is output that a test reads while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *transcript) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *transcript) await(t *testing.T, text string) {
	t.Helper()
	seen := false
	defer func() {
		if !seen {
			t.Logf("the output was %q", o)
		}
	}()
	check.Eventually(t, "the output has "+text, func() bool { return strings.Contains(o.String(), text) })
	seen = true
}

// A cli runs command lines against one URL.
type cli struct {
	t     *testing.T
	url   string
	stdin string
}

// longSession lets commands and clients keep their holds while a busy machine holds up the service.
const longSession = time.Minute

func newCLI(t *testing.T, b *backends.Backend) cli {
	return cli{t: t, url: b.URL("session=" + longSession.String())}
}

func clientOf(t *testing.T, b *backends.Backend) *backends.Client {
	return b.Connect(t, recipes.WithSessionTimeout(longSession))
}

// onEachBackend runs a test on all backends at once. These tests mostly wait,
// and t.Parallel would admit only one for each core.
func onEachBackend(t *testing.T, test func(t *testing.T, c cli, b *backends.Backend)) {
	t.Parallel()
	var rows sync.WaitGroup
	defer rows.Wait()
	for _, name := range []string{backends.Embedded, backends.ZooKeeper, backends.Etcd, backends.Postgres} {
		rows.Go(func() {
			backends.RunOn(t, []string{name}, func(t *testing.T, b *backends.Backend) { test(t, newCLI(t, b), b) })
		})
	}
}

func onBundledServer(t *testing.T) (cli, *backends.Backend) {
	t.Parallel()
	b := backends.New(t, backends.Embedded)
	return newCLI(t, b), b
}

func (c cli) with(stdin string) cli {
	c.stdin = stdin
	return c
}

// A call is one command line at work.
type call struct {
	t              *testing.T
	args           []string
	stdout, stderr transcript
	stop           func()
	done           chan struct{}
	status         int
}

// start runs a command line in this process.
func (c cli) start(args ...string) *call { return c.startReading(strings.NewReader(c.stdin), args...) }

func (c cli) startReading(stdin io.Reader, args ...string) *call {
	ctx, stop := context.WithCancel(context.Background())
	run := &call{t: c.t, args: args, stop: stop, done: make(chan struct{})}
	root := newRootCommand()
	root.SetArgs(slices.Concat([]string{"--url=" + c.url}, args))
	root.SetIn(stdin)
	root.SetOut(&run.stdout)
	root.SetErr(&run.stderr)
	go func() {
		defer close(run.done)
		run.status = execute(ctx, root)
	}()
	c.t.Cleanup(func() {
		stop()
		<-run.done
	})
	return run
}

// exits requires a status and each text on standard error, and returns standard output.
func (c *call) exits(status int, complaints ...string) string {
	c.t.Helper()
	check.Receive(c.t, c.done)
	stderr := c.stderr.String()
	if c.status != status || slices.ContainsFunc(complaints, func(text string) bool { return !strings.Contains(stderr, text) }) {
		c.t.Fatalf("%q exited %d with %q and printed %q; want %d with %q", c.args, c.status, stderr, &c.stdout, status, complaints)
	}
	return c.stdout.String()
}

func (c cli) ok(args ...string) string {
	c.t.Helper()
	return c.start(args...).exits(0)
}

func (c cli) prints(want string, args ...string) {
	c.t.Helper()
	if got := c.ok(args...); got != want {
		c.t.Fatalf("%q printed %q, want %q", args, got, want)
	}
}

func (c cli) fails(status int, complaint string, args ...string) {
	c.t.Helper()
	if stdout := c.start(args...).exits(status, complaint); stdout != "" {
		c.t.Fatalf("%q failed, yet printed %q", args, stdout)
	}
}

func decoded[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil || strings.Count(text, "\n") != 1 {
		t.Fatalf("%q is not one line of JSON: %v", text, err)
	}
	return value
}
