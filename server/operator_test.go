package server_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/memnet"
	. "github.com/conclave-go/conclave/internal/wiretest"
	"github.com/conclave-go/conclave/internal/zkwire"
	"github.com/conclave-go/conclave/server"
	"github.com/conclave-go/conclave/server/admin"
	"github.com/conclave-go/conclave/server/internal/vfs"
)

// A site is a network on which an operator starts any directory with any number and any list.
type site struct {
	t       *testing.T
	network memnet.Network
	adjust  func(*server.Config) // if set, has the last word on each start
}

// A node is one start of a server.
type node struct {
	*server.Server
	site *site
	cfg  server.Config
	name string

	mu      sync.Mutex
	log     bytes.Buffer
	dialled []string
}

func onSite(t *testing.T, test func(t *testing.T, s *site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, &site{t: t}) })
}

// listAt returns members on the hosts prefix1, prefix2 and so on.
func listAt(prefix string, ids ...int64) (members []server.Member) {
	for _, id := range ids {
		host := fmt.Sprint(prefix, id)
		members = append(members, server.Member{ID: id, PeerAddress: host + ":2888", ElectionPort: 3888, ClientAddress: host + ":2181"})
	}
	return members
}

func (s *site) try(dir string, id int64, members []server.Member) (*node, error) {
	n := &node{site: s, name: "alone"}
	n.cfg = server.Config{
		DataDir: dir, ID: id, Members: members, NoSync: true, Reconfig: true, SkipACL: true, Logger: slog.New(slog.NewTextHandler(n, nil)),
		DialPeer: func(ctx context.Context, address string) (net.Conn, error) {
			n.mu.Lock()
			n.dialled = append(n.dialled, address)
			n.mu.Unlock()
			return s.network.Dial(ctx, "tcp", address)
		},
	}
	cfg := n.cfg
	if i := slices.IndexFunc(members, func(m server.Member) bool { return m.ID == id }); i >= 0 {
		n.name, _, _ = strings.Cut(members[i].PeerAddress, ":")
		cfg.PeerListener = check.Must(s.network.Listen(members[i].PeerAddress))(s.t)
	}
	cfg.Listener = check.Must(s.network.Listen(n.name + ":2181"))(s.t)
	if s.adjust != nil {
		s.adjust(&cfg)
	}
	var err error
	if n.Server, err = server.Start(s.t.Context(), cfg); err == nil {
		s.t.Cleanup(func() { n.Close() })
	}
	return n, err
}

func (s *site) start(dir string, id int64, members []server.Member) *node {
	s.t.Helper()
	return check.Must(s.try(dir, id, members))(s.t)
}

// ensemble starts each member on one of dirs, or else on a new directory, and waits until all serve.
func (s *site) ensemble(members []server.Member, dirs ...string) (nodes []*node) {
	s.t.Helper()
	for i, m := range members {
		if i == len(dirs) {
			dirs = append(dirs, s.t.TempDir())
		}
		nodes = append(nodes, s.start(dirs[i], m.ID, members))
	}
	for _, n := range nodes {
		n.awaitService()
	}
	return nodes
}

// trio returns the leader and the followers of a new ensemble, which has the node /old.
func (s *site) trio() (leader, a, b *node) {
	nodes := s.ensemble(listAt("prod", 1, 2, 3))
	i := slices.IndexFunc(nodes, func(n *node) bool { return n.Status().Mode == server.Leader })
	nodes[i].create("/old")
	return nodes[i], nodes[(i+1)%3], nodes[(i+2)%3]
}

// rest lets every timeout run its course.
func rest() {
	time.Sleep(8 * time.Second)
	synctest.Wait()
}

func (n *node) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(line)
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

func (n *node) wantLogged(texts ...string) {
	n.site.t.Helper()
	for _, text := range texts {
		if !strings.Contains(n.logged(), text) {
			n.site.t.Fatalf("%s has not logged %q:\n%s", n.name, text, n.logged())
		}
	}
}

