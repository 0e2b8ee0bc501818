package testrig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/network"

	"github.com/conclave-go/conclave/internal/fourletter"
)

// A Service is a kind of server. The rig supplies the command and the whole
// configuration, so an image need only hold the program.
type Service struct {
	// Name is also that of the service's driver.
	Name string
	// Scheme starts the service's URLs.
	Scheme string

	makersImage string // empty if only the local image will do
	// login and path stand before and after the hosts in a URL.
	login, path           string
	clientPort, probePort network.Port
	peerPorts             []int
	// peersUseClientPort means that the server has no other port to listen on.
	peersUseClientPort bool
	// program runs one member of the layout.
	program func(index int, l layout, options Options) program
	// probe fails unless the member serves clients.
	probe func(ctx context.Context, addr string) (leads bool, err error)
}

type program struct {
	command []string
	files   map[string][]byte
}

// The services.
var (
	ZooKeeper = &Service{
		Name: "zookeeper", Scheme: "zk", makersImage: "zookeeper:3.8",
		clientPort: network.MustParsePort("2181/tcp"), probePort: network.MustParsePort("2181/tcp"),
		peerPorts: []int{2888, 3888}, program: zooKeeperProgram, probe: probeZooKeeper,
	}
	Etcd = &Service{
		Name: "etcd", Scheme: "etcd", makersImage: "gcr.io/etcd-development/etcd:v3.7.4",
		clientPort: network.MustParsePort("2379/tcp"), probePort: network.MustParsePort("2381/tcp"),
		peerPorts: []int{2380}, program: etcdProgram, probe: probeEtcd,
	}
)

// URL names some members. On PostgreSQL it names the user and the database too.
func (s *Service) URL(hosts string) string { return s.Scheme + "://" + s.login + hosts + s.path }

func (s *Service) variable(suffix string) string {
	return "CONCLAVE_TEST_" + strings.ToUpper(s.Name) + "_" + suffix
}

// AddrVariable names the environment variable that holds the host:port of a
// server that is already running.
func (s *Service) AddrVariable() string { return s.variable("ADDR") }

// Provide returns the address of one server for tests to share: the one that
// [Service.AddrVariable] names, or else a new one, which stop removes.
func (s *Service) Provide(ctx context.Context) (addr string, stop func() error, err error) {
	if addr := os.Getenv(s.AddrVariable()); addr != "" {
		return addr, func() error { return nil }, nil
	}
	cluster, err := Launch(ctx, s, Options{InMemory: true, weight: sharedWeight})
	if err != nil {
		return "", nil, err
	}
	return cluster.Members[0].DirectAddr(), cluster.Close, nil
}

// zooKeeperProgram needs the jars in lib/ under the image's working directory.
func zooKeeperProgram(index int, l layout, options Options) program {
	const configFile = "/zoo.cfg"
	config := []string{
		"dataDir=" + dataDir, "clientPort=2181", "maxClientCnxns=0",
		"tickTime=200", "initLimit=100", "syncLimit=10", "maxSessionTimeout=3600000",
		"4lw.commands.whitelist=*", "admin.enableServer=false", "extendedTypesEnabled=true",
		"preAllocSize=4096", "quorumListenOnAllIPs=true",
	}
	files := map[string][]byte{}
	if len(l.members) > 1 {
		config = append(config, zooKeeperEnsemble(index, l, options)...)
		files[dataDir+"/myid"] = fmt.Appendln(nil, index+1)
	}
	files[configFile] = []byte(strings.Join(append(config, options.Settings...), "\n"))
	java := options.JavaOptions
	if java == nil {
		java = []string{"-Xmx384m", "-Xss512k", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"}
	}
	return program{files: files, command: slices.Concat(
		[]string{"java", "-cp", "lib/*", "-Dzookeeper.jmx.log4j.disable=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-Dznode.container.checkIntervalMs=500", "-Dznode.container.maxPerMinute=600000",
			"-Dzookeeper.fastleader.maxNotificationInterval=1000"},
		java,
		[]string{"org.apache.zookeeper.server.quorum.QuorumPeerMain", configFile},
	)}
}

func zooKeeperEnsemble(index int, l layout, options Options) (config []string) {
	for i, peer := range l.members {
		role := "participant"
		if i >= options.voters() {
			role = "observer"
		}
		config = append(config, fmt.Sprintf("server.%d=%s:%d:%d:%s", i+1, peer.host, peer.ports[0], peer.ports[1], role))
	}
	isVoter, isChained := index < options.voters(), index >= options.voters()+options.Observers
	if !isVoter {
		config = append(config, "peerType=observer")
	}
	// This has a follower listen for observers, and an observer go there.
	if l.observerMasterPort != 0 && (isVoter || isChained) {
		config = append(config, fmt.Sprint("observerMasterPort=", l.observerMasterPort))
	}
	return config
}

func probeZooKeeper(ctx context.Context, addr string) (leads bool, err error) {
	reply, err := fourletter.Server{Address: addr}.Ask(ctx, "srvr")
	if err != nil {
		return false, err
	}
	_, mode, serving := strings.Cut(reply, "Mode: ")
	if !serving {
		return false, fmt.Errorf("srvr answered %q", reply)
	}
	return strings.HasPrefix(mode, "leader") || strings.HasPrefix(mode, "standalone"), nil
}

func etcdProgram(index int, l layout, options Options) program {
	url := func(host string, member int) string {
		return fmt.Sprintf("http://%s:%d", host, l.members[member].ports[0])
	}
	peers := make([]string, len(l.members))
	for i, peer := range l.members {
		peers[i] = fmt.Sprintf("m%d=%s", i, url(peer.host, i))
	}
	return program{command: append([]string{
		"/usr/local/bin/etcd", fmt.Sprintf("--name=m%d", index), "--data-dir=" + dataDir + "/etcd", "--log-level=warn",
		"--listen-client-urls=" + etcdClientScheme(options) + "://0.0.0.0:2379", "--advertise-client-urls=http://127.0.0.1:2379",
		"--listen-metrics-urls=http://0.0.0.0:2381", "--listen-peer-urls=" + url("0.0.0.0", index),
		"--initial-advertise-peer-urls=" + url(l.members[index].host, index), "--initial-cluster=" + strings.Join(peers, ","),
		"--auto-compaction-retention=5m",
	}, options.Settings...)}
}

// etcdClientScheme is https if the settings give the server a certificate.
func etcdClientScheme(options Options) string {
	if slices.ContainsFunc(options.Settings, func(flag string) bool { return strings.HasPrefix(flag, "--cert-file") }) {
		return "https"
	}
	return "http"
}

func probeEtcd(ctx context.Context, addr string) (leads bool, err error) {
	if _, err := fetch(ctx, "http://"+addr+"/health"); err != nil {
		return false, err
	}
	metrics, err := fetch(ctx, "http://"+addr+"/metrics")
	return bytes.Contains(metrics, []byte("\netcd_server_is_leader 1")), err
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	request.Header.Set("Accept-Encoding", "identity") // A compressor would add to the heap that it reports.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %s", url, response.Status, body)
	}
	return body, err
}
