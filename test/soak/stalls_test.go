package soak

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/faultnet"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// A stall holds something back until it is released. Nothing is lost, so what
// was sent in one direction can arrive long after what was sent in the other.
type stall func() (release func())

func together(stalls ...stall) stall {
	return func() func() {
		var releases []func()
		for _, s := range stalls {
			releases = append(releases, s())
		}
		return func() {
			for _, release := range releases {
				release()
			}
		}
	}
}

func (c *cluster) link(from, to int) stall { return func() func() { return c.stall(from, to) } }

// deafen holds back all that the other members send to some.
func (c *cluster) deafen(members ...int) stall {
	return c.across(members, func(inner, outer int) stall { return c.link(outer, inner) })
}

// mute holds back all that some members send to the others.
func (c *cluster) mute(members ...int) stall { return c.across(members, c.link) }

func (c *cluster) across(members []int, link func(inner, outer int) stall) stall {
	var links []stall
	for outer := range c.members {
		if !slices.Contains(members, outer) {
			for _, inner := range members {
				links = append(links, link(inner, outer))
			}
		}
	}
	return together(links...)
}

func shut(v *faultnet.Valve) stall { return func() func() { return faultnet.Shut(v) } }

var (
	deafThenMute = fault{"follower deaf, then mute", swinging(atOnce, followerDeafThenMute)}
	storm        = fault{"every direction stalled at random", stallAtRandom}

	oneWayRounds = []round{
		{deafThenMute, false}, {deafThenMute, true}, {storm, false}, {storm, true},
		{requestsHeld, false}, {requestsHeld, true},
		{fault{"follower deaf, then mute at a grant", swinging(atGrant, followerDeafThenMute)}, true},
		{fault{"follower deaf and mute by turns", swinging(byTurns, followerDeafThenMute)}, true},
		{fault{"follower mute, then deaf", swinging(atOnce, followerMuteThenDeaf)}, true},
		{fault{"leader mute, then deaf", swinging(atOnce, leaderMuteThenDeaf)}, true},
		{fault{"leader paused, then a follower mute at a grant", swinging(atGrant, leaderPausedThenFollowerMute)}, true},
		{fault{"a member's replies held back, then its requests", swinging(atOnce, repliesThenRequests)}, true},
	}
	requestsHeld = fault{"requests held back", holdRequests}

	observersDeafThenMute = fault{"observers deaf, then mute", swinging(atOnce, observersDeafAndMute)}
	masterMuteAtGrant     = fault{"observers deaf, then their master mute at a grant", swinging(atGrant, observersDeafThenMasterMute)}

	observerRounds = []round{
		{observersDeafThenMute, false}, {observersDeafThenMute, true}, {masterMuteAtGrant, true},
		{fault{"observer master deaf, then mute", swinging(atOnce, masterDeafThenMute)}, true},
		{fault{"observer master paused, then mute at a grant", swinging(atGrant, masterPausedThenMute)}, true},
	}
)

// A swing is two stalls, one after the other. The first lasts a good part of
// the session timeout, so that what the service knows of a session grows stale
// while the session's own member still answers. The second keeps it stale.
type swing struct {
	first, second stall
	// behind are the members whose clients the first stall affects most.
	behind []int
}

func (r *run) pickFollower() int {
	n := min(voters, len(r.cluster.members))
	return (r.leader + 1 + r.random.IntN(n-1)) % n
}

func followerDeafThenMute(r *run) swing {
	f := r.pickFollower()
	return swing{r.cluster.deafen(f), r.cluster.mute(f), []int{f}}
}

func followerMuteThenDeaf(r *run) swing {
	f := r.pickFollower()
	return swing{r.cluster.mute(f), r.cluster.deafen(f), []int{f}}
}

func leaderMuteThenDeaf(r *run) swing {
	return swing{r.cluster.mute(r.leader), r.cluster.deafen(r.leader), []int{r.pickFollower()}}
}

func leaderPausedThenFollowerMute(r *run) swing {
	f := r.pickFollower()
	return swing{r.pause(r.leader), r.cluster.mute(f), []int{f}}
}

// repliesThenRequests is on the link between a member and its proxy, if it has one.
func repliesThenRequests(r *run) swing {
	m := r.random.IntN(len(r.cluster.members))
	return swing{r.cluster.members[m].StallToClients, r.cluster.members[m].StallFromClients, []int{m}}
}

func observersDeafAndMute(r *run) swing {
	return swing{r.cluster.deafen(observer, chained), r.cluster.mute(observer, chained), []int{observer, chained}}
}

// An observer master gathers its observers' reports, and passes them on only
// at the leader's next ping.
func observersDeafThenMasterMute(r *run) swing {
	return swing{r.cluster.deafen(observer, chained), r.cluster.mute(r.master(), observer, chained), []int{chained}}
}

