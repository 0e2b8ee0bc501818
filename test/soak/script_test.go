package soak

import (
	"context"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/test/testrig"
)

// A ZooKeeper follower reports its sessions' activity only in reply to the
// leader's ping. While pings are held back it goes on answering reads, and the
// leader hears of none. If the pings then arrive along with the commit of a
// write, and the replies to them do not get through, the client has seen reads
// answered and a later write committed, yet its session is about to expire.
//
// A driver may refuse the grant, or end the hold in time. Load can only make
// this test miss the window, never fail a driver that is right.
func TestOneWayStallsGiveNoSecondHolder(t *testing.T) {
	t.Parallel()
	const timeout = 4 * time.Second
	// The members must bear a stall for as long as a session does, as ZooKeeper's do by default.
	patient := timing(timeout/20, 2*timeout)
	sideBySide(t, func(t *testing.T, c *cluster) {
		play := func(name string, change changeover, pick func(*run) swing) {
			t.Run(name, func(t *testing.T) { acquireAcross(t, c, timeout, change, pick) })
		}
		play("follower", atOnce, followerDeafThenMute)
		play("paused leader", atGrant, leaderPausedThenFollowerMute)
		if c.master != nil {
			play("observer", atOnce, observersDeafAndMute)
			play("observer master", atOnce, masterDeafThenMute)
			play("report left with the observer master", atGrant, observersDeafThenMasterMute)
		}
	}, map[string]func(*testing.T) *cluster{
		"embedded":  func(t *testing.T) *cluster { return inProcesses(t, patient) },
		"zookeeper": func(t *testing.T) *cluster { return withObservers(t, patient) },
		"etcd":      func(t *testing.T) *cluster { return onEtcd(t, patientEtcd(timeout)) },
	})
}

// A rig that stalled both directions, or the wrong one, would let every driver pass.
func TestAStallHoldsOnlyItsOwnDirection(t *testing.T) {
	t.Parallel()
	const timeout = 5 * time.Minute
	patient := timing(time.Second, timeout)
	sideBySide(t, func(t *testing.T, c *cluster) {
		r := newRun(t, c, plan{timeout: timeout})
		r.leader = r.findLeader()
		f := r.pickFollower()
		onLeader, onFollower := r.connect("near", []int{r.leader}), r.connect("far", []int{f})
		r.prepareDirectory(onFollower, "/stall")
		sees := func(c *client, path string) bool { return check.Err(c.Get(t.Context(), path)) == nil }
		write := func(c *client, path string) <-chan check.Outcome[string] {
			return check.Go(t.Context(), func(ctx context.Context) (string, error) { return c.Create(ctx, path, nil, recipes.Persistent) })
		}

		release := c.deafen(f)()
		defer release()
		sent := write(onFollower, "/stall/up")
		check.Eventually(t, "a deaf follower's write reaches the leader", func() bool { return sees(onLeader, "/stall/up") })
		check.Equal(t, len(sent), 0)
		release()
		check.Await(t, sent)

		reader := r.connect("reader", []int{f})
		release = c.mute(f)()
		defer release()
		sent = write(onFollower, "/stall/held")
		check.Await(t, write(onLeader, "/stall/down"))
		check.Eventually(t, "the leader's write reaches a mute follower", func() bool { return sees(reader, "/stall/down") })
		check.Equal(t, sees(onLeader, "/stall/held"), false)
		release()
		check.Await(t, sent)
	}, map[string]func(*testing.T) *cluster{
		"processes":  func(t *testing.T) *cluster { return inProcesses(t, patient) },
		"containers": func(t *testing.T) *cluster { return onZooKeeper(t, testrig.Options{Settings: patient}) },
	})
}

// acquireAcross plays one swing with one sleeper, which is cut off at its grant.
func acquireAcross(t *testing.T, c *cluster, timeout time.Duration, change changeover, pick func(*run) swing) {
	r := newRun(t, c, plan{timeout: timeout})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, member := range c.everyMember() {
		// Connecting takes a quorum, so each has recovered from the last script.
		r.clients = append(r.clients, r.connect("rival", []int{member}))
	}
	r.leader = r.findLeader()
	s := pick(r)
	holder, rival, path := r.connect("holder", s.behind[:1]), r.clients[r.leader], "/"+t.Name()
	defer holder.network.Heal()
	r.prepareDirectory(rival, path)
	wakeup.Sleep(ctx, timeout/4)

	release := s.first()
	wakeup.Sleep(ctx, timeout*7/10)
	attempt, giveUp := context.WithCancel(ctx)
	defer giveUp()
	granted := make(chan struct{})
	first := check.Go(attempt, func(ctx context.Context) (*lock.Hold, error) {
		defer close(granted)
		defer holder.network.Partition()
		return lock.NewMutex(holder.Client, path).Lock(ctx)
	})
	wakeup.Sleep(ctx, timeout/20)
	defer change(r, s, release, granted)()

	second := check.Must(lock.NewMutex(rival.Client, path).Lock(ctx))(t)
	since := time.Now()
	giveUp()
	outcome := <-first
	if outcome.Err != nil {
		t.Logf("the first client was not granted the lock: %v", outcome.Err)
		return
	}
	// A context never revives. So if both are live now, they were live together.
	if outcome.Value.Context().Err() == nil && second.Context().Err() == nil {
		<-outcome.Value.Context().Done()
		t.Errorf("overlap: two live holds for %v", time.Since(since))
	}
}
