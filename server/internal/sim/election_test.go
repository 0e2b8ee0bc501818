package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/conclave-go/conclave/server/internal/tree"
	"github.com/conclave-go/conclave/server/internal/zab"
)

func TestNoEpochGetsTwoLeadersWhereverDiscoveryIsCutShort(t *testing.T) {
	discovery := func(o occasion) bool {
		return slices.Contains([]string{"NEWEPOCH", "ACKEPOCH", "NEWLEADER", "epochs"}, o.what)
	}
	sweep(t, calm(3), func(w *world, step int) bool {
		w.blackout()
		w.mend(w.members...)
		o := w.reach(step, discovery)
		if o == nil {
			return false
		}
		// The others go on without it, and then it has its chance with each of them.
		o.member.cutPower()
		w.runFor(2 * tick)
		for _, absent := range w.members {
			w.blackout()
			w.mend(slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return m == absent })...)
			w.cast()
		}
		return true
	})
}

func TestAMemberRestartsWhicheverWriteFailed(t *testing.T) {
	s := forgetful(3)
	s.snapshotBytes = 1 << 10
	sweep(t, s, func(w *world, step int) bool {
		leader, a, _ := w.trio()
		a.kill()
		leader.commitWrites(3)
		failures := w.counting("failed writes")
		a.fuse = step
		a.start()
		w.runFor(3 * tick)
		leader.commitWrites(20)
		w.want(failures() == 0 || a.process == nil, "a member runs on after a failed write")
		return failures() > 0
	})
}

func TestObserversMakeNoQuorum(t *testing.T) {
	s := calm(3)
	s.observers = 3
	scenario(t, s, func(w *world) {
		leader, others := w.cast()
		others[0].cutPower()
		others[1].cutPower()
		write := leader.process.write()
		w.requireNoService(w.members...)
		w.want(!write.done(), "observers committed a write")
	})
}

func TestTheCurrentEpochIsStoredBeforeNewLeaderIsAcknowledged(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, a, b := w.trio()
		epoch := leader.process.state.Epoch
		leader.kill()
		o := w.mustReach(func(o occasion) bool { return o.verb == sent && o.what == "ACK" && o.peer != leader.id })
		w.blackout()
		w.mend(a, b)
		w.want(o.member.durable.Current > epoch, "the follower has forgotten whose history it holds")
	})
}

func TestTheCounterNeverSpillsIntoTheEpoch(t *testing.T) {
	for _, voters := range []int{1, 3} {
		s := calm(voters)
		s.maxCounter = 10
		scenario(t, s, func(w *world) {
			w.load()
			w.await("three epochs are used up", func() bool { return w.tally["rollovers"] >= 3 })
		})
	}
}

func TestElectionsSettleDespiteSlowVotesAndRestarts(t *testing.T) {
	s := calm(5)
	s.latency = tick / 3
	for seed := range uint64(20) {
		once(t, seed, s, func(w *world) {
			for range 10 {
				m := pick(w.dice, w.leader(), pick(w.dice, w.members...))
				if m != nil {
					m.kill()
					w.after(w.upTo(2*tick), m.start)
				}
				w.runFor(w.upTo(3 * tick))
			}
			w.want(w.runUntil(2*w.timeout(), func() bool { return count(w.members, (*member).serving) == 5 }),
				"no leader within two timeouts")
		})
	}
}

func TestAFlappingMemberDoesNotUnseatTheLeader(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, steady, flapping := w.trio()
		leaderState, steadyState := leader.process.state, steady.process.state
		w.thinkTime = tick
		w.load()
		for _, flap := range []func() (undo func()){
			func() func() { flapping.kill(); return flapping.start },
			func() func() { flapping.wipe(); return flapping.start },
			func() func() { flapping.pause(); return flapping.resume },
			func() func() { return w.split([]*member{flapping}) },
			func() func() { return w.block(func(_, to *member) bool { return to == flapping }) },
			func() func() { return w.block(func(from, _ *member) bool { return from == flapping }) },
			func() func() {
				return w.block(func(from, to *member) bool { return from == leader && to == flapping })
			},
		} {
			for _, away := range []time.Duration{tick, 15 * tick} {
				undo := flap()
				w.runFor(away)
				undo()
				w.runFor(w.upTo(5 * tick))
			}
		}
		w.want(leader.process.state == leaderState && steady.process.state == steadyState, "the term was broken")
	})
}

