package rights

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/server"
	"github.com/conclave-go/conclave/test/backends"
	"github.com/conclave-go/conclave/test/testenv"
	"github.com/conclave-go/conclave/test/testrig"
)

// patience bounds what would be quick on an idle machine. A call that is denied
// must not use it up.
const patience = 2 * time.Minute

const (
	adminName = "root" // etcd insists on it
	password  = "secret"
)

// A service is a server whose root is closed to all but its administrator. The
// tests share it, but it cannot be one of package backends, which others use.
type service struct {
	url  string           // without a user
	etcd *clientv3.Client // the administrator's, or nil where there are ACLs
}

var services = map[string]func() (*service, error){
	backends.Embedded:  sync.OnceValues(startBundled),
	backends.ZooKeeper: sync.OnceValues(startZooKeeper),
	backends.Etcd:      sync.OnceValues(startEtcd),
}

var (
	withACLs   = []string{backends.Embedded, backends.ZooKeeper}
	everywhere = []string{backends.Embedded, backends.ZooKeeper, backends.Etcd}
	stops      = make(chan func() error, 2*len(everywhere))
)

func TestMain(m *testing.M) {
	testenv.MostlyWaiting()
	code := m.Run()
	close(stops)
	for stop := range stops {
		if err := stop(); err != nil {
			fmt.Fprintln(os.Stderr, "remove a test service:", err)
			code = max(code, 1)
		}
	}
	os.Exit(code)
}

func runOn(t *testing.T, names []string, test func(*testing.T, *service)) {
	t.Parallel()
	for _, name := range backends.Selected(t, names) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, err := services[name]()
			testrig.Require(t, err)
			test(t, s)
		})
	}
}

func startBundled() (*service, error) {
	dir, err := os.MkdirTemp("", "conclave-test-")
	if err != nil {
		return nil, err
	}
	s, err := server.Start(context.Background(), server.Config{
		DataDir: dir, NoSync: true, ClientAddress: "127.0.0.1:0", MaxConnectionsPerIP: -1,
		MaxSessionTimeout: time.Hour, ContainerCheckInterval: 500 * time.Millisecond,
	})
	if err != nil {
		return nil, err
	}
	stops <- func() error {
		defer os.RemoveAll(dir)
		return s.Close()
	}
	return closeRoot("zk://" + s.Addr().String())
}

func startZooKeeper() (*service, error) {
	cluster, err := testrig.Launch(context.Background(), testrig.ZooKeeper, testrig.Options{InMemory: true})
	if err != nil {
		return nil, err
	}
	stops <- cluster.Close
	return closeRoot("zk://" + cluster.Members[0].DirectAddr())
}

func closeRoot(url string) (*service, error) {
	ctx := context.Background()
	client, err := recipes.Connect(ctx, url, recipes.WithConnectTimeout(patience))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return &service{url: url}, client.Znodes().SetACL(ctx, "/", aclOf(nil))
}

func startEtcd() (*service, error) {
	ctx := context.Background()
	cluster, err := testrig.Launch(ctx, testrig.Etcd, testrig.Options{InMemory: true, Settings: []string{"--bcrypt-cost=4", "--auth-token-ttl=3600"}})
	if err != nil {
		return nil, err
	}
	stops <- cluster.Close
	addr := cluster.Members[0].DirectAddr()
	admin, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Username: adminName, Password: password, Logger: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	stops <- admin.Close
	s := &service{url: "etcd://" + addr, etcd: admin}
	if err := s.addEtcdUser(ctx, adminName); err != nil {
		return nil, err
	}
	_, err = admin.AuthEnable(ctx)
	return s, err
}

// addEtcdUser gives the user a role of the same name.
func (s *service) addEtcdUser(ctx context.Context, name string) error {
	if _, err := s.etcd.UserAdd(ctx, name, password); err != nil {
		return err
	}
	if _, err := s.etcd.RoleAdd(ctx, name); err != nil {
		return err
	}
	_, err := s.etcd.UserGrantRole(ctx, name, name)
	return err
}

// aclOf gives users their rights, and the administrator all.
func aclOf(rights map[string]string) []backend.ACL {
	acl := []backend.ACL{entry(adminName, "cdrwa")}
	for user, letters := range rights {
		if letters != "" {
			acl = append(acl, entry(user, letters))
		}
	}
	return acl
}

const anyone = "anyone"

func entry(user, letters string) backend.ACL {
	identity := "world:anyone"
	if user != anyone {
		identity = "digest:" + zk.DigestACL(0, user, password)[0].ID
	}
	acl, err := backend.ParseACL(identity + ":" + letters)
	if err != nil {
		panic(err)
	}
	return acl[0]
}

// A namespace is one test's part of a service.
type namespace struct {
	*service
	t     *testing.T
	ctx   context.Context
	path  string
	admin *recipes.Client
}

func uniqueName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

// newNamespace gives users rights on the namespace's own node, where there is one.
func (s *service) newNamespace(t *testing.T, rights map[string]string) *namespace {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	n := &namespace{service: s, t: t, ctx: ctx, path: "/" + uniqueName("app")}
	if s.etcd != nil {
		n.admin = n.connect(adminName)
		return n
	}
	n.admin = n.connect(adminName, recipes.WithDefaultACL(aclOf(nil)...))
	check.Must(n.admin.Put(ctx, "/first", nil))(t) // which makes the namespace
	check.OK(t, n.admin.Delete(ctx, "/first"))
	check.OK(t, n.admin.Znodes().SetACL(ctx, "/", aclOf(rights)))
	return n
}

func (n *namespace) urlFor(user string) string {
	return strings.Replace(n.url, "://", "://"+user+":"+password+"@", 1) + n.path + "?session=1m"
}

func (n *namespace) tryConnect(user string, options ...recipes.Option) (*recipes.Client, error) {
	client, err := recipes.Connect(n.ctx, n.urlFor(user), append(options, recipes.WithConnectTimeout(patience))...)
	if err == nil {
		n.t.Cleanup(func() { _ = client.Close() })
	}
	return client, err
}

func (n *namespace) connect(user string, options ...recipes.Option) *recipes.Client {
	n.t.Helper()
	return check.Must(n.tryConnect(user, options...))(n.t)
}

// makeNode has the administrator make a node on which users have rights.
func (n *namespace) makeNode(path string, rights map[string]string) {
	n.t.Helper()
	check.Must(n.admin.Znodes().CreateZnode(n.ctx, path, nil, backend.ZnodeOptions{ACL: aclOf(rights)}))(n.t)
}