func (n *node) awaitService() *node {
	n.site.t.Helper()
	ctx, cancel := context.WithTimeout(n.site.t.Context(), time.Minute)
	defer cancel()
	if err := n.WaitReady(ctx); err != nil {
		n.site.t.Fatalf("%s does not serve: %v\n%s", n.name, err, n.logged())
	}
	return n
}

func (n *node) stop() { check.OK(n.site.t, n.Close()) }

func (n *node) restart() *node { return n.site.start(n.cfg.DataDir, n.cfg.ID, n.cfg.Members) }

func (n *node) do(request zkwire.Request) (text string) {
	n.site.t.Helper()
	return n.want(zkwire.OK, request)
}

func (n *node) want(code zkwire.Code, request zkwire.Request) (text string) {
	t := n.site.t
	t.Helper()
	n.awaitService()
	conn := check.Must(n.site.network.Dial(t.Context(), "tcp", n.name+":2181"))(t)
	defer conn.Close()
	c := check.Must(Handshake(t, conn, newSession()))(t)
	c.Do(Read(zkwire.OpSync, "/"))
	text = c.Want(code, request).Text()
	c.Do(zkwire.Request{Op: zkwire.OpCloseSession})
	synctest.Wait()
	return text
}

func (n *node) create(path string) { n.do(Create(path, "kept", 0)) }

func (n *node) wantNodes(paths ...string) {
	n.site.t.Helper()
	for _, path := range paths {
		check.Equal(n.site.t, n.do(get(path)), "kept")
	}
}

func (n *node) reconfigure(joining []server.Member) {
	var lines []string
	for _, m := range joining {
		lines = append(lines, m.String())
	}
	n.do(zkwire.Request{Op: zkwire.OpReconfig, Reconfig: &zkwire.Reconfig{Joining: strings.Join(lines, ","), FromVersion: -1}})
	rest()
}

func (n *node) copyData() string {
	synctest.Wait()
	dir := n.site.t.TempDir()
	check.OK(n.site.t, os.CopyFS(dir, os.DirFS(n.cfg.DataDir)))
	return dir
}

// removeIdentity removes the files that tell a copy from its original, and returns their paths.
func removeIdentity(t *testing.T, dir string) []string {
	paths := append(check.Must(filepath.Glob(filepath.Join(dir, "witness-*")))(t), filepath.Join(dir, "identity"))
	for _, path := range paths {
		check.OK(t, os.Remove(path))
	}
	return paths
}

func needsBirthTimes(t *testing.T) {
	if check.Must(vfs.OS{}.Born(t.TempDir()))(t) == 0 {
		t.Skip("this file system cannot tell a copy from its original")
	}
}

func TestAMemberIsRefusedAStartThatDoesNotFitItsData(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		leader, a, b := s.trio()
		a.stop()
		b.stop()
		for advice, cfg := range map[string]server.Config{
			"give it their server.N lines": {},
			"names no other member":        {ID: a.cfg.ID, Members: listAt("prod", a.cfg.ID)},
			"correct myid":                 {ID: b.cfg.ID, Members: b.cfg.Members},
		} {
			cfg.DataDir = a.cfg.DataDir
			for _, err := range []error{server.Check(cfg), check.Err(s.try(cfg.DataDir, cfg.ID, cfg.Members))} {
				check.Is(t, err, server.ErrMisplaced)
				check.Says(t, err, advice)
				check.Says(t, err, cfg.DataDir)
			}
		}
		b = b.restart()
		leader.create("/new")
		check.OK(t, server.Check(b.cfg))
		a.restart().wantNodes("/old", "/new")
	})
}

func TestTheDirectoryDecidesWhoVotes(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		leader, a, b := s.trio()
		a.stop()
		onlyVoter := slices.Clone(a.cfg.Members)
		for i := range onlyVoter {
			onlyVoter[i].Observer = onlyVoter[i].ID != a.cfg.ID
		}
		leader.create("/new")
		leader.stop()
		b.stop()
		a = s.start(a.cfg.DataDir, a.cfg.ID, onlyVoter)
		rest()
		check.Equal(t, a.Status().Mode, server.Looking)
		a.wantLogged("whose voters are [1 2 3]")
		b.restart()
		a.wantNodes("/old", "/new")
	})
}