func TestALeaderWithAHungDiskStepsDown(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, a, _ := w.trio()
		leader.hung = true
		leader.process.write()
		w.await("another member leads", func() bool { return w.leader() != nil && w.leader() != leader })
		a.commitWrites(1)
		w.requireNoService(leader)
	})
}

func TestALeaderWithAHungDiskAndOneFollowerAcknowledgesNothing(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, a, b := w.trio()
		b.kill()
		leader.hung = true
		write := a.process.write()
		w.requireNoService(leader, a)
		w.want(!write.done(), "a write on one disk was acknowledged")
		b.join()
	})
}

func TestAFullDiskAcknowledgesNothing(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, a, b := w.trio()
		a.full, b.full = true, true
		write := leader.process.write()
		w.requireNoService(w.members...)
		w.want(!write.done() && a.process == nil && b.process == nil, "members with full disks carry on")
	})
}

func TestALeaderThatStopsHandsOverAndLosesNothingInFlight(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, a, b := w.trio()
		var writes []*submission
		for range 20 {
			writes = append(writes, leader.process.write())
		}
		leader.leave()
		handedOver := w.runUntil(tick, func() bool { return leader.process == nil && a.serving() && b.serving() && w.leader() != nil })
		w.want(handedOver, "the hand-over waited for a timer")
		w.want(!slices.ContainsFunc(writes, func(s *submission) bool { return !s.done() }), "a write in flight got no answer")
	})
}

func TestAHandOverWaitsForASlowFollowerToAnswerItsClients(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, slow, _ := w.trio()
		slow.hung = true
		write := slow.process.write()
		w.runFor(tick / 2)
		leader.leave()
		w.runFor(tick / 2)
		slow.unhang()
		w.await("the committed write is answered", write.done)
	})
}

func TestADeposedLeaderAnswersNoSync(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, a, _ := w.trio()
		leader.pause()
		w.split([]*member{leader})
		w.await("another member leads", func() bool { return w.leader() != leader })
		a.commitWrites(1)
		leader.resume()
		sync := leader.process.submit(zab.KindBarrier, nil)
		w.want(sync != nil, "the old leader should not yet know")
		w.requireNoService(leader)
		w.want(!sync.done(), "the old leader answered")
	})
}

func TestAWipedMemberCannotHelpToForgetACommit(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, wiped, stale := w.trio()
		stale.kill()
		leader.commitWrites(3)
		leader.kill()
		wiped.wipe()
		w.mend(wiped, stale)
		w.requireNoService(wiped, stale)
	})
}

func TestAWipedMemberCannotKeepADeposedLeaderInOffice(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		old, _, _ := w.trio()
		old.pause()
		w.split([]*member{old})
		w.await("another member leads", func() bool { return w.leader() != old })
		successor, a, wiped := w.trio()
		if wiped == old {
			wiped = a
		}
		successor.commitWrites(3)
		successor.kill()
		wiped.wipe()
		w.mend(old, wiped)
		write := old.process.write()
		w.requireNoService(old, wiped)
		w.want(!write.done(), "the deposed leader committed")
	})
}

func TestAWipedMemberCountsAgainOnceItHasCaughtUp(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		leader, wiped, other := w.trio()
		wiped.wipe()
		wiped.join()
		leader.kill()
		w.await("another member leads", func() bool { return w.leader() != nil })
		other.commitWrites(1)
	})
}

// diverge changes the tree behind the log's back, as a bug or bad memory might.
func (p *process) diverge() {
	p.diverged = true
	p.tree.Apply(p.tree.Zxid(), 0, &tree.Entry{Kind: tree.KindOpen, Session: 666})
}

func TestADivergedMemberStopsAndTheOthersGoOn(t *testing.T) {
	for _, role := range []zab.Role{zab.Leading, zab.Following} {
		scenario(t, calm(3), func(w *world) {
			victim, healthy, _ := w.trio()
			if role == zab.Following {
				victim, healthy = healthy, victim
			}
			victim.process.diverge()
			healthy.commitWrites(1)
			w.await("it stops", func() bool { return victim.process == nil })
			w.runFor(tick)
			healthy.commitWrites(1)
			w.want(count(w.members, (*member).serving) == 2, "a healthy member stopped too")
		})
	}
}

func TestAMemberThatReturnsDivergedStopsThoughNothingIsWritten(t *testing.T) {
	scenario(t, calm(3), func(w *world) {
		_, a, _ := w.trio()
		w.runFor(w.patience())
		a.kill()
		a.start()
		a.process.diverge()
		w.await("it stops", func() bool { return a.process == nil })
	})
}
