package soak

import (
	"context"
	"slices"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/faultnet"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// A fault starts when it is called, and returns what ends it.
type fault struct {
	name  string
	start func(r *run, long bool) (end func())
}

// A round is a fault that lasts under a third of the session timeout, or long
// enough for sessions to time out.
type round struct {
	fault
	long bool
}

func (r round) String() string {
	if r.long {
		return r.name + ", long"
	}
	return r.name + ", brief"
}

var (
	killLeader    = fault{"leader killed", onMembers(faulty.Kill, faulty.Start, 0)}
	killAll       = fault{"all members killed", onMembers(faulty.Kill, faulty.Start, 0, 1, 2)}
	pauseLeader   = fault{"leader paused", onMembers(faulty.Pause, faulty.Resume, 0)}
	deposeLeader  = fault{"leader cut from its peers", onMembers(faulty.CutFromPeers, faulty.RejoinPeers, 0)}
	cutFollower   = fault{"follower cut from its peers", onMembers(faulty.CutFromPeers, faulty.RejoinPeers, 1)}
	blackHole     = fault{"clients in a black hole", partitionClients}
	slowThenHole  = fault{"slow replies, then a black hole", delayThenPartition}
	brokenSockets = fault{"connections broken, replies lost", breakConnections}

	faults = []fault{
		killLeader, pauseLeader, deposeLeader, cutFollower, blackHole, slowThenHole, brokenSockets,
		{"follower killed", onMembers(faulty.Kill, faulty.Start, 2)},
		{"follower paused", onMembers(faulty.Pause, faulty.Resume, 1)},
		{"both followers paused", onMembers(faulty.Pause, faulty.Resume, 1, 2)},
		killAll,
		{"replies held back", holdReplies},
	}
)

func everyRound(c *cluster) (rounds []round) {
	if c.postgres != nil {
		return postgresRounds()
	}
	if c.master != nil {
		rounds = append(rounds, observerRounds...)
	}
	rounds = append(rounds, oneWayRounds...)
	for _, f := range faults {
		rounds = append(rounds, round{f, false}, round{f, true})
	}
	return rounds
}

// onMembers picks its victims by how far they come after the leader.
func onMembers(do, undo func(faulty, context.Context) error, afterLeader ...int) func(*run, bool) func() {
	return func(r *run, _ bool) func() {
		each := func(step func(faulty, context.Context) error) {
			for _, offset := range afterLeader {
				check.OK(r.t, step(r.cluster.members[(r.leader+offset)%voters], r.t.Context()))
			}
		}
		each(do)
		return func() { each(undo) }
	}
}

type victims []*client

// pickVictims returns half of the clients, among them one that holds something.
func (r *run) pickVictims() victims {
	clients := slices.Clone(r.clients)
	r.random.Shuffle(len(clients), func(i, j int) { clients[i], clients[j] = clients[j], clients[i] })
	if held := r.steadyHolds(); len(held) > 0 {
		i := slices.Index(clients, held[0].client)
		clients[0], clients[i] = clients[i], clients[0]
	}
	return clients[:len(clients)/2]
}

func (v victims) each(do func(*faultnet.Network)) {
	for _, c := range v {
		do(c.network)
	}
}

func (v victims) delay(d time.Duration) { v.each(func(n *faultnet.Network) { n.Delay(d) }) }

func (v victims) wereCutOff(from, to time.Time) {
	for _, c := range v {
		c.cutOff.add(from, to)
	}
}

func (v victims) partition(since time.Time) (heal func()) {
	v.each((*faultnet.Network).Partition)
	return func() {
		v.delay(0)
		v.each((*faultnet.Network).Heal)
		v.wereCutOff(since, time.Now())
	}
}

func partitionClients(r *run, _ bool) func() { return r.pickVictims().partition(time.Now()) }

// delayThenPartition catches a deadline that counts from a reply. The longer
// delay is the most that still lets a proof of two round trips succeed. That is
// far slower than the promise assumes, so it counts as part of the outage.
func delayThenPartition(r *run, long bool) func() {
	v, began, delay := r.pickVictims(), time.Now(), r.timeout/50
	if long {
		delay = r.timeout / 11
	}
	v.delay(delay)
	wakeup.Sleep(r.t.Context(), r.timeout/2)
	if !long {
		began = time.Now().Add(-2 * delay)
	}
	return v.partition(began)
}

// holdReplies lets requests through, so the service hears from clients that
// hear nothing.
func holdReplies(r *run, long bool) func() {
	v, began, delay := r.pickVictims(), time.Now(), r.timeout/8
	if long {
		delay = r.timeout / 2
	}
	v.delay(delay)
	return func() {
		v.delay(0)
		v.wereCutOff(began, time.Now().Add(delay))
	}
}

// breakConnections loses the reply to some request now and then, or the whole
// connection. Each costs only a reconnection, so this is no outage.
func breakConnections(r *run, _ bool) func() {
	v := r.pickVictims()
	return r.background(func(ctx context.Context) {
		for {
			v.each(func(n *faultnet.Network) { n.DropReply(isWorkload) })
			if !wakeup.Sleep(ctx, r.timeout/5) {
				return
			}
			v.each((*faultnet.Network).Disconnect)
		}
	})
}