func TestAJoinerThatListsItselfAsAVoterObservesUntilItIsAdded(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		leader, _, _ := s.trio()
		joiner := s.start(t.TempDir(), 4, listAt("prod", leader.cfg.ID, 4)).awaitService()
		joiner.stop()
		joiner = joiner.restart().awaitService()
		check.Equal(t, joiner.Status().Mode, server.Observer)
		joiner.wantLogged("until `conclave member add` gives it a vote")
		joiner.reconfigure(listAt("prod", 4))
		check.Equal(t, joiner.Status().Mode, server.Follower)
		check.Equal(t, leader.Status().Voters(), 4)
	})
}

func TestAStandaloneServerGrowsIntoAnEnsemble(t *testing.T) {
	for _, seeded := range []bool{false, true} {
		t.Run(fmt.Sprint("seeded=", seeded), func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site) {
				alone := s.start(t.TempDir(), 0, nil)
				alone.create("/old")
				alone.stop()
				s.start(alone.cfg.DataDir, 1, listAt("prod", 1, 2, 3)).stop() // a try that gets nowhere binds it to nothing
				alone.restart().stop()
				dirs := []string{alone.cfg.DataDir}
				if seeded {
					dirs = append(dirs, alone.copyData(), alone.copyData())
				}
				nodes := s.ensemble(listAt("prod", 1, 2, 3), dirs...)
				nodes[2].wantNodes("/old")
				nodes[0].stop()
				nodes[1].create("/new")
				check.Is(t, check.Err(s.try(alone.cfg.DataDir, 0, nil)), server.ErrMisplaced)
			})
		})
	}
}

func TestALoneVoterMakesVotersOfItsObservers(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		var dirs []string
		members := listAt("prod", 1, 2, 3)
		members[1].Observer, members[2].Observer = true, true
		nodes := s.ensemble(members)
		nodes[0].create("/old")
		for _, n := range nodes {
			n.stop()
			dirs = append(dirs, n.cfg.DataDir)
		}
		nodes = s.ensemble(listAt("prod", 1, 2, 3), dirs...)
		nodes[0].stop()
		nodes[1].create("/new")
		nodes[2].wantNodes("/old", "/new")
	})
}

func TestAStrangersDirectoryIsKeptOutAndKeptWhole(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		leader, a, _ := s.trio()
		a.stop()
		alone, neighbour := s.start(t.TempDir(), 0, nil), s.ensemble(listAt("test", 1, 2, 3))[a.cfg.ID-1]
		for _, stranger := range []*node{alone, neighbour} {
			stranger.create("/theirs")
			stranger.stop()
			misplaced := s.start(stranger.cfg.DataDir, a.cfg.ID, a.cfg.Members)
			rest()
			check.Equal(t, misplaced.Status().Mode, server.Looking)
			misplaced.wantLogged("belongs to another ensemble", "correct the server.N lines")
			misplaced.stop()
			stranger.restart().wantNodes("/theirs")
		}
		leader.wantNodes("/old")
	})
}

// forgetfulPair leaves /new on the stopped leader alone, and starts the others: one that missed it, and one
// whose directory has gone back to before it.
func forgetfulPair(s *site, tamper func(original, older string)) (leader, restored, stale *node) {
	leader, restored, stale = s.trio()
	older := restored.copyData()
	tamper(restored.cfg.DataDir, older)
	stale.stop()
	leader.create("/new")
	leader.stop()
	restored.stop()
	restored, stale = s.start(older, restored.cfg.ID, restored.cfg.Members), stale.restart()
	rest()
	return leader, restored, stale
}

func TestAnOlderCopyHasNoVoteUntilItHasCaughtUp(t *testing.T) {
	needsBirthTimes(t)
	onSite(t, func(t *testing.T, s *site) {
		leader, restored, stale := forgetfulPair(s, func(_, _ string) {})
		check.Equal(t, stale.Status().Mode, server.Looking)
		restored.wantLogged("may be an older copy")
		leader = leader.restart()
		restored.wantNodes("/old", "/new")
		leader.stop()
		stale.wantNodes("/new")
	})
}

