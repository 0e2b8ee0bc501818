package testrig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

// An EtcdProxy is one of etcd's own proxies, run from the etcd image. It shares
// this machine's network, so that it can reach members, gates and relays on
// loopback, and it listens only there.
type EtcdProxy struct {
	addr      string
	engine    *engine
	container testcontainers.Container
}

// StartEtcdProxy runs `etcd grpc-proxy` in front of endpoints, each a
// host:port, for as long as the test. Without Docker or the image it skips the test.
func StartEtcdProxy(t testing.TB, endpoints ...string) *EtcdProxy {
	t.Helper()
	return startEtcdProxy(t, "grpc-proxy", endpoints)
}

// StartEtcdGateway is [StartEtcdProxy] for `etcd gateway`, which only forwards bytes.
func StartEtcdGateway(t testing.TB, endpoints ...string) *EtcdProxy {
	t.Helper()
	return startEtcdProxy(t, "gateway", endpoints)
}

func startEtcdProxy(t testing.TB, command string, endpoints []string) *EtcdProxy {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), dockerTimeout)
	defer cancel()
	p := new(EtcdProxy)
	t.Cleanup(func() {
		if err := p.remove(); err != nil {
			t.Error(err)
		}
	})
	Require(t, p.launch(ctx, command, endpoints))
	return p
}

// Addr is where clients reach the proxy.
func (p *EtcdProxy) Addr() string { return p.addr }

// URL names the proxy. Append a namespace and parameters to it.
func (p *EtcdProxy) URL() string { return Etcd.Scheme + "://" + p.addr }

func (p *EtcdProxy) launch(ctx context.Context, command string, endpoints []string) (err error) {
	if p.engine, err = sharedEngine(); err != nil {
		return err
	}
	image, err := p.engine.findImage(ctx, Etcd)
	if err != nil {
		return err
	}
	// The proxy does not say which port it got, so it is given one that was just free.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer free.Close()
	p.addr = free.Addr().String()
	arguments := []string{command, "start", "--listen-addr=" + p.addr, "--endpoints=" + strings.Join(endpoints, ",")}
	if command == "grpc-proxy" {
		arguments = append(arguments, "--advertise-client-url="+p.addr) // which it dials, to check its health
	}
	p.container, err = testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{
		Logger: silent{},
		ContainerRequest: testcontainers.ContainerRequest{
			Image: image, Entrypoint: []string{"/usr/local/bin/etcd"}, Cmd: arguments, Labels: maps.Clone(p.engine.labels),
			HostConfigModifier: func(c *container.HostConfig) {
				c.NetworkMode = "host"
				p.engine.weigh(c, memberWeight)
			},
		},
	})
	if err != nil {
		return err
	}
	if err := errors.Join(free.Close(), p.container.Start(ctx)); err != nil {
		return err
	}
	err = poll(ctx, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return fmt.Errorf("etcd %s from %s is not listening: %w", command, image, err)
	}
	return nil
}

func (p *EtcdProxy) remove() error {
	if p.container == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), dockerTimeout)
	defer cancel()
	_, err := p.engine.api.ContainerRemove(ctx, p.container.GetContainerID(), client.ContainerRemoveOptions{Force: true})
	return err
}
