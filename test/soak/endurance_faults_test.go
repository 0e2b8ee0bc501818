package soak

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// elder is the member that is not restarted until the last reading has been
// taken, since a restart would hide its leaks. It is frozen and cut off like any
// other. It has the highest ID, so it wins the elections between equal histories.
const elder = voters - 1

// playFaults has a rolling restart, then faults until the time is up, then a backup.
func (e *endurance) playFaults(length time.Duration) {
	began := time.Now()
	e.roll(e.cluster.everyMember()[:elder])
	for e.play(e.nextRound()); time.Since(began) < length; {
		e.play(e.nextRound())
	}
	e.backUp()
}

// restartAll is the last stretch, which spares nobody.
func (e *endurance) restartAll() {
	e.roll(e.cluster.everyMember())
	e.play(round{killAll, false})
	e.backUp()
}

func (e *endurance) roll(members []int) {
	for _, m := range members {
		p := e.ensemble.Members[m]
		check.OK(e.t, p.Stop(e.t.Context()))
		check.OK(e.t, p.Start(e.t.Context()))
		e.awaitMembers()
		e.counts.restarts++
	}
}

// nextRound goes through every fault, brief and long, in a new order each time.
func (e *endurance) nextRound() (next round) {
	if len(e.agenda) == 0 {
		harmless := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return strings.Contains(f.name, "killed") })
		kills := []fault{{killLeader.name, e.killYoungLeader}, {"follower killed", e.killYoungFollower}}
		for _, f := range slices.Concat(harmless, kills, kills) {
			e.agenda = append(e.agenda, round{f, false}, round{f, true})
		}
		e.random.Shuffle(len(e.agenda), func(i, j int) { e.agenda[i], e.agenda[j] = e.agenda[j], e.agenda[i] })
	}
	next, e.agenda = e.agenda[0], e.agenda[1:]
	return next
}

// play is [run.play] without sleepers, whose new clients would pass for a leak.
func (e *endurance) play(this round) {
	e.awaitProgress()
	e.leader = e.findLeader()
	e.t.Logf("%s %v; member %d leads", time.Now().Format(clock), this, e.leader)
	e.counts.faults++
	if e.leader == elder {
		e.counts.underElder++
	}
	e.setPlaying(true)
	end := this.start(e.run, this.long)
	wakeup.Sleep(e.t.Context(), e.lengthOf(this))
	end()
	e.awaitMembers()
	e.setPlaying(false)
}

// killYoungLeader first freezes the elder for as long as it leads.
func (e *endurance) killYoungLeader(r *run, long bool) (end func()) {
	if e.leader == elder {
		resume := pauseLeader.start(r, long)
		successor := e.findLeader()
		resume()
		e.awaitMembers()
		e.leader = successor
	}
	return killLeader.start(r, long)
}

// killYoungFollower leaves it so far behind, in a long round, that it needs a snapshot.
func (e *endurance) killYoungFollower(r *run, long bool) (end func()) {
	afterLeader := 1
	if (e.leader+afterLeader)%voters == elder {
		afterLeader++
	}
	end = onMembers(faulty.Kill, faulty.Start, afterLeader)(r, long)
	if long {
		e.flushHistory()
	}
	return end
}

// flushHistory writes more than the 16 MiB of recent writes that a member keeps in memory.
func (e *endurance) flushHistory() {
	const writes, size = 136, 128 << 10
	ctx, cancel := context.WithTimeout(e.t.Context(), patience)
	defer cancel()
	data := make([]byte, size)
	for range writes {
		_, err := e.operator.Put(ctx, "/ballast", data)
		if !errors.Is(err, recipes.ErrUnknownOutcome) {
			check.OK(e.t, err)
		}
	}
}
