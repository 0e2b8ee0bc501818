package testrig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"

	"github.com/conclave-go/conclave/internal/faultnet"
)

const (
	dataDir      = "/data"
	probeTimeout = 2 * time.Second
	stopTimeout  = 10 * time.Second
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A Member is one server of a cluster. Undo each fault before repeating it.
type Member struct {
	// Index is the member's position in its cluster.
	Index int

	cluster   *Cluster
	container testcontainers.Container
	relay     *relay
	published atomic.Pointer[publishedPorts] // nil while stopped
	paused    atomic.Bool
}

// publishedPorts are loopback addresses. Docker picks new ones at each start.
type publishedPorts struct{ client, probe string }

// Addr is where clients reach the member. It is a relay in this process, and
// stays the same when the member restarts.
func (m *Member) Addr() string { return m.relay.addr() }

// DirectAddr bypasses the relay, and so [Member.CutFromClients]. It is empty
// while the member is stopped, and changes when the member restarts.
func (m *Member) DirectAddr() string {
	if ports := m.published.Load(); ports != nil {
		return ports.client
	}
	return ""
}

func (m *Member) String() string { return fmt.Sprintf("%s member %d", m.cluster.service.Name, m.Index) }

func (m *Member) create(ctx context.Context, image string, program program, options Options) (err error) {
	if m.relay, err = newRelay(m.DirectAddr); err != nil {
		return err
	}
	service := m.cluster.service
	ports := network.PortMap{service.clientPort: {{HostIP: loopback}}, service.probePort: {{HostIP: loopback}}}
	request := testcontainers.ContainerRequest{
		Image:      image,
		Entrypoint: program.command[:1],
		Cmd:        program.command[1:],
		Labels:     maps.Clone(m.cluster.engine.labels),
		ConfigModifier: func(c *container.Config) {
			if !options.InMemory {
				c.Volumes = map[string]struct{}{dataDir: {}}
			}
		},
		HostConfigModifier: func(c *container.HostConfig) {
			c.PortBindings = ports
			m.cluster.engine.weigh(c, cmp.Or(options.weight, memberWeight))
		},
	}
	if options.InMemory {
		request.Tmpfs = map[string]string{dataDir: ""}
	}
	for port := range ports {
		request.ExposedPorts = append(request.ExposedPorts, port.String())
	}
	for _, files := range []map[string][]byte{program.files, options.Files} {
		for path, content := range files {
			request.Files = append(request.Files,
				testcontainers.ContainerFile{Reader: bytes.NewReader(content), ContainerFilePath: path, FileMode: 0o644})
		}
	}
	m.container, err = testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{ContainerRequest: request, Logger: silent{}})
	if err != nil {
		return err
	}
	if m.cluster.peers != nil {
		if err := m.RejoinPeers(ctx); err != nil {
			return err
		}
	}
	return m.Start(ctx)
}

type silent struct{}

func (silent) Printf(string, ...any) {}

// Start starts a member that was stopped or killed. It does not wait until the
// member serves, which may need a quorum; [Member.WaitReady] does.
func (m *Member) Start(ctx context.Context) error {
	if err := m.container.Start(ctx); err != nil {
		return err
	}
	info, err := m.container.Inspect(ctx)
	if err != nil {
		return err
	}
	clients := info.NetworkSettings.Ports[m.cluster.service.clientPort]
	probes := info.NetworkSettings.Ports[m.cluster.service.probePort]
	if len(clients) == 0 || len(probes) == 0 {
		return fmt.Errorf("%s has no published port; its log:\n%s", m, m.Log())
	}
	m.published.Store(&publishedPorts{
		client: net.JoinHostPort(loopback.String(), clients[0].HostPort),
		probe:  net.JoinHostPort(loopback.String(), probes[0].HostPort),
	})
	return nil
}

// Stop asks the member to exit, and waits until it has.
func (m *Member) Stop(ctx context.Context) error {
	m.published.Store(nil)
	return m.container.Stop(ctx, new(stopTimeout))
}

