package sim

import (
	"slices"

	"github.com/conclave-go/conclave/server/internal/zab"
)

// contents is what a disk holds, as far as the protocol cares.
type contents struct {
	zab.Epochs
	last *record
}

// A ledger is the witness's account of one disk.
type ledger struct {
	// durable has been reported as stored. A crash may leave that, or any one of pending.
	durable contents
	pending []contents
	// forgotten holds the logs that were lost with a wiped disk.
	forgotten []*record
}

// hasStored reports whether r is on the disk, or was when it was wiped.
func (l *ledger) hasStored(r *record) bool {
	return l.durable.last.holds(r) || slices.ContainsFunc(l.forgotten, func(last *record) bool { return last.holds(r) })
}

// expect works out each state that a batch takes the disk through, and checks that it is a safe
// one to crash in.
func (m *member) expect(batch []zab.Write) {
	h, c := &m.world.history, m.durable
	pass := func(next contents) {
		m.checkStep(c, next)
		c, m.pending = next, append(m.pending, next)
	}
	for _, write := range batch {
		switch write.Kind {
		case zab.WriteEntries:
			for i := range write.Entries {
				pass(contents{c.Epochs, m.logged(c.last, &write.Entries[i])})
			}
		case zab.WriteTruncate:
			m.world.tally["TRUNC"]++
			pass(contents{c.Epochs, h.entries[write.Zxid]})
		case zab.WriteEpochs:
			pass(contents{write.Epochs, c.last})
		case zab.WriteInstall:
			pass(contents{write.Epochs, h.entries[write.Zxid]})
		case zab.WriteCheckpoint:
			pass(contents{write.Epochs, c.last})
		}
	}
}

// maxWastedEpochs is how many candidacies in a row may fail once the faults are over.
const maxWastedEpochs = 25

func (m *member) checkStep(from, to contents) {
	w := m.world
	if to.Accepted < from.Accepted || to.Current < from.Current || to.Current > to.Accepted {
		m.violates(oneLeader, "stores epochs %+v over %+v", to.Epochs, from.Epochs)
	}
	if !w.quiet {
		w.excusedEpoch = max(w.excusedEpoch, to.Accepted)
	} else if to.Accepted > max(w.highestEpoch, w.excusedEpoch)+maxWastedEpochs {
		m.violates(progress, "promises epoch %d, and no leader has been chosen since epoch %d", to.Accepted, w.highestEpoch)
	}
	w.highestEpoch = max(w.highestEpoch, to.Current)
	if to.last.depth <= from.last.depth || to.last.prev != from.last {
		// A deposed leader may cut what only a later one committed, on a member that the later one lacks.
		kept := from.last
		for !kept.committed || kept.by > to.Accepted {
			kept = kept.prev
		}
		if !to.last.holds(kept) {
			m.violates(durableCommit, "cuts its log to %v, and so drops the committed %v", to.last.Zxid, kept.Zxid)
		}
	}
	if to.Current == from.Current {
		return
	}
	// With this epoch the log outranks all that have an older one, so it must hold what they committed.
	for _, r := range slices.Backward(w.commits) {
		if r.by < to.Current {
			if !to.last.holds(r) {
				m.violates(honestDisk, "stores current epoch %d with a log to %v, which lacks the committed %v",
					to.Current, to.last.Zxid, r.Zxid)
			}
			return
		}
	}
}

// settle notes that the batch is stored.
func (l *ledger) settle() {
	if len(l.pending) > 0 {
		l.durable, l.pending = l.pending[len(l.pending)-1], l.pending[:0]
	}
}

// checkClaim checks that what a message says of its sender's disk is so.
func (m *member) checkClaim(message *zab.Message) {
	accepted, current, zxid := message.Acknowledges()
	claimed := m.world.entries[zxid]
	if accepted > m.durable.Accepted || current > m.durable.Current || claimed == nil || !m.durable.last.holds(claimed) {
		m.violates(honestDisk, "sends %v, with only %+v and %v stored", message, m.durable.Epochs, m.durable.last.Zxid)
	}
}

// checkRecovered checks that a restart finds all that was stored, and nothing that was not written.
func (p *process) checkRecovered(found zab.Recovered) {
	if p.at.Zxid != found.Applied {
		p.violates(sameState, "recovers to %v, with a tree at %v", found.Applied, p.at.Zxid)
	}
	c := contents{found.Epochs, p.at}
	for i := range found.Pending {
		c.last = p.logged(c.last, &found.Pending[i])
	}
	if c != p.durable && !slices.Contains(p.pending, c) {
		p.violates(honestDisk, "recovers %+v and a log to %v, having stored %+v and %v",
			c.Epochs, c.last.Zxid, p.durable.Epochs, p.durable.last.Zxid)
	}
	p.durable, p.pending = c, nil
}
