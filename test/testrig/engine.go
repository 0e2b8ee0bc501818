package testrig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

// These labels say which process made a container or network.
const (
	hostLabel    = "conclave.test.host"
	processLabel = "conclave.test.pid"
)

// dockerTimeout only ends the wait for a daemon that hangs. On a busy machine a healthy one
// can take over a minute to start or remove a container.
const dockerTimeout = 5 * time.Minute

// engine is the Docker daemon.
type engine struct {
	api          *testcontainers.DockerClient
	labels       map[string]string
	cgroupDriver string
}

var sharedEngine = sync.OnceValues(func() (*engine, error) {
	// The reaper needs an image from a registry. Close and sweep do its work.
	if err := os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), dockerTimeout)
	defer cancel()
	api, err := dialDocker(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: install and start Docker, then see docs/testing.md (%w)", ErrMissing, err)
	}
	system, err := api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, err
	}
	labels := map[string]string{hostLabel: host, processLabel: strconv.Itoa(os.Getpid())}
	e := &engine{api: api, labels: labels, cgroupDriver: system.Info.CgroupDriver}
	e.sweep(ctx)
	return e, nil
})

func dialDocker(ctx context.Context) (api *testcontainers.DockerClient, err error) {
	// testcontainers panics on some machines that have no Docker.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	if api, err = testcontainers.NewDockerClientWithOpts(ctx); err == nil {
		_, err = api.Ping(ctx, client.PingOptions{})
	}
	return api, err
}

// findImage never pulls: a test run must not depend on a registry.
func (e *engine) findImage(ctx context.Context, service *Service) (string, error) {
	candidates := []string{service.makersImage, "conclave-test/" + service.Name + ":local"}
	if named := os.Getenv(service.variable("IMAGE")); named != "" {
		candidates = []string{named}
	}
	candidates = slices.DeleteFunc(candidates, func(image string) bool { return image == "" })
	var err error
	for _, image := range candidates {
		if _, err = e.api.ImageInspect(ctx, image); err == nil {
			return image, nil
		}
	}
	if service.makersImage == "" {
		return "", fmt.Errorf("%w: run test/testrig/build-images.sh %s (%w)", ErrMissing, service.Name, err)
	}
	return "", fmt.Errorf("%w: run `docker pull %s`, or test/testrig/build-images.sh (%w)", ErrMissing, candidates[0], err)
}

// sweep removes what the rig left behind in test processes that were killed or
// timed out. It ignores errors, since another process may be sweeping too.
func (e *engine) sweep(ctx context.Context) {
	ours := make(client.Filters).Add("label", hostLabel+"="+e.labels[hostLabel])
	containers, _ := e.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ours})
	for _, c := range containers.Items {
		if ownerIsGone(c.Labels) {
			_, _ = e.api.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		}
	}
	networks, _ := e.api.NetworkList(ctx, client.NetworkListOptions{Filters: ours})
	for _, n := range networks.Items {
		if ownerIsGone(n.Labels) {
			_, _ = e.api.NetworkRemove(ctx, n.ID, client.NetworkRemoveOptions{})
		}
	}
}

func ownerIsGone(labels map[string]string) bool {
	pid, err := strconv.Atoi(labels[processLabel])
	if err != nil {
		return false
	}
	process, err := os.FindProcess(pid)
	return err != nil || errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// A peerNetwork carries only the traffic between members. Clients come in by
// another network, so a member can lose either side alone. Addresses are fixed,
// so that a member that rejoins is where its peers expect it.
type peerNetwork struct {
	engine *engine
	id     string
	subnet netip.Prefix
}

func (e *engine) newPeerNetwork(ctx context.Context) (*peerNetwork, error) {
	const attempts = 10 // a random subnet may be taken
	var err error
	for range attempts {
		subnet := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 213, byte(mathrand.N(256)), byte(mathrand.N(16) << 4)}), 28)
		var created client.NetworkCreateResult
		created, err = e.api.NetworkCreate(ctx, "conclave-test-"+strings.ToLower(rand.Text()), client.NetworkCreateOptions{
			Internal: true,
			IPAM:     &network.IPAM{Config: []network.IPAMConfig{{Subnet: subnet, Gateway: subnet.Addr().Next()}}},
			Labels:   e.labels,
		})
		if err == nil {
			return &peerNetwork{engine: e, id: created.ID, subnet: subnet}, nil
		}
	}
	return nil, fmt.Errorf("create a network: %w", err)
}

// gateway is this host's address on the network.
func (n *peerNetwork) gateway() netip.Addr { return n.subnet.Addr().Next() }

func (n *peerNetwork) address(member int) netip.Addr {
	const firstHost = 2 // after the network's own address and its gateway
	ip := n.subnet.Addr().As4()
	ip[3] += byte(firstHost + member)
	return netip.AddrFrom4(ip)
}

func (n *peerNetwork) join(ctx context.Context, m *Member) error {
	_, err := n.engine.api.NetworkConnect(ctx, n.id, client.NetworkConnectOptions{
		Container:      m.container.GetContainerID(),
		EndpointConfig: &network.EndpointSettings{IPAMConfig: &network.EndpointIPAMConfig{IPv4Address: n.address(m.Index)}},
	})
	return err
}

func (n *peerNetwork) leave(ctx context.Context, m *Member) error {
	_, err := n.engine.api.NetworkDisconnect(ctx, n.id, client.NetworkDisconnectOptions{Container: m.container.GetContainerID()})
	return err
}

func (n *peerNetwork) remove(ctx context.Context) error {
	_, err := n.engine.api.NetworkRemove(ctx, n.id, client.NetworkRemoveOptions{})
	return err
}
