package realsoftware

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"text/template"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/test/testrig"
)

var unpacked = flag.String("unpacked", "", "run Patroni and ClickHouse from this `directory`, which unpack.sh has filled")

const (
	// patience bounds a step, which may be the making of a database on a busy machine.
	patience = 5 * time.Minute
	// callTimeout bounds one request.
	callTimeout = time.Minute
	// nobody runs the programs in root's place, which PostgreSQL refuses.
	nobody = 65534
)

// A rig is three members of the bundled server, and the packages to run on them.
type rig struct {
	t        *testing.T
	ensemble *testrig.Ensemble
	root     string
}

func newRig(t *testing.T) *rig {
	return &rig{t: t, root: check.Must(filepath.Abs(*unpacked))(t), ensemble: testrig.StartEnsemble(t, testrig.Options{Members: 3})}
}

// port returns one that is free on loopback.
func (r *rig) port() string {
	_, port, err := net.SplitHostPort(check.Must(r.ensemble.LeasePort())(r.t))
	check.OK(r.t, err)
	return port
}

// withoutLeader kills the ensemble's leader, and starts it again after the events.
func (r *rig) withoutLeader(events func()) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 3*patience)
	defer cancel()
	leader := check.Must(r.ensemble.Leader(ctx))(r.t)
	r.t.Logf("killing %s, which leads", leader)
	check.OK(r.t, leader.Kill(ctx))
	events()
	check.OK(r.t, leader.Start(ctx))
	check.OK(r.t, r.ensemble.WaitReady(ctx))
}

func (r *rig) requireEqualDigests() {
	if digests := check.Must(r.ensemble.Digests(r.t.Context()))(r.t); len(digests) > 1 {
		r.t.Errorf("the members have diverged: their digests are %q", digests)
	}
}

// await waits until a condition has no complaint.
func (r *rig) await(what string, condition func() error) {
	r.t.Helper()
	for began := time.Now(); ; wakeup.Sleep(r.t.Context(), 250*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Since(began) > patience {
			r.t.Fatalf("waited %v until %s: %v", patience, what, err)
		}
	}
}

// call makes an HTTP request to a port on loopback, and returns the body of a success.
func (r *rig) call(method, port, path, body string) (string, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://127.0.0.1:"+port+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, request.URL, response.Status, answer)
	}
	return string(answer), err
}

// A daemon is a program from the packages, with a directory of its own. Templates see its exported fields.
type daemon struct {
	*rig
	Name, Dir string
	running   *exec.Cmd
}

func (r *rig) newDaemon(name string) *daemon {
	// Another user could not enter the test's own temporary directory.
	d := &daemon{rig: r, Name: name, Dir: check.Must(os.MkdirTemp("", "conclave-"+name+"-"))(r.t)}
	r.t.Cleanup(func() {
		d.kill()
		if r.t.Failed() {
			const limit = 16 << 10
			log, _ := os.ReadFile(d.file("log"))
			r.t.Logf("the log of %s:\n%s", name, log[max(len(log)-limit, 0):])
		}
		check.OK(r.t, os.RemoveAll(d.Dir))
	})
	if os.Getuid() == 0 {
		check.OK(r.t, os.Chown(d.Dir, nobody, nobody))
	}
	return d
}

func (d *daemon) file(name string) string { return filepath.Join(d.Dir, name) }

// Root is where the packages were unpacked.
func (d *daemon) Root() string { return d.root }

// MemberPorts are the ensemble's client ports. They bypass the relays, so a dead member refuses connections.
func (d *daemon) MemberPorts() (ports []string) {
	for _, p := range d.ensemble.Members {
		_, port, _ := net.SplitHostPort(p.DirectAddr())
		ports = append(ports, port)
	}
	return ports
}

// configure writes a template of testdata to the daemon's directory.
func (d *daemon) configure(name string, values any) {
	var text strings.Builder
	check.OK(d.t, check.Must(template.ParseFiles(filepath.Join("testdata", name)))(d.t).Execute(&text, values))
	check.OK(d.t, os.WriteFile(d.file(name), []byte(text.String()), 0o644))
}

func (d *daemon) start(program string, args ...string) {
	log := check.Must(os.OpenFile(d.file("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))(d.t)
	defer log.Close()
	libraries := append(check.Must(filepath.Glob(d.root+"/usr/lib/*-linux-*"))(d.t), check.Must(filepath.Glob(d.root+"/lib/*-linux-*"))(d.t)...)
	cmd := exec.Command(filepath.Join(d.root, program), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.Dir, log, log
	cmd.Env = []string{
		"PATH=/usr/bin:/bin", "HOME=" + d.Dir, "LC_ALL=C.UTF-8",
		"LD_LIBRARY_PATH=" + strings.Join(libraries, ":"), "PYTHONPATH=" + d.root + "/usr/lib/python3/dist-packages",
	}
	// If the test is killed, SIGTERM lets the program stop its own children.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	check.OK(d.t, cmd.Start())
	d.running = cmd
}

// kill ends the program and its process group.
func (d *daemon) kill() {
	if d.running != nil {
		_ = syscall.Kill(-d.running.Process.Pid, syscall.SIGKILL)
		_ = d.running.Wait()
		d.running = nil
	}
}
