package stockclients

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/test/testenv"
	"github.com/conclave-go/conclave/test/testrig"
)

var smallJVM = []string{"-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Djdk.net.hosts.file=/etc/hosts"}

func command(t *testing.T, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = time.Second
	return cmd
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd.Path, err, output)
	}
	return string(output)
}

// zkCli types the commands of a transcript, which are its lines that start with
// "> ". Its other lines must be printed in order, or at any time if they start with "~ ".
func zkCli(t *testing.T, addr, transcript string, flags ...string) {
	t.Helper()
	var typed strings.Builder
	for line := range strings.Lines(transcript) {
		if command, ok := strings.CutPrefix(strings.TrimLeft(line, "\t"), "> "); ok {
			typed.WriteString(command)
		}
	}
	cmd := command(t, testenv.File(t, "/usr/share/zookeeper/bin/zkCli.sh", "zookeeper"), "-server", addr)
	cmd.Env = append(os.Environ(), "CLIENT_JVMFLAGS="+strings.Join(append(flags, smallJVM...), " "))
	cmd.Stdin = strings.NewReader(typed.String() + "quit\n")
	requirePrinted(t, transcript, run(t, cmd))
}

// watcherLine is printed by a thread of its own, at times in the middle of a command's answer.
var watcherLine = regexp.MustCompile(`\n(WATCHER::|WatchedEvent .*)\n`)

func requirePrinted(t *testing.T, transcript, output string) {
	t.Helper()
	answers := watcherLine.ReplaceAllString(output, "")
	everything := answers + strings.Join(watcherLine.FindAllString(output, -1), "")
	rest := answers
	for line := range strings.Lines(transcript) {
		line = strings.TrimSpace(line)
		event, anyTime := strings.CutPrefix(line, "~ ")
		found := strings.HasPrefix(line, "> ") || anyTime && strings.Contains(everything, event)
		if !found {
			_, rest, found = strings.Cut(rest, line)
		}
		if !found {
			t.Fatalf("zkCli.sh did not print %q where it should:\n%s", line, output)
		}
	}
}

func TestAnEventMaySplitAnAnswer(t *testing.T) {
	requirePrinted(t, "[config, quota]\n~ state:SyncConnected",
		"[\nWATCHER::\nconfig, \nWatchedEvent state:SyncConnected type:None path:null\nquota]\n")
}

func TestZkCli(t *testing.T) {
	t.Parallel()
	zkCli(t, testrig.StartEnsemble(t, testrig.Options{Settings: []string{
		"enforceQuota=true", "DigestAuthenticationProvider.superDigest=super:xQJmxLMiHGwaqBvst5y6rkB6HQs=",
	}}).Hosts(), `
		> ls /zookeeper
		[config, quota]
		> create /app one
		Created /app
		> create /app
		Node already exists: /app
		> addWatch /app
		> create -s /app/job-
		Created /app/job-0000000000
		~ type:NodeCreated path:/app/job-0000000000
		> create -e /app/mine
		> create /app/mine/child
		Ephemerals cannot have children
		> create -c /app/box
		> create -t 60000 /app/brief
		Created /app/brief
		> getEphemerals /app
		[/app/mine]
		> getAllChildrenNumber /app
		4
		> set -v 0 /app two
		~ type:NodeDataChanged path:/app
		> set -v 0 /app three
		version No is not valid
		> sync /app
		Sync is OK
		> get -s /app
		two
		cversion = 4
		dataVersion = 1
		numChildren = 4
		> removewatches /app -a
		> delete /app
		Node not empty: /app
		> deleteall /app
		> stat /app
		Node does not exist: /app

		> create /small
		> setquota -N 2 /small
		> create /small/a
		> create /small/b
		Quota has exceeded
		> listquota /small
		countHardLimit=2
		count=2,bytes=0

		> create /private secret digest:other:c2VjcmV0c2VjcmV0c2VjcmV0c2U=:cdrwa
		> get /private
		Insufficient permission : /private
		> addauth digest super:admin
		> get /private
		secret
		> setAcl /private auth::r
		> getAcl /private
		'digest,'super:xQJmxLMiHGwaqBvst5y6rkB6HQs=
		: r
		> whoami
		digest: super
	`)
}

func TestZkCliWithSASLOverMutualTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	keys, trust, cert := filepath.Join(dir, "keys.p12"), filepath.Join(dir, "trust.p12"), filepath.Join(dir, "cert")
	keytool := func(store string, args ...string) {
		args = append(args, "-keystore", store, "-storepass", "changeit", "-alias", "own", "-J-XX:TieredStopAtLevel=1")
		run(t, command(t, testenv.Program(t, "keytool", "default-jdk-headless"), args...))
	}
	keytool(keys, "-genkeypair", "-keyalg", "EC", "-dname", "CN=ann,O=East", "-ext", "san=ip:127.0.0.1")
	keytool(keys, "-exportcert", "-file", cert)
	keytool(trust, "-importcert", "-file", cert, "-noprompt")
	jaas := filepath.Join(dir, "jaas.conf")
	check.OK(t, os.WriteFile(jaas, []byte(`
		Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann="open sesame"; };
		Client { org.apache.zookeeper.server.auth.DigestLoginModule required username="ann" password="open sesame"; };`), 0o600))

	// The server takes as keys the very flags that the client's JVM does.
	shared := []string{
		"-Djava.security.auth.login.config=" + jaas,
		"-Dzookeeper.ssl.keyStore.location=" + keys, "-Dzookeeper.ssl.keyStore.password=changeit",
		"-Dzookeeper.ssl.trustStore.location=" + trust, "-Dzookeeper.ssl.trustStore.password=changeit",
	}
	member := testrig.StartEnsemble(t, testrig.Options{Settings: append([]string{
		"secureClientPortAddress=127.0.0.1", "secureClientPort=0", "sessionRequireClientSASLAuth=true",
	}, shared...)}).Members[0]
	var addr []string
	check.Eventually(t, "the log has the secure port", func() bool {
		addr = regexp.MustCompile(` tls=(\S+)`).FindStringSubmatch(member.Log())
		return addr != nil
	})
	// Debian's class path lacks parts of Netty that TLS needs.
	const jars = "/usr/share/java/zookeeper.jar:/usr/share/java/netty-resolver.jar:/usr/share/java/netty-codec.jar:/usr/share/java/netty-transport-native-unix-common.jar"
	zkCli(t, addr[1], `
		> create /mine secret auth::cdrwa
		Created /mine
		> getAcl /mine
		~ 'x509,'CN=ann%2CO=East
		~ 'sasl,'ann
		> get /mine
		secret
	`, append(shared, "-cp", jars, "-Dzookeeper.client.secure=true", "-Dzookeeper.clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty")...)
}

// A client that cannot read the refusal takes it for a broken connection, and tries again for ever.
func TestZkCliWithAWrongSASLPassword(t *testing.T) {
	t.Parallel()
	jaas := filepath.Join(t.TempDir(), "jaas.conf")
	check.OK(t, os.WriteFile(jaas, []byte(`
		Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann="open sesame"; };
		Client { org.apache.zookeeper.server.auth.DigestLoginModule required username="ann" password="open barley"; };`), 0o600))
	login := "-Djava.security.auth.login.config=" + jaas
	zkCli(t, testrig.StartEnsemble(t, testrig.Options{Settings: []string{login, "sessionRequireClientSASLAuth=true"}}).Hosts(), `
		> ls /
		~ state:AuthFailed
		> history
	`, login)
}
