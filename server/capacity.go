package server

import (
	"cmp"
	"time"

	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/internal/zkwire"
	"github.com/conclave-go/conclave/server/internal/host"
	"github.com/conclave-go/conclave/server/internal/replica"
)

const (
	// memoryShare leaves room for garbage, for the old values that a snapshot keeps, and for clients.
	memoryShare = 3
	// The default of MinFreeDiskBytes is the lesser of these.
	defaultMinFreeBytes = 256 << 20
	diskShare           = 10

	// The disk is measured this often, for what others write to it, and sooner during an alarm.
	diskInterval      = 10 * time.Second
	diskAlarmInterval = time.Second
	// It is also measured this many times while the log grows by MinFreeDiskBytes.
	measuresPerReserve = 16
)

func defaultMaxTreeBytes() int64 { return cmp.Or(host.Memory()/memoryShare, -1) }

// treeFull needs s.mu. A backup that is staged will take the place of the tree, so the two do not add up.
func (s *Server) treeFull() bool {
	return s.cfg.MaxTreeBytes > 0 && max(s.tree.Bytes(), s.tree.StagedBytes()) >= s.cfg.MaxTreeBytes
}

// refuseIfFull keeps a write that would grow the tree out of the log, if the member is full. It
// reports false for one that is to be logged. It needs both locks.
//
// The limits are this member's own, and what is in the log is applied whatever they say. So
// members with different limits, or of different releases, still agree.
func (c *conn) refuseIfFull(xid int32, r *zkwire.Request) (verdict, bool) {
	s := c.server
	room := s.room.Load()
	if !room.Short() && !s.treeFull() || r.Op == zkwire.OpDelete || r.Op == zkwire.OpSync {
		return 0, false
	}
	if c.pipeline.len() > 0 {
		return blocked, true // it is judged on the tree that the earlier requests leave
	}
	// A write that only replaces data still grows the log.
	if refused := s.tree.Grows(r) || room.NearlyGone() && carriesData(r); !refused {
		return 0, false
	}
	c.endReply(c.beginReply(xid, s.tree.Zxid()), zkwire.QuotaExceeded)
	s.warn("refused a write, since the server is full", "tree_full", s.treeFull(), "disk_full", room.Short())
	return answered, true
}

func carriesData(r *zkwire.Request) bool {
	if r.Op != zkwire.OpMulti {
		return len(r.Data) > 0 || r.Op == zkwire.OpSetACL
	}
	var item zkwire.Request
	for d := zkwire.NewDecoder(r.Items); d.Item(&item); {
		if len(item.Data) > 0 {
			return true
		}
	}
	return false
}

// warnIfTreeFull tells of a tree that was loaded past its limit, as may happen at an upgrade or in a smaller container.
func (s *Server) warnIfTreeFull() {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.treeFull() {
		s.log.Warn("the tree has reached its limit, so writes that grow it are refused: delete nodes, or raise conclave.maxTreeMb",
			"tree_bytes", s.tree.Bytes(), "max_tree_bytes", s.cfg.MaxTreeBytes)
	}
}

// measureRoom compares the free space with what the next snapshot and the reserve need.
func (s *Server) measureRoom() replica.Room {
	free, size := s.cfg.disk(s.cfg.DataDir)
	if size == 0 || s.cfg.MinFreeDiskBytes < 0 {
		return replica.Room{}
	}
	reserve := cmp.Or(s.cfg.MinFreeDiskBytes, min(defaultMinFreeBytes, size/diskShare))
	s.measureEvery.Store(reserve / measuresPerReserve)
	s.mu.RLock()
	defer s.mu.RUnlock()
	return replica.Room{Spare: free - s.tree.SnapshotBytes(), Reserve: reserve}
}

// noteLogged asks for the disk to be measured, once enough has been written to it.
func (m *machine) noteLogged() {
	if every := m.measureEvery.Load(); every > 0 && m.unmeasured >= every {
		m.unmeasured = 0
		wakeup.Send(m.measureNow)
	}
}

// watchDisk raises and clears the disk's alarm until the server stops.
func (s *Server) watchDisk() {
	for {
		before, interval := *s.room.Load(), diskInterval
		if before.Short() {
			interval = diskAlarmInterval
		}
		select {
		case <-s.ctx.Done():
			return
		case <-s.measureNow:
		case <-time.After(interval):
		}
		room := s.checkDisk()
		changed := !before.Short() || before.FitsSnapshot() != room.FitsSnapshot()
		if t := s.currentTerm(); room.Short() && room.FitsSnapshot() && changed && t.Serving() {
			// The log is cut only after a write, and clients may have none that is taken. A new term writes anyway.
			_ = s.replica.Propose(t.ctx, t.Term, 0, nil)
		}
	}
}

func (s *Server) checkDisk() replica.Room {
	room := s.replica.MakeRoom()
	if measured := room.Reserve > 0; measured {
		s.staging.SetDiskRoom(room.Spare - room.Reserve/2) // the log must not find the disk taken by requests on their way in
	}
	switch was := s.room.Swap(&room); {
	case room.Short() && !was.Short():
		s.log.Warn("the disk is nearly full: writes that grow the tree are refused", "data", s.cfg.DataDir)
	case was.Short() && !room.Short():
		s.log.Info("the disk has room again", "data", s.cfg.DataDir)
	}
	return room
}
