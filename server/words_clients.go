package server

import (
	"cmp"
	"fmt"
	"slices"
)

// briefly returns the start of a connection's line, with its bracket open.
func briefly(c connectionInfo) string {
	return fmt.Sprintf(" /%s[1](queued=%d,recved=%d,sent=%d", c.Addr, c.Pending, c.Received, c.Sent)
}

// cons leaves out connections that have no session, such as the asker's own:
// go-zookeeper fails on their short lines.
func (q query) cons() {
	for _, c := range q.server.listConnections() {
		if c.Session == 0 {
			continue
		}
		q.printf("%s,sid=%#x,lop=%s,est=%d,to=%d,", briefly(c), uint64(c.Session), cmp.Or(c.LastOp, "NA"), c.Opened.UnixMilli(), c.Timeout.Milliseconds())
		q.printf("lcxid=%#x,lzxid=%#x,lresp=%d,", max(c.LastXid, 0), c.LastZxid, max(c.LastReply.UnixMilli(), 0))
		q.printf("llat=%d,minlat=%d,avglat=%d,maxlat=%d)\n",
			c.LastLatency.Milliseconds(), c.MinLatency.Milliseconds(), int64(meanMillis(c.Traffic)), c.MaxLatency.Milliseconds())
	}
	q.printf("\n")
}

func (q query) dump() {
	sessions := q.server.listSessions()
	q.printf("SessionTracker dump:\nGlobal Sessions(%d):\n", len(sessions))
	for _, s := range sessions {
		q.printf("%#x\t%dms\n", uint64(s.ID), s.Timeout.Milliseconds())
	}
	sessions = slices.DeleteFunc(sessions, func(s sessionInfo) bool { return len(s.Ephemerals) == 0 })
	q.printf("ephemeral nodes dump:\nSessions with Ephemerals (%d):\n", len(sessions))
	for _, s := range sessions {
		q.printf("%#x:\n", uint64(s.ID))
		for _, path := range s.Ephemerals {
			q.printf("\t%s\n", path)
		}
	}
}

func (q query) wchs() {
	watches := q.server.listWatches()
	sessions, paths := map[int64]bool{}, map[string]bool{}
	for _, w := range watches {
		sessions[w.Session], paths[w.Path] = true, true
	}
	q.printf("%d connections watching %d paths\nTotal watches:%d\n", len(sessions), len(paths), len(watches))
}

func (q query) wchp() { q.outline(q.server.listWatches(), watchPath, watchSession) }

func (q query) wchc() {
	watches := q.server.listWatches()
	slices.SortStableFunc(watches, func(a, b watchInfo) int { return cmp.Compare(a.Session, b.Session) })
	q.outline(watches, watchSession, watchPath)
}

// watchPath escapes control characters: a client may watch a path that no node can have.
func watchPath(w watchInfo) string {
	quoted := fmt.Sprintf("%q", w.Path)
	return quoted[1 : len(quoted)-1]
}

func watchSession(w watchInfo) string { return fmt.Sprintf("%#x", uint64(w.Session)) }

// outline lists the items of sorted watches under their headings.
func (q query) outline(watches []watchInfo, heading, item func(watchInfo) string) {
	for i, w := range watches {
		first := i == 0 || heading(watches[i-1]) != heading(w)
		if first {
			q.printf("%s\n", heading(w))
		}
		if first || item(watches[i-1]) != item(w) {
			q.printf("\t%s\n", item(w))
		}
	}
	q.printf("\n")
}