func TestAWrongDirectoryThatFoundNoLeaderCostsTheRightOneNothing(t *testing.T) {
	for _, copied := range []bool{false, true} {
		t.Run(fmt.Sprint("copied=", copied), func(t *testing.T) {
			if copied {
				needsBirthTimes(t)
			}
			onSite(t, func(t *testing.T, s *site) {
				_, a, b := s.trio()
				b.stop()
				a.stop()
				dir := t.TempDir()
				if copied {
					dir = a.copyData()
				}
				rest()
				wrong := s.start(dir, a.cfg.ID, a.cfg.Members)
				rest()
				wrong.stop()
				a.restart().wantNodes("/old")
			})
		})
	}
}

func TestACopyFromBeforeTheUpgradeIsAnOlderCopyToo(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		var dirs []string
		nodes := s.ensemble(listAt("prod", 1, 2, 3))
		nodes[0].create("/old")
		for _, n := range nodes {
			n.stop()
			removeIdentity(t, n.cfg.DataDir) // as the first release leaves it
			dirs = append(dirs, n.cfg.DataDir)
		}
		older := nodes[1].copyData()
		nodes = s.ensemble(listAt("prod", 1, 2, 3), dirs...)
		rest()
		nodes[0].stop()
		nodes[1].create("/new")
		nodes[1].stop()
		nodes[2].stop()
		stale := nodes[0].restart()
		s.start(older, 2, stale.cfg.Members)
		rest()
		check.Equal(t, stale.Status().Mode, server.Looking)
		nodes[2].restart()
		stale.wantNodes("/new")
	})
}

// passForOriginal gives the copy the very files that vouch for the original, as a snapshot of a whole disk would.
func passForOriginal(t *testing.T) func(original, older string) {
	return func(original, older string) {
		for _, path := range removeIdentity(t, older) {
			check.OK(t, os.Link(filepath.Join(original, filepath.Base(path)), path))
		}
	}
}

func TestAMemberStopsRatherThanDropACommit(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		leader, _, stale := forgetfulPair(s, passForOriginal(t))
		stale.create("/other")
		for range 2 {
			leader = leader.restart()
			rest()
			check.Is(t, leader.Err(), server.ErrForked)
			leader.wantLogged("level=ERROR", "conclave backup --from")
		}
		stale.wantNodes("/other")
		s.start(detach(t, leader.cfg.DataDir), 0, nil).wantNodes("/old", "/new")
	})
}

func TestTheAdviceOnPartedHistoriesKeepsTheRightOne(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		right, restored, stale := forgetfulPair(s, passForOriginal(t))
		stale.create("/other")
		right = right.restart()
		rest()
		check.Says(t, right.Err(), safeOrder)

		restored.stop()
		stale.stop()
		right = right.restart()
		for _, wrong := range []*node{restored, stale} {
			s.start(t.TempDir(), wrong.cfg.ID, wrong.cfg.Members)
			rest()
		}
		right.wantNodes("/old", "/new")
	})
}

func TestTheAdviceOnAnotherEnsembleKeepsTheRightOne(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		right, a, b := s.trio()
		for _, n := range []*node{a, b, right} {
			n.stop()
		}
		a, b = s.start(t.TempDir(), a.cfg.ID, a.cfg.Members), s.start(t.TempDir(), b.cfg.ID, b.cfg.Members)
		a.create("/other")
		right = right.restart()
		rest()
		right.wantLogged("belongs to another ensemble", safeOrder)

		a.stop()
		b.stop()
		s.start(t.TempDir(), a.cfg.ID, a.cfg.Members)
		s.start(t.TempDir(), b.cfg.ID, b.cfg.Members).wantNodes("/old")
	})
}

const safeOrder = "stop every member of the wrong side; then start those of the right side; and only when they are running"