// Kill ends the member with SIGKILL, and waits until it is gone.
func (m *Member) Kill(ctx context.Context) error {
	m.published.Store(nil)
	api, id := m.cluster.engine.api, m.container.GetContainerID()
	if _, err := api.ContainerKill(ctx, id, client.ContainerKillOptions{}); err != nil {
		return err
	}
	m.paused.Store(false)
	exit := api.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
	select {
	case <-exit.Result:
		return nil
	case err := <-exit.Error:
		return err
	}
}

// Pause freezes the member's process. Its sockets stay open.
func (m *Member) Pause(ctx context.Context) error {
	_, err := m.cluster.engine.api.ContainerPause(ctx, m.container.GetContainerID(), client.ContainerPauseOptions{})
	m.paused.Store(err == nil)
	return err
}

// Resume undoes [Member.Pause].
func (m *Member) Resume(ctx context.Context) error {
	_, err := m.cluster.engine.api.ContainerUnpause(ctx, m.container.GetContainerID(), client.ContainerUnpauseOptions{})
	m.paused.Store(err != nil)
	return err
}

var errNoPeers = errors.New("a single member has no peers")

// CutFromPeers silently drops all that passes between the member and the
// others. Clients still reach it.
func (m *Member) CutFromPeers(ctx context.Context) error {
	if m.cluster.peers == nil {
		return errNoPeers
	}
	return m.cluster.peers.leave(ctx, m)
}

// RejoinPeers undoes [Member.CutFromPeers].
func (m *Member) RejoinPeers(ctx context.Context) error {
	if m.cluster.peers == nil {
		return errNoPeers
	}
	return m.cluster.peers.join(ctx, m)
}

// CutFromClients silently holds back all that passes through [Member.Addr].
// The other members still reach it.
func (m *Member) CutFromClients() { m.relay.setCut(true) }

// RejoinClients undoes [Member.CutFromClients]. What was held back arrives late.
func (m *Member) RejoinClients() { m.relay.setCut(false) }

// StallTo holds back what the member sends to another, whichever of them made
// the connection, until release is called. The other direction still flows.
// Stalls may overlap. The cluster must be [Options.Stallable].
func (m *Member) StallTo(other *Member) (release func()) {
	return faultnet.Shut(&m.cluster.switchboard.valves[m.Index][other.Index])
}

// StallFromClients holds back what is sent to [Member.Addr], until release is called.
func (m *Member) StallFromClients() (release func()) { return faultnet.Shut(&m.relay.requests) }

// StallToClients holds back what comes from [Member.Addr], until release is called.
func (m *Member) StallToClients() (release func()) { return faultnet.Shut(&m.relay.replies) }

// WaitReady waits until the member serves clients.
func (m *Member) WaitReady(ctx context.Context) error {
	err := poll(ctx, func() error {
		_, err := m.probe(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s is not serving: %w; its log:\n%s", m, err, m.Log())
	}
	return nil
}

// probe fails unless the member serves clients.
func (m *Member) probe(ctx context.Context) (leads bool, err error) {
	ports := m.published.Load()
	if ports == nil || m.paused.Load() {
		return false, errors.New("it is stopped or paused")
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return m.cluster.service.probe(ctx, ports.probe)
}

// Log returns the end of what the member has printed.
func (m *Member) Log() string {
	const limit = 8 << 10
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	reader, err := m.container.Logs(ctx)
	if err != nil {
		return err.Error()
	}
	defer reader.Close()
	text, _ := io.ReadAll(reader)
	return string(text[max(len(text)-limit, 0):])
}

func (m *Member) remove(ctx context.Context) error {
	if m.relay != nil {
		m.relay.close()
	}
	if m.container == nil {
		return nil
	}
	_, err := m.cluster.engine.api.ContainerRemove(ctx, m.container.GetContainerID(),
		client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	return err
}
