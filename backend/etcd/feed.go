package etcd

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/conclave-go/conclave/internal/wakeup"
)

// maxReplay is how many revisions back a feed may resume. To catch a watch up,
// etcd reads all that was written since, to any key, and applies nothing meanwhile.
// A cluster that is never compacted would do that for millions.
const maxReplay = 100_000

// A feed passes on the changes to one range of a [treeWatch], through one stream.
//
// The first feed of a range starts at etcd's present, and the tree is read after
// it has. When its stream is replaced, another takes over from its last revision.
type feed struct {
	watch
	tree *treeWatch
	// answered is signalled when the watch has started, or failed.
	answered chan struct{}
	// failure is why it was removed before the tree was read.
	failure error

	// known is the revision that was read, or taken over, and zero until then.
	// Events up to it are no news, and early has those that came before it was set.
	known int64
	early []*pb.WatchResponse
	// reached is a revision up to which all changes have been passed on.
	reached int64
	// torn means that the last response was a fragment, and so perhaps part of a revision.
	torn bool
}

// startFeed begins a feed that knows the tree up to a revision. If that is [latest],
// the caller must arm it.
//
// A feed resumes at the revision that it has reached, and not at the next. Older
// releases of etcd forget a deletion at the very revision that they are compacted
// to, and yet let a watch start there.
func (t *treeWatch) startFeed(ws *watchStream, keys keyRange, known int64) *feed {
	f := &feed{tree: t, answered: make(chan struct{}, 1), known: known, reached: known}
	f.watch = watch{stream: ws, keys: keys, listener: f, from: known, resumable: !ws.link.proxied}
	ws.add(t.ctx, &f.watch)
	return f
}

// awaitStart returns once reads show all that the feed will not report.
//
// A proxy whose watches have stalled confirms none. So there it gives up after a
// while, and the tree is read all the same: the stream soon fails, which is a gap,
// and so the tree's owner polls.
func (f *feed) awaitStart(ctx context.Context) error {
	ws := f.stream
	var stalled <-chan time.Time
	if ws.link.proxied {
		stalled = time.After(ws.session.proofLimit())
	}
	select {
	case <-f.answered:
	case <-stalled:
	case <-f.tree.ctx.Done():
	case <-ws.ctx.Done():
		return errStreamLost
	case <-ctx.Done():
		return ctx.Err()
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.session.seen.raise(f.startedAt)
	return f.failure
}

// arm tells the feed at which revision the tree is being read.
func (f *feed) arm(revision int64) error {
	f.stream.mu.Lock()
	defer f.stream.mu.Unlock()
	if f.failure != nil {
		return f.failure
	}
	f.known, f.reached = revision, revision
	f.checkStart()
	for _, response := range f.early {
		f.hear(response)
	}
	f.early = nil
	return nil
}

// The methods below need the stream's lock.

func (f *feed) armed() bool { return f.known != latest }

func (f *feed) started() {
	wakeup.Send(f.answered)
	if f.armed() {
		f.checkStart()
	}
}

// checkStart finds a feed that was to start at the present, and did so after the read.
// It also finds one that resumed in etcd's future, as after a restore from a backup
// that has the session's lease. etcd accepts that watch, and stays silent until then.
func (f *feed) checkStart() {
	late := f.from == latest && f.startedAt > f.known
	rewound := f.from != latest && f.startedAt < f.from
	if late || rewound {
		f.tree.reportGap()
	}
}

func (f *feed) hear(response *pb.WatchResponse) {
	if !f.armed() {
		f.early = append(f.early, response)
		return
	}
	for _, e := range response.Events {
		if e.Kv.ModRevision > f.known {
			f.tree.reportEvent(e)
		}
		f.reached = max(f.reached, e.Kv.ModRevision)
	}
	// With events, the header is no guide: more may be due from before its revision.
	if len(response.Events) == 0 {
		f.reached = max(f.reached, response.GetHeader().GetRevision())
	}
	f.torn = response.Fragment
}

func (f *feed) dropped(cause error) {
	if f.armed() {
		f.tree.reportGap()
		return
	}
	f.failure = cause
	wakeup.Send(f.answered)
}

func (f *feed) orphaned(successor *watchStream) {
	if f.canResumeOn(successor) {
		f.tree.startFeed(successor, f.keys, f.reached)
	} else {
		f.dropped(errStreamLost)
	}
}

// canResumeOn is never true of the proxy. That merges the watches of all its clients
// on one range by the revisions in their headers, so one that starts in the past can
// lose events. And one that was compacted away silences those that are merged into it.
//
// Nor is it true of another link, if the session has no lease. With no key to lose, it
// cannot tell its cluster from one that was wiped and has since made as many revisions.
func (f *feed) canResumeOn(successor *watchStream) bool {
	s := successor.session
	sameHistory := successor.link == f.stream.link || s.tenancy.Load() != nil
	return f.armed() && f.resumable && !successor.link.proxied && !f.torn && sameHistory && s.seen.get()-f.reached <= maxReplay
}