func TestAMemberSaysOnceWhichVotersItWaitsFor(t *testing.T) {
	const waits = "no leader can be elected until every voter is running"
	onSite(t, func(t *testing.T, s *site) {
		alone, members := s.start(t.TempDir(), 0, nil), listAt("prod", 1, 2, 3)
		alone.create("/old")
		alone.stop()
		nodes := []*node{s.start(alone.cfg.DataDir, 1, members), s.start(t.TempDir(), 2, members)}
		rest()
		rest()
		s.start(t.TempDir(), 3, members).wantNodes("/old")
		for _, n := range nodes {
			n.wantLogged("start the members [3]")
			check.Equal(t, strings.Count(n.logged(), waits), 1)
		}

		founders := listAt("test", 1, 2, 3)
		s.start(t.TempDir(), 1, founders)
		founder := s.start(t.TempDir(), 2, founders).awaitService()
		rest()
		check.Equal(t, strings.Count(founder.logged(), waits), 0)
	})
}

// detach makes a new directory of one that belongs to an ensemble, as the refusals advise.
func detach(t *testing.T, dir string) string {
	backup, detached := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	check.Must(admin.BackupDirectory(t.Context(), dir, backup))(t)
	check.Must(admin.RestoreDirectory(t.Context(), backup, detached))(t)
	return detached
}

func TestOneSurvivorFoundsAnEnsembleThatTheOthersCannotJoin(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		leader, survivor, b := s.trio()
		for _, n := range []*node{survivor, leader, b} {
			n.stop()
		}
		// A majority of restored directories is enough.
		heirs := []*node{
			s.start(detach(t, survivor.cfg.DataDir), leader.cfg.ID, leader.cfg.Members),
			s.start(detach(t, survivor.cfg.DataDir), survivor.cfg.ID, survivor.cfg.Members),
		}
		heirs[0].create("/new")
		b = b.restart()
		rest()
		b.wantLogged("belongs to another ensemble")
		heirs[1].wantNodes("/old", "/new")
	})
}

func TestADirectoryRestoredAgainFromTheFirstBackupIsAnOlderCopy(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		source := s.start(t.TempDir(), 0, nil)
		source.stop()
		again := func() string { return detach(t, source.cfg.DataDir) }
		nodes := s.ensemble(listAt("prod", 1, 2, 3), again(), again(), again())
		nodes[0].stop()
		nodes[1].create("/new")
		nodes[1].stop()
		nodes[2].stop()
		stale := nodes[0].restart()
		s.start(again(), 2, stale.cfg.Members)
		rest()
		check.Equal(t, stale.Status().Mode, server.Looking)
		nodes[2].restart()
		stale.wantNodes("/new")
	})
}

func TestACopyWithOtherAddressesNeverReachesTheOriginal(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		leader, a, b := s.trio()
		before := a.copyData()
		s.start(t.TempDir(), 4, listAt("prod", 1, 2, 3, 4)).awaitService()
		leader.reconfigure(listAt("prod", 4))

		alone := listAt("test", b.cfg.ID)
		check.Is(t, check.Err(s.try(b.copyData(), b.cfg.ID, alone)), server.ErrMisplaced)

		// One has yet to hear of the change, and one is blank. Both get the original's addresses from their leader.
		dirs := []string{3: t.TempDir()}
		dirs[leader.cfg.ID-1], dirs[a.cfg.ID-1], dirs[b.cfg.ID-1] = leader.copyData(), before, b.copyData()
		copies := s.ensemble(listAt("test", 1, 2, 3, 4), dirs...)
		copies[0].create("/rehearsal")
		rest()
		for _, n := range copies {
			n.wantLogged("taken for a copy")
			n.stop()
			if i := slices.IndexFunc(n.dialled, func(address string) bool { return strings.HasPrefix(address, "prod") }); i >= 0 {
				t.Fatalf("%s dialled %s", n.name, n.dialled[i])
			}
			if config := n.restart().do(get("/zookeeper/config")); strings.Contains(config, "prod") {
				t.Fatalf("clients are sent to the original:\n%s", config)
			}
		}
		leader.create("/rehearsal") // which fails if it is there
	})
}

