package server_test

import (
	"fmt"
	"io"
	"log"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/server"
)

func startOnTCP(t *testing.T, cfg server.Config) *server.Server {
	cfg.DataDir, cfg.NoSync, cfg.ClientAddress = t.TempDir(), true, "127.0.0.1:0"
	s := check.Must(server.Start(t.Context(), cfg))(t)
	t.Cleanup(func() { check.OK(t, s.Close()) })
	return s
}

func ask(t *testing.T, s *server.Server, word string) string {
	conn := check.Must(net.Dial("tcp", s.Addr().String()))(t)
	defer conn.Close()
	check.Must(io.WriteString(conn, word+"\n"))(t) // as `echo ruok | nc` sends it
	return string(check.Must(io.ReadAll(conn))(t))
}

func wantAnswers(t *testing.T, s *server.Server, patterns map[string]string) {
	t.Helper()
	for word, pattern := range patterns {
		if reply := ask(t, s, word); !regexp.MustCompile(`(?s)\A` + pattern + `\z`).MatchString(reply) {
			t.Errorf("%s answered %q, want %q", word, reply, pattern)
		}
	}
}

// busy returns a server with one session, which has an ephemeral node and three watches.
func busy(t *testing.T) (*server.Server, *zk.Conn) {
	s := startOnTCP(t, server.Config{Words: []string{"*"}})
	conn, _, err := zk.Connect([]string{s.Addr().String()}, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	check.OK(t, err)
	t.Cleanup(conn.Close)
	check.Must(conn.Create("/mine", []byte("x"), zk.FlagEphemeral, zk.WorldACL(zk.PermAll)))(t)
	for _, path := range []string{"/mine", "/absent"} {
		_, _, _, err = conn.ExistsW(path)
		check.OK(t, err)
	}
	_, _, _, err = conn.ChildrenW("/mine")
	check.OK(t, err)
	return s, conn
}

func TestGoZooKeeperParsesTheWords(t *testing.T) {
	t.Parallel()
	s, conn := busy(t)
	addrs := []string{s.Addr().String()}
	if ok := zk.FLWRuok(addrs, time.Minute); !ok[0] {
		t.Error("ruok was not imok")
	}
	stats, ok := zk.FLWSrvr(addrs, time.Minute)
	if got := stats[0]; !ok || got.Mode != zk.ModeStandalone || got.NodeCount != 5 || got.Received < 5 ||
		int64(got.Epoch)<<32|int64(got.Counter) != s.Status().Zxid {
		t.Errorf("srvr gave %+v", got)
	}
	servers, ok := zk.FLWCons(addrs, time.Minute)
	if !ok || len(servers[0].Clients) != 1 {
		t.Fatalf("cons gave %+v", servers[0])
	}
	if got := servers[0].Clients[0]; got.SessionID != conn.SessionID() || got.Timeout != 30_000 {
		t.Errorf("cons gave %+v", got)
	}
}

func TestAnswersToTheWords(t *testing.T) {
	t.Parallel()
	s, conn := busy(t)
	session, zxid := fmt.Sprintf("%#x", uint64(conn.SessionID())), s.Status().Zxid
	wantAnswers(t, s, map[string]string{
		"ruok": "imok",
		"isro": "rw",
		"envi": `Environment:\nzookeeper.version=3\.9\.0-.*`,
		"stat": `Zookeeper version: [^\n]*\nClients:\n( /127.0.0.1:\d+\[1\]\(queued=\d+,recved=\d+,sent=\d+\)\n)+\nLatency.*Mode: standalone\nNode count: 5\n`,
		"conf": fmt.Sprintf(`clientPort=%d\nsecureClientPort=-1\n.*tickTime=2000\n.*serverId=0\n`, s.Addr().(*net.TCPAddr).Port),
		"mntr": fmt.Sprintf(`zk_version\t.*zk_server_state\tstandalone\n.*zk_watch_count\t3\nzk_ephemerals_count\t1\n.*zk_zxid\t%d\n.*`, zxid),
		"wchs": "1 connections watching 2 paths\nTotal watches:3\n",
		"wchc": session + "\n\t/absent\n\t/mine\n\n",
		"wchp": "/absent\n\t" + session + "\n/mine\n\t" + session + "\n\n",
		"dump": `.*Sessions with Ephemerals \(1\):\n` + session + ":\n\t/mine\n",
		"dirs": `datadir_size: [1-9]\d*\nlogdir_size: [1-9]\d*\n`,
		"hash": fmt.Sprintf("%#x: %d\n", zxid, s.Status().Digest),
	})
	conn.Close()
	check.Eventually(t, "the client has gone", func() bool { return s.Status().Connections == 0 })
	wantAnswers(t, s, map[string]string{"srst": "Server stats reset.\n"})
	wantAnswers(t, s, map[string]string{"srvr": ".*Received: 0\n.*"})
}

func TestOnlyListedWordsAreAnswered(t *testing.T) {
	t.Parallel()
	wantAnswers(t, startOnTCP(t, server.Config{Words: []string{"ruok"}}), map[string]string{
		"ruok": "imok",
		"srvr": "Zookeeper version: .*",
		"dump": "dump is not executed because it is not in the whitelist.\n",
		"isro": "isro is not executed .*",
		"abcd": "",
	})
	wantAnswers(t, startOnTCP(t, server.Config{}), map[string]string{"srvr": "Zookeeper version: .*", "ruok": "ruok is not executed .*"})
	wantAnswers(t, startOnTCP(t, server.Config{ReadOnlyMode: true}), map[string]string{"isro": "rw"})
}

func TestWordsOfAnEnsemble(t *testing.T) {
	t.Parallel()
	var members []server.Member
	var listeners []net.Listener
	for id := range int64(3) {
		l := check.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		listeners, members = append(listeners, l), append(members, server.Member{ID: id, PeerAddress: l.Addr().String(), Observer: id == 2})
	}
	join := func(id int64) *server.Server {
		return startOnTCP(t, server.Config{Words: []string{"*"}, ID: id, Members: members, PeerListener: listeners[id]})
	}
	first := join(0)
	const notServing = "This ZooKeeper instance is not currently serving requests\n"
	wantAnswers(t, first, map[string]string{"ruok": "imok", "isro": "null", "srvr": notServing, "mntr": notServing})

	second, observer := join(1), join(2)
	check.Eventually(t, "the leader reports the others", func() bool {
		reply := ask(t, first, "mntr") + ask(t, second, "mntr")
		return strings.Contains(reply, "zk_learners\t2\nzk_synced_followers\t1\nzk_synced_observers\t1\n") &&
			strings.Contains(reply, "zk_member_2_lag\t0\n") && strings.Contains(reply, "zk_server_state\tfollower\n")
	})
	check.OK(t, observer.WaitReady(t.Context()))
	wantAnswers(t, observer, map[string]string{
		"srvr": ".*Mode: observer\n.*",
		"conf": `.*serverId=2\nmembership: \nserver.0=.*:observer\nversion=0`,
	})
}
