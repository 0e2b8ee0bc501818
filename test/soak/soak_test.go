package soak

import (
	"flag"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	_ "github.com/conclave-go/conclave/backend/etcd"
	_ "github.com/conclave-go/conclave/backend/gozk"
	_ "github.com/conclave-go/conclave/backend/zookeeper"
	"github.com/conclave-go/conclave/test/testrig"
)

var (
	timeoutsFlag = flag.Int("soak.timeouts", 0, "play every fault, at full size, until this many holds have timed out")
	faultFlag    = flag.String("soak.fault", "", "with -soak.timeouts, play only the rounds whose name has this text")
	basicFlag    = flag.Bool("soak.basic", false, "run only locks, elections, a plain queue and IDs, to spare a small machine")
	seedFlag     = flag.Uint64("soak.seed", 0, "the seed that picks the victims and the lengths of faults")
	debugFlag    = flag.Bool("soak.debug", false, "show the clients' logs")
)

// quickSilence is how long the bundled server bears a silent link by default.
const quickSilence = 2 * time.Second

const longTimeout = 10 * time.Second

// sized returns the plan of the long run if that was asked for.
func sized(c *cluster, short plan) plan {
	if *timeoutsFlag == 0 {
		return short
	}
	rounds := slices.DeleteFunc(everyRound(c), func(r round) bool { return !strings.Contains(r.String(), *faultFlag) })
	return plan{timeout: longTimeout, clients: 12, steady: 128, busy: 4, rounds: rounds, timeouts: *timeoutsFlag}
}

func requirePromise(t *testing.T, c *cluster, p plan) *report {
	if len(p.rounds) == 0 {
		t.Fatalf("no round has %q in its name", *faultFlag)
	}
	p.basic = p.basic || *basicFlag
	p.fleet = !p.basic
	violations, report := execute(t, c, p)
	t.Log(report)
	reportViolations(t, violations)
	return report
}

func reportViolations(t *testing.T, violations []string) {
	if len(violations) > 0 {
		t.Errorf("%d violations, starting with:", len(violations))
	}
	for _, violation := range violations[:min(len(violations), 20)] {
		t.Error(violation)
	}
}

// The simulations beside this slow its clients, and it judges short outages only while
// replies are quick. So CI runs it by itself.
func TestPromiseOnRealClusters(t *testing.T) {
	t.Parallel()
	timeout := 4 * time.Second
	if *timeoutsFlag > 0 {
		timeout = longTimeout
	}
	var (
		stalls   = []round{{deafThenMute, true}, {slowThenHole, true}, {pauseLeader, false}}
		losses   = []round{{storm, true}, {cutFollower, true}, {killLeader, false}}
		both     = slices.Concat(stalls, losses)
		observed = []round{{observersDeafThenMute, true}, {masterMuteAtGrant, true}, {storm, true}, {killLeader, false}}
		standby  = []round{{slowThenHole, true}, {promotion, true}, {steppedClock, true}, {frozenInTx, true}, {pauseLeader, false}}
	)
	bundled := func(t *testing.T) *cluster { return inProcesses(t, timing(timeout/20, timeout)) }
	// In the long run these are the settings of ZooKeeper's sample file.
	zooKeeper := func(t *testing.T) *cluster {
		return onZooKeeper(t, testrig.Options{Settings: timing(timeout/5, timeout)})
	}
	clusters := map[string]func(*testing.T) *cluster{
		"embedded":  playing(stalls, bundled),
		"zookeeper": playing(both, zooKeeper),
		"observers": playing(observed, func(t *testing.T) *cluster { return withObservers(t, timing(timeout/10, timeout)) }),
		"etcd":      playing(both, func(t *testing.T) *cluster { return onEtcd(t) }),
		"proxy":     playing(both, behindProxies),
		"postgres":  playing(standby, onPostgres),
	}
	if *timeoutsFlag > 0 {
		clusters["gozk"] = func(t *testing.T) *cluster {
			c := zooKeeper(t)
			c.scheme = "gozk"
			return c
		}
	} else {
		// With only Go no other cluster runs, so two of these share the rounds and halve the wait.
		clusters["embedded again"] = playing(losses, bundled)
	}
	sideBySide(t, func(t *testing.T, c *cluster) {
		requirePromise(t, c, sized(c, plan{timeout: timeout, clients: 6, steady: 12, busy: 4, timeouts: 1, rounds: c.shortRun, basic: true}))
	}, clusters)
}

// playing gives a cluster the rounds of its short run.
func playing(rounds []round, start func(*testing.T) *cluster) func(*testing.T) *cluster {
	return func(t *testing.T) *cluster {
		c := start(t)
		c.shortRun = rounds
		return c
	}
}

// Members that give a link up sooner change their leader within a session's
// time, and those of etcd that do so later ride out a stall.
func TestPromiseWithOtherTimings(t *testing.T) {
	if *timeoutsFlag == 0 {
		return // There is only a long run.
	}
	sideBySide(t, func(t *testing.T, c *cluster) { requirePromise(t, c, sized(c, plan{})) }, map[string]func(*testing.T) *cluster{
		"embedded":  func(t *testing.T) *cluster { return inProcesses(t, nil) },
		"zookeeper": func(t *testing.T) *cluster { return onZooKeeper(t, testrig.Options{}) },
		"etcd":      func(t *testing.T) *cluster { return onEtcd(t, patientEtcd(longTimeout)) },
	})
	// With ZooKeeper's default timing, a follower reports activity once a second
	// and goes on answering for ten seconds when it is cut off. The shortest
	// session that it grants then leaves a proof the least room.
	t.Run("shortest-session", func(t *testing.T) {
		c := onZooKeeper(t, testrig.Options{Settings: timing(2*time.Second, 10*time.Second)})
		p := sized(c, plan{})
		p.timeout = 4 * time.Second
		p.rounds = []round{{deafThenMute, true}, {cutFollower, true}, {blackHole, true}, {slowThenHole, true}, {deposeLeader, true}}
		requirePromise(t, c, p)
	})
}

// room bounds the real clusters of all tests together. More would starve each other.
var room = make(chan struct{}, runtime.NumCPU()+1)

// sideBySide runs a test on all clusters at once, whatever -parallel says, since they mostly wait.
func sideBySide(t *testing.T, test func(*testing.T, *cluster), clusters map[string]func(*testing.T) *cluster) {
	var all sync.WaitGroup
	for name, start := range clusters {
		room <- struct{}{}
		all.Go(func() {
			defer func() { <-room }()
			t.Run(name, func(t *testing.T) { test(t, start(t)) })
		})
	}
	all.Wait()
}

// On a simulated clock the machine's load plays no part, and every fault fits
// into the short run.
func TestPromiseInSimulatedTime(t *testing.T) {
	t.Parallel()
	simulate := func(t *testing.T, silence time.Duration, rounds func(*cluster) []round) (total tally) {
		synctest.Test(t, func(t *testing.T) {
			c := inMemory(t, silence)
			p := plan{timeout: longTimeout, clients: 6, steady: 8, busy: 2, rounds: rounds(c), timeouts: 1}
			total = requirePromise(t, c, sized(c, p)).total
		})
		return total
	}
	t.Run("quick members", func(t *testing.T) {
		if total := simulate(t, quickSilence, everyRound); total.covered < total.held/2 {
			t.Errorf("only %d of %d holds met an outage short enough to have to survive it", total.covered, total.held)
		}
	})
	t.Run("patient members", func(t *testing.T) {
		simulate(t, longTimeout, func(*cluster) []round { return oneWayRounds })
	})
}
