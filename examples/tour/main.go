// Tour shows each recipe at work among several clients, and checks what it sees.
//
//	go run ./examples/tour
//	go run ./examples/tour -url zk://127.0.0.1:2181/tour
//	go run ./examples/tour -url etcd://127.0.0.1:2379/tour
//	go run ./examples/tour -url postgres://postgres@127.0.0.1:5432/postgres
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"time"

	_ "github.com/conclave-go/conclave/backend/embedded"
	_ "github.com/conclave-go/conclave/backend/etcd"
	_ "github.com/conclave-go/conclave/backend/gozk"
	_ "github.com/conclave-go/conclave/backend/postgres"
	_ "github.com/conclave-go/conclave/backend/zookeeper"
	"github.com/conclave-go/conclave/recipes"
)

var steps = []struct {
	title string
	show  func(context.Context, *tour) error
}{
	{"Nodes and watches", showNodes},
	{"Mutex", showMutex},
	{"Fencing", showFencing},
	{"Semaphore", showSemaphore},
	{"A semaphore that shrinks, and revocation", showLiveSemaphore},
	{"Read-write lock", showRWMutex},
	{"Several locks at once", showMulti},
	{"Election", showElection},
	{"Queue", showQueue},
	{"IDs", showIDs},
	{"Live configuration", showConfig},
	{"Service discovery", showDiscovery},
	{"Cache", showCache},
	{"A node that restores itself", showPresence},
	{"Group", showGroup},
	{"Barriers", showBarriers},
	{"Counter and shared value", showCounter},
	{"Shards", showShards},
	{"Schedules", showCron},
	{"Rate limit", showRateLimit},
	{"Metrics", showMetrics},
}

func main() {
	url := flag.String("url", "embedded://", "the service to run on")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *url, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tour:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	var host *recipes.Client
	err := inTime(ctx, func(ctx context.Context) (err error) {
		host, err = recipes.Connect(ctx, url)
		return err
	})
	if err != nil {
		return err
	}
	defer host.Close()

	root := "/tour-" + rand.Text()[:8] // so that tours can share a service
	for _, step := range steps {
		fmt.Fprintf(out, "%s\n", step.title)
		t := &tour{url: url, root: root, out: out}
		err := inTime(ctx, func(ctx context.Context) error { return errors.Join(step.show(ctx, t), t.close()) })
		if err != nil {
			return fmt.Errorf("%s: %w", step.title, err)
		}
	}
	if err := inTime(ctx, func(ctx context.Context) error { return host.DeleteAll(ctx, root) }); err != nil {
		return err
	}
	fmt.Fprintln(out, "Every outcome was as promised.")
	return nil
}

// inTime keeps a step from waiting for ever on a service that does not answer.
func inTime(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	return step(ctx)
}

// A tour is what one step works with.
type tour struct {
	url, root string

	mu     sync.Mutex
	out    io.Writer
	opened []*recipes.Client
}

// path places a name in this run's directory.
func (t *tour) path(name string) string { return t.root + "/" + name }

// connect returns n clients, each with its own session, as n processes would
// have. They are closed when the step ends.
func (t *tour) connect(ctx context.Context, n int) ([]*recipes.Client, error) {
	for range n {
		client, err := recipes.Connect(ctx, t.url)
		if err != nil {
			return nil, err
		}
		t.opened = append(t.opened, client)
	}
	return t.opened[len(t.opened)-n:], nil
}

func (t *tour) close() (err error) {
	for _, client := range t.opened {
		err = errors.Join(err, client.Close())
	}
	return err
}

func (t *tour) say(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintf(t.out, "  "+format+"\n", args...)
}

// check reports an outcome, and fails if it is not the promised one.
func (t *tour) check(ok bool, format string, args ...any) error {
	if !ok {
		return fmt.Errorf("unexpected outcome: "+format, args...)
	}
	t.say(format, args...)
	return nil
}
