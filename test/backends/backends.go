// Package backends is the table that tests run on: the bundled server through each
// of its two drivers, and real ZooKeeper, etcd and PostgreSQL. A package that uses it has
//
//	func TestMain(m *testing.M) { backends.Main(m) }
//
// Each service starts on first use and is shared by the whole test binary. A
// test stays apart from the others by its namespace, and brings about faults
// on its own clients' side. To stop or cut off servers, use package testrig.
package backends

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/conclave-go/conclave/backend"
	_ "github.com/conclave-go/conclave/backend/etcd"      // serves etcd://
	_ "github.com/conclave-go/conclave/backend/gozk"      // serves gozk://
	_ "github.com/conclave-go/conclave/backend/postgres"  // serves postgres://
	_ "github.com/conclave-go/conclave/backend/zookeeper" // serves zk://
	"github.com/conclave-go/conclave/test/testenv"
	"github.com/conclave-go/conclave/test/testrig"
)

// The names of the backends, and of their subtests.
const (
	Embedded  = "embedded"
	GoZK      = "gozk"
	ZooKeeper = "zookeeper"
	Etcd      = "etcd"
	Postgres  = "postgres"
)

// Released are the backends that the last release has a driver for.
var Released = []string{Embedded, GoZK, ZooKeeper, Etcd}

// selectVariable lists, with commas, the only backends to run.
const selectVariable = "CONCLAVE_TEST_BACKENDS"

var (
	all    = []string{Embedded, GoZK, ZooKeeper, Etcd, Postgres}
	inMain bool
)

// Main runs the tests, removes the services that they started, and exits.
func Main(m *testing.M) { os.Exit(RunMain(m)) }

// RunMain is [Main] for a TestMain with more to do. It returns the exit code.
func RunMain(m *testing.M) int {
	inMain = true
	testenv.MostlyWaiting()
	code := m.Run()
	if err := stopServices(); err != nil {
		fmt.Fprintln(os.Stderr, "remove the test services:", err)
		return max(code, 1)
	}
	return code
}

// Run calls test in a subtest for each backend. The test may call t.Parallel.
func Run(t *testing.T, test func(t *testing.T, b *Backend)) {
	t.Helper()
	RunOn(t, all, test)
}

// RunOn is [Run] for the named backends only.
func RunOn(t *testing.T, names []string, test func(t *testing.T, b *Backend)) {
	t.Helper()
	for _, name := range Selected(t, names) {
		t.Run(name, func(t *testing.T) { test(t, New(t, name)) })
	}
}

// Selected returns those of the named backends that are to run.
func Selected(t testing.TB, names []string) []string {
	t.Helper()
	chosen := selected(t)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(chosen, name) })
}

func selected(t testing.TB) []string {
	t.Helper()
	names := strings.Fields(strings.ReplaceAll(os.Getenv(selectVariable), ",", " "))
	for _, name := range names {
		if !slices.Contains(all, name) {
			t.Fatalf("%s names %q; choose from %s", selectVariable, name, strings.Join(all, ", "))
		}
	}
	if len(names) == 0 {
		return all
	}
	return names
}

// A Backend is an empty namespace on a running service.
type Backend struct {
	// Name is Embedded, GoZK, ZooKeeper, Etcd or Postgres.
	Name string
	// Addr is the service's host:port, for other clients and processes.
	Addr string
	// Namespace is the prefix of the backend's paths on the service.
	Namespace string

	service *service
}

// New returns a fresh namespace on one backend, or skips the test if that
// backend's service cannot be started here.
func New(t testing.TB, name string) *Backend {
	t.Helper()
	if !inMain {
		t.Fatal("the package needs: func TestMain(m *testing.M) { backends.Main(m) }")
	}
	service, err := services[name]()
	testrig.Require(t, err)
	return &Backend{Name: name, Addr: service.addr, Namespace: "/test-" + strings.ToLower(rand.Text()[:12]), service: service}
}

// URL connects to the namespace, with any parameters, such as "session=6s".
func (b *Backend) URL(params ...string) string {
	url := b.service.scheme + "://" + b.Addr + b.Namespace
	if b.Name == Postgres {
		url, params = testrig.Postgres.URL(b.Addr), append([]string{"sslmode=disable", "namespace=" + b.Namespace}, params...)
	}
	if len(params) == 0 {
		return url
	}
	return url + "?" + strings.Join(params, "&")
}

// HasZnodes reports whether the backend has ZooKeeper's node model, with its ACLs.
func (b *Backend) HasZnodes() bool { return b.Name != Etcd && b.Name != Postgres }

// Config is the URL, parsed, for tests of drivers. Connections that are made
// through its Dial have sessions that [Backend.Expire] can end.
func (b *Backend) Config(t testing.TB) backend.Config {
	t.Helper()
	cfg, err := backend.ParseURL(b.URL())
	if err != nil {
		t.Fatal(err)
	}
	cfg.Dial = b.service.dial
	return cfg
}

// Expire has the service end a session now, without telling its client.
func (b *Backend) Expire(t testing.TB, sessionID int64) {
	t.Helper()
	ctx, cancel := bounded(t)
	defer cancel()
	if err := b.service.expire(ctx, sessionID); err != nil {
		t.Fatalf("expire session %#x on %s: %v", sessionID, b.Name, err)
	}
}
