package testrig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/faultnet"
)

const (
	startTimeout = 2 * time.Minute
	exitTimeout  = time.Minute
)

// An Ensemble is to `conclave serve` processes what a [Cluster] is to
// containers, and has the same methods. It needs only Go. Each member reaches
// each other one through a relay of its own, so their lists of members differ
// and reconfig cannot be used.
type Ensemble struct {
	Members []*Process

	binary string
	dir    string
	leases []net.PacketConn
}

// StartEnsemble launches an ensemble that lasts as long as the test. Of the
// options it uses Members, Monitored and Settings. A member that exits unasked
// fails the test.
func StartEnsemble(t testing.TB, options Options) *Ensemble {
	t.Helper()
	e, err := LaunchEnsemble(t.Context(), options)
	Require(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			for _, p := range e.Members {
				t.Logf("the log of %s:\n%s", p, p.Log())
			}
		}
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return e
}

// LaunchEnsemble starts an ensemble and waits until every member serves. The
// caller must close it.
func LaunchEnsemble(ctx context.Context, options Options) (*Ensemble, error) {
	binary, err := buildBinary()
	if err != nil {
		return nil, err
	}
	e := &Ensemble{binary: binary}
	if e.dir, err = os.MkdirTemp("", "conclave-ensemble-"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := e.launch(ctx, options); err != nil {
		return nil, errors.Join(fmt.Errorf("start conclave: %w", err), e.Close())
	}
	return e, nil
}

func (e *Ensemble) launch(ctx context.Context, options Options) (err error) {
	for i := range max(options.Members, 1) {
		p := &Process{Index: i, ensemble: e, dir: filepath.Join(e.dir, fmt.Sprint(i+1)), links: map[*Process]*link{}}
		e.Members = append(e.Members, p)
		if p.clientAddr, err = e.LeasePort(); err != nil {
			return err
		}
		if p.peerAddr, err = e.LeasePort(); err != nil {
			return err
		}
		if options.Monitored {
			if p.httpAddr, err = e.LeasePort(); err != nil {
				return err
			}
		}
		if p.relay, err = newRelay(p.DirectAddr); err != nil {
			return err
		}
	}
	if err := e.linkMembers(); err != nil {
		return err
	}
	for _, p := range e.Members {
		if err := e.configure(p, options.Settings); err != nil {
			return err
		}
		if err := p.Start(ctx); err != nil {
			return err
		}
	}
	return e.WaitReady(ctx)
}

// LeasePort returns a loopback address that stays free for a server of the test's own.
func LeasePort(t testing.TB) string {
	t.Helper()
	var e Ensemble
	addr, err := e.LeasePort()
	t.Cleanup(func() {
		for _, lease := range e.leases {
			lease.Close()
		}
	})
	Require(t, err)
	return addr
}

// LeasePort returns an address that stays free while its member is down. It is
// below the range that systems hand out, and other rigs pass it over because
// this one holds the UDP port of the same number.
func (e *Ensemble) LeasePort() (addr string, err error) {
	const first, count, attempts = 10_000, 10_000, 100
	for range attempts {
		addr = fmt.Sprintf("%s:%d", loopback, first+rand.N(count))
		var lease net.PacketConn
		if lease, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		e.leases = append(e.leases, lease)
		var l net.Listener
		if l, err = net.Listen("tcp", addr); err == nil {
			return addr, l.Close()
		}
	}
	return "", err
}

func (e *Ensemble) configure(p *Process, settings []string) error {
	host, port, _ := net.SplitHostPort(p.clientAddr)
	config := []string{
		"dataDir=" + filepath.ToSlash(p.DataDir()), "clientPortAddress=" + host, "clientPort=" + port, "maxClientCnxns=0",
		"tickTime=200", "syncLimit=10", "maxSessionTimeout=3600000", "znode.container.checkIntervalMs=500",
		"4lw.commands.whitelist=*", "extendedTypesEnabled=true",
		fmt.Sprint("conclave.myid=", p.Index+1),
	}
	if p.httpAddr != "" {
		host, port, _ := net.SplitHostPort(p.httpAddr)
		config = append(config, "admin.serverAddress="+host, "admin.serverPort="+port)
	}
	if !slices.Contains(settings, "sslQuorum=true") {
		config = append(config, "conclave.peerSecret="+filepath.Base(e.dir))
	}
	for _, other := range e.Members {
		addr := p.peerAddr
		if other != p {
			addr = p.links[other].forwarder.addr()
		}
		config = append(config, fmt.Sprintf("server.%d=%s:0", other.Index+1, addr))
	}
	if err := os.Mkdir(p.dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(p.configFile(), []byte(strings.Join(append(config, settings...), "\n")), 0o600)
}

// A link leads from one member to another.
type link struct {
	// forwarder carries the connections that the first makes to the second.
	forwarder *forwarder
	// valve passes what the first sends to the second, whichever made the connection.
	valve   faultnet.Valve
	severed faultnet.Cut
}

func (e *Ensemble) linkMembers() (err error) {
	for _, from := range e.Members {
		for _, to := range e.Members {
			if from != to {
				from.links[to] = new(link)
			}
		}
	}
	for _, from := range e.Members {
		for to, l := range from.links {
			dial := func(ctx context.Context) (net.Conn, error) { return dialTCP(ctx, to.peerAddr) }
			way := route{dial: dial, out: &l.valve, back: &to.links[from].valve}
			if l.forwarder, err = forward(anyLoopbackPort, func(net.Addr) route { return way }); err != nil {
				return err
			}
		}
	}
	return nil
}

// SetLinkCut cuts or mends the link between two members. Both still reach the rest.
func (e *Ensemble) SetLinkCut(a, b *Process, cut bool) error {
	if a.links[b] == nil {
		return errNoPeers
	}
	for _, l := range []*link{a.links[b], b.links[a]} {
		l.severed.Set(cut, &l.valve)
	}
	return nil
}

// Hosts lists the members' addresses, with commas, as a URL has them.
func (e *Ensemble) Hosts() string {
	var addrs []string
	for _, p := range e.Members {
		addrs = append(addrs, p.Addr())
	}
	return strings.Join(addrs, ",")
}

// URL names the whole ensemble. Append a namespace and parameters to it.
func (e *Ensemble) URL() string { return ZooKeeper.Scheme + "://" + e.Hosts() }

// WaitReady waits until every member serves clients.
func (e *Ensemble) WaitReady(ctx context.Context) error {
	for _, p := range e.Members {
		if err := p.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Leader waits until exactly one member says that it leads, and returns it.
// Members that are stopped or paused have no say.
func (e *Ensemble) Leader(ctx context.Context) (leader *Process, err error) {
	err = poll(ctx, func() error {
		leaders := slices.DeleteFunc(slices.Clone(e.Members), func(p *Process) bool {
			leads, _ := p.probe(ctx)
			return !leads
		})
		if len(leaders) != 1 {
			return fmt.Errorf("%d members of conclave lead", len(leaders))
		}
		leader = leaders[0]
		return nil
	})
	return leader, err
}

// Close kills the processes and removes their data. It reports those that had
// exited unasked.
func (e *Ensemble) Close() error {
	var errs []error
	for _, p := range e.Members {
		errs = append(errs, p.Kill(context.Background()))
		for _, l := range p.links {
			if l.forwarder != nil {
				l.forwarder.close()
			}
		}
		if p.relay != nil {
			p.relay.close()
		}
	}
	for _, lease := range e.leases {
		errs = append(errs, lease.Close())
	}
	return errors.Join(append(errs, os.RemoveAll(e.dir))...)
}