func masterDeafThenMute(r *run) swing {
	master := r.master()
	return swing{r.cluster.deafen(master, chained), r.cluster.mute(master, chained), []int{chained}}
}

func masterPausedThenMute(r *run) swing {
	master := r.master()
	return swing{r.pause(master), r.cluster.mute(master, chained), []int{chained}}
}

func (r *run) master() int {
	ctx, cancel := r.recovery()
	defer cancel()
	return check.Must(r.cluster.master(ctx))(r.t)
}

func (r *run) pause(member int) stall {
	return func() func() {
		check.OK(r.t, r.cluster.members[member].Pause(r.t.Context()))
		return func() { check.OK(r.t, r.cluster.members[member].Resume(r.t.Context())) }
	}
}

// A changeover ends a swing's first stall and starts the second. The channel
// yields when a sleeper behind the first is granted its lock.
type changeover func(r *run, s swing, releaseFirst func(), granted <-chan struct{}) (releaseSecond func())

// atOnce leaves no moment at which both directions flow.
func atOnce(_ *run, s swing, releaseFirst func(), _ <-chan struct{}) func() {
	defer releaseFirst()
	return s.second()
}

// atGrant lets through what a grant needs, however many round trips that is, and no more.
func atGrant(r *run, s swing, releaseFirst func(), granted <-chan struct{}) func() {
	releaseFirst()
	select {
	case <-granted:
	case <-time.After(r.timeout / 2):
	}
	return s.second()
}

// byTurns lets a few round trips through, half of one at a time.
func byTurns(r *run, s swing, release func(), _ <-chan struct{}) func() {
	for range 1 + r.random.IntN(3) {
		for _, next := range []stall{s.second, s.first} {
			releaseNext := next()
			release()
			release = releaseNext
			wakeup.Sleep(r.t.Context(), spread(r.random, r.timeout/1000, r.timeout/30))
		}
	}
	return atOnce(r, s, release, nil)
}

// swinging plays a swing, and wakes sleepers at two moments before it changes over.
func swinging(change changeover, pick func(*run) swing) func(*run, bool) func() {
	return func(r *run, long bool) func() {
		s, length := pick(r), r.timeout/20
		if long {
			length = r.timeout/2 + r.upTo(r.timeout*4/10)
		}
		granted := make(chan struct{}, 1)
		shifts := []shift{r.muster(s.behind), r.muster(s.behind)}
		release := s.first()
		for _, sleepers := range shifts {
			r.wake(sleepers, length-spread(r.random, r.timeout/200, length/4), granted)
		}
		wakeup.Sleep(r.t.Context(), length)
		return change(r, s, release, granted)
	}
}

// spread returns a length of which every order of magnitude is equally likely.
func spread(random *rand.Rand, least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), random.Float64()))
}

// holdRequests lets replies and events through, so clients hear from a service
// that does not hear them.
func holdRequests(r *run, _ bool) func() {
	v, began := r.pickVictims(), time.Now()
	var stalls []stall
	v.each(func(n *faultnet.Network) { stalls = append(stalls, shut(&n.Requests)) })
	release := together(stalls...)()
	return func() {
		release()
		v.wereCutOff(began, time.Now())
	}
}

// stallAtRandom stalls and releases each direction of each link on its own:
// between members, at each member's door, and for half of the clients.
func stallAtRandom(r *run, long bool) func() {
	var links []stall
	for i, m := range r.cluster.members {
		links = append(links, m.StallFromClients, m.StallToClients)
		for other := range r.cluster.members {
			if other != i {
				links = append(links, r.cluster.link(i, other))
			}
		}
	}
	for _, c := range r.pickVictims() {
		links = append(links, c.recording(shut(&c.network.Requests)), c.recording(shut(&c.network.Replies)))
	}
	if long {
		for _, sleepers := range []shift{r.muster(r.cluster.everyMember()), r.muster(r.cluster.everyMember())} {
			r.wake(sleepers, r.upTo(r.timeout), nil)
		}
	}
	seed, began := r.random.Uint64(), time.Now()
	return r.background(func(ctx context.Context) {
		var all sync.WaitGroup
		for i, link := range links {
			random := rand.New(rand.NewPCG(seed, uint64(i)))
			all.Go(func() {
				for wakeup.Sleep(ctx, time.Duration(random.Int64N(int64(r.timeout)))) {
					release := link()
					wakeup.Sleep(ctx, spread(random, r.timeout/100, r.timeout*3/2))
					release()
				}
			})
		}
		all.Wait()
		r.storms.add(began, time.Now())
	})
}

// recording notes each spell of a stall as an outage of the client.
func (c *client) recording(s stall) stall {
	return func() func() {
		began, release := time.Now(), s()
		return func() {
			release()
			c.cutOff.add(began, time.Now())
		}
	}
}