func TestACopyOfAMajorityLeavesTheRestOfTheOriginalAlone(t *testing.T) {
	for _, reconfigured := range []bool{false, true} {
		t.Run(fmt.Sprint("reconfigured=", reconfigured), func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site) {
				var dirs []string
				nodes := s.ensemble(listAt("prod", 1, 2, 3))
				if reconfigured {
					nodes[0].reconfigure(listAt("prod", 3))
				}
				rest()
				for _, n := range nodes[:2] {
					dirs = append(dirs, n.copyData())
					// Without it they vote at once, as they would on a copy of the whole disk.
					removeIdentity(t, dirs[len(dirs)-1])
				}
				copies := s.ensemble(listAt("test", 1, 2), dirs...)
				rest() // The leader publishes the members just after it begins to serve.
				if config := copies[0].do(get("/zookeeper/config")); strings.Contains(config, "prod3:2181") {
					t.Errorf("clients are sent to the original:\n%s", config)
				}
				copies[0].want(zkwire.BadArguments, zkwire.Request{Op: zkwire.OpReconfig, Reconfig: &zkwire.Reconfig{FromVersion: -1}})
				rest()
				for _, n := range copies {
					n.stop()
					if slices.Contains(n.dialled, "prod3:2888") {
						t.Fatalf("%s dialled the original", n.name)
					}
				}
				check.Equal(t, strings.Contains(copies[0].logged()+copies[1].logged(), "no address for members [3]"), true)
			})
		})
	}
}

func TestAddressesFromAReconfigOutlastAFileThatWasNotUpdated(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		leader, a, _ := s.trio()
		leader.reconfigure(listAt("new", 1, 2, 3))
		a.stop()
		a = a.restart()
		rest()
		a.stop()
		if !slices.Contains(a.dialled, fmt.Sprintf("new%d:2888", leader.cfg.ID)) {
			t.Fatalf("it dialled %v", a.dialled)
		}
	})
}

func TestASecondProcessWithOneNumberIsNamedAndStopped(t *testing.T) {
	for _, kind := range []string{"a follower's copy", "the leader's copy", "blank", "there first"} {
		t.Run(kind, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site) {
				leader, original, other := s.trio()
				if kind == "the leader's copy" {
					original = leader
				}
				id, dir, members := original.cfg.ID, original.copyData(), slices.Clone(original.cfg.Members)
				members[id-1] = listAt("twin", id)[0]
				switch kind {
				case "blank":
					dir = t.TempDir()
				case "there first":
					original.stop()
				}
				twin := s.start(dir, id, members)
				if kind == "there first" {
					twin.create("/meanwhile")
					original = original.restart()
				}
				rest()
				check.Says(t, twin.Err(), "two processes have one number")
				if named := fmt.Sprintf("member %d answers at prod%d:2888, and another", id, id); !strings.Contains(leader.logged()+other.logged(), named) &&
					kind != "the leader's copy" { // which may have met the third member first
					t.Fatalf("nobody logged %q:\n%s%s", named, leader.logged(), other.logged())
				}
				original.create("/new")
				check.Equal(t, strings.Count(other.logged(), "msg=serving"), 1)
			})
		})
	}
}

func TestOneMemberWithAnotherEnsemblesFileStopsNobody(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		leader, a, b := s.trio()
		b.stop()
		// Too few of the other ensemble run to found it, so the member stays blank and can link to both.
		theirs := listAt("test", 1, 2, 3, 4, 5, 6, 7)
		s.start(t.TempDir(), leader.cfg.ID, theirs)
		s.start(t.TempDir(), a.cfg.ID, theirs)
		rest()
		mixed := slices.Clone(theirs)
		mixed[b.cfg.ID-1] = b.cfg.Members[b.cfg.ID-1]
		s.start(t.TempDir(), b.cfg.ID, mixed)
		rest()
		check.OK(t, leader.Err())
		check.OK(t, a.Err())
		a.wantLogged("two processes have one number")
		a.create("/new")
	})
}
