package etcd_test

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/testcert"
	"github.com/conclave-go/conclave/internal/testrig"
	"github.com/conclave-go/conclave/lock"
)

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	ours := testcert.New(t)
	cert, key := ours.CertPEM, ours.KeyPEM
	cluster := testrig.Start(t, testrig.Etcd, testrig.Options{
		InMemory: true, Files: map[string][]byte{"/cert.pem": cert, "/key.pem": key},
		Settings: []string{"--cert-file=/cert.pem", "--key-file=/key.pem", "--trusted-ca-file=/cert.pem", "--client-cert-auth"},
	})
	save := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		check.OK(t, os.WriteFile(path, content, 0o600))
		return path
	}
	otherCert := testcert.New(t).CertPEM
	url, identity := cluster.URL()+"/app?session=30s", "&cert="+save(cert)+"&key="+save(key)

	client := connect(t, url+"&ca="+save(cert)+identity)
	awaitValue := follow(t, client, "/node")
	awaitValue("")
	put(t, client, "/node", "secret")
	awaitValue("secret")

	_, err := tryOpen(t, parse(t, url+"&ca="+save(otherCert)+identity))
	if !errors.Is(err, backend.ErrPermission) || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("with another authority: got %v", err)
	}
	for name, bad := range map[string]string{"without a certificate": url + "&ca=" + save(cert), "without TLS": url} {
		if _, err := tryOpen(t, parse(t, bad)); err == nil {
			t.Errorf("connected %s", name)
		}
	}
}

// tokenLife is in whole seconds, as a token's expiry is.
const tokenLife = 3 * time.Second

func TestPasswords(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]string{
		"simple": "--auth-token-ttl=3",
		"jwt":    "--auth-token=jwt,priv-key=/secret,sign-method=HS256,ttl=" + tokenLife.String(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testrig.Start(t, testrig.Etcd, testrig.Options{
				InMemory: true, Files: map[string][]byte{"/secret": []byte(rand.Text())}, Settings: []string{setting, "--bcrypt-cost=4"},
			})
			// The timeout is so long that no keep-alive refreshes a token.
			url := func(login, namespace string) string {
				return "etcd://" + login + cluster.Hosts() + namespace + "?session=10m"
			}
			early := connect(t, url("app:p%40ss@", "/app"))
			put(t, early, "/node", "before passwords were required")
			enableAuth(t, cluster.Hosts())
			follow(t, early, "/node")("before passwords were required")

			for _, denied := range []string{url("", "/app"), url("app:wrong@", "/app"), url("app:p%40ss@", "/other")} {
				if _, err := tryOpen(t, parse(t, denied)); !errors.Is(err, backend.ErrPermission) || errors.Is(err, backend.ErrUnavailable) {
					t.Errorf("%s: got %v, want ErrPermission", denied, err)
				}
			}
			checkWaitOutlastsToken(t, url("app:p%40ss@", "/app"))
		})
	}
}

// enableAuth lets the user app reach only the namespace /app.
func enableAuth(t *testing.T, addr string) {
	ctx, admin := bounded(t), nativeClient(t, clientv3.Config{Endpoints: []string{addr}})
	for user, password := range map[string]string{"root": rand.Text(), "app": "p@ss"} {
		check.Must(admin.UserAdd(ctx, user, password))(t)
		check.Must(admin.RoleAdd(ctx, user))(t)
		check.Must(admin.UserGrantRole(ctx, user, user))(t)
	}
	check.Must(admin.RoleGrantPermission(ctx, "app", "/app/", clientv3.GetPrefixRangeEnd("/app/"), clientv3.PermissionType(clientv3.PermReadWrite)))(t)
	check.Must(admin.AuthEnable(ctx))(t)
}

func checkWaitOutlastsToken(t *testing.T, url string) {
	ctx, holder, waiter := bounded(t), connect(t, url), connect(t, url)
	s := open(t, parse(t, url))
	hold, err := lock.NewMutex(holder, "/lock").Lock(ctx)
	check.OK(t, err)
	granted := queueFor(t, waiter, "/lock")

	// Asking whether a simple token has expired would keep it alive. etcd
	// sweeps them each second.
	<-time.After(tokenLife + 1500*time.Millisecond)

	_, err = s.Prove(ctx)
	check.OK(t, err)
	awaitValue := follow(t, waiter, "/later") // on a stream whose token has expired
	awaitValue("")
	put(t, holder, "/later", "heard")
	awaitValue("heard")
	check.OK(t, hold.Unlock(ctx))
	check.OK(t, check.Receive(t, granted))
	_, err = s.List(ctx, "/", &backend.Watch{Context: ctx, Notify: func(bool) {}})
	if check.OK(t, err); len(s.states) > 0 {
		t.Errorf("the session became %s over a token", <-s.states)
	}
}
