package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/conclave-go/conclave/internal/shrink"
	"github.com/conclave-go/conclave/internal/wakeup"
)

var (
	errWatchesConfused = errors.New("the server has mixed up the watches")
	errStreamLost      = errors.New("the stream of watches was lost")
)

// leastShrunk is the fewest watches whose room is worth giving back.
const leastShrunk = 256

// A watchStream carries a link's watches.
type watchStream struct {
	session *session
	link    *link
	token   *string
	// ctx ends when the stream fails, and its cause says why.
	ctx     context.Context
	fail    context.CancelCauseFunc
	queued  chan struct{}
	running sync.WaitGroup

	// mu also guards the fields of each watch, and is held while its listener is called.
	mu      sync.Mutex
	watches map[*watch]struct{} // those that are live
	peak    shrink.Peak         // of watches
	// A watch waits its turn, is asked for, and gets its ID with the confirmation.
	// Neither that nor a refusal says which request it answers, except by its order.
	unasked, unconfirmed []*watch
	confirmed            map[int64]*watch
	outbox               []*pb.WatchRequest
	pulse                pulse
	closed               bool
}

func newWatchStream(s *session, l *link) *watchStream {
	ws := &watchStream{
		session: s, link: l, token: l.login.token.Load(), queued: make(chan struct{}, 1),
		watches: map[*watch]struct{}{}, confirmed: map[int64]*watch{},
	}
	ws.ctx, ws.fail = context.WithCancelCause(l.ctx)
	ws.running.Go(func() {
		err := ws.run()
		ws.fail(rpctypes.Error(err))
	})
	return ws
}

func (ws *watchStream) run() error {
	client := pb.NewWatchClient(ws.link.client.ActiveConnection())
	stream, err := client.Watch(sign(ws.ctx, ws.token), grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return err
	}
	ws.running.Go(func() { ws.send(stream) })
	for {
		response, err := stream.Recv()
		if err == nil {
			err = ws.handle(response)
		}
		if err != nil {
			return err
		}
	}
}

func (ws *watchStream) send(stream pb.Watch_WatchClient) {
	for {
		select {
		case <-ws.queued:
		case <-ws.ctx.Done():
			return
		}
		ws.mu.Lock()
		requests := ws.outbox
		ws.outbox = nil
		ws.mu.Unlock()
		for _, request := range requests {
			if stream.Send(request) != nil {
				return // Recv tells why.
			}
		}
	}
}

func (ws *watchStream) enqueue(request *pb.WatchRequest) {
	ws.outbox = append(ws.outbox, request)
	wakeup.Send(ws.queued)
}

// add asks for a watch, which lasts until it is removed or ctx ends.
func (ws *watchStream) add(ctx context.Context, w *watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.closed {
		w.listener.dropped(errStreamLost)
		return
	}
	w.release = context.AfterFunc(ctx, w.cancel)
	ws.watches[w] = struct{}{}
	ws.peak.Note(len(ws.watches))
	ws.unasked = append(ws.unasked, w)
	ws.ask()
}

func (ws *watchStream) shrink() {
	if ws.peak.Due(len(ws.watches), leastShrunk) {
		ws.watches, ws.confirmed = shrink.Copy(ws.watches), shrink.Copy(ws.confirmed)
	}
}

// takeFirst leaves nothing of the watch in the queue's array, nor the array once it is empty.
func takeFirst(queue *[]*watch) *watch {
	first := (*queue)[0]
	(*queue)[0] = nil
	*queue = (*queue)[1:]
	if len(*queue) == 0 {
		*queue = nil
	}
	return first
}

// ask sends the requests that wait. A member answers them in order, and the
// proxy does not, so that gets one at a time.
func (ws *watchStream) ask() {
	for len(ws.unasked) > 0 && (!ws.link.proxied || len(ws.unconfirmed) == 0) {
		w := takeFirst(&ws.unasked)
		if w.live() || w == ws.pulse.watch {
			ws.unconfirmed = append(ws.unconfirmed, w)
			ws.enqueue(w.createRequest())
		}
	}
}

func (ws *watchStream) handle(response *pb.WatchResponse) error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if response.Created {
		return ws.handleAnswer(response)
	}
	w := ws.confirmed[response.WatchId]
	if w == nil {
		return nil
	}
	if response.Canceled {
		w.drop(rpctypes.ErrCompacted)
		return nil
	}
	for _, e := range response.Events {
		// To take another key's deletion for this one's could grant a lock that is held.
		if !w.keys.covers(string(e.Kv.Key)) {
			return fmt.Errorf("%w: one on %q heard of %q", errWatchesConfused, w.keys.key, e.Kv.Key)
		}
	}
	w.listener.hear(response)
	return nil
}

// handleAnswer takes the answer to the oldest request for a watch.
func (ws *watchStream) handleAnswer(response *pb.WatchResponse) error {
	if len(ws.unconfirmed) == 0 {
		return fmt.Errorf("%w: one was confirmed unasked", errWatchesConfused)
	}
	w := takeFirst(&ws.unconfirmed)
	ws.ask()
	if response.Canceled {
		// Only a denial concerns this watch alone.
		err := refusal(response.CancelReason)
		if !errors.Is(err, rpctypes.ErrPermissionDenied) {
			return err
		}
		w.drop(err)
		return nil
	}
	w.id, w.startedAt = response.WatchId, response.GetHeader().GetRevision()
	if !w.live() {
		ws.enqueue(cancelRequest(w.id))
		return nil
	}
	ws.confirmed[w.id] = w
	w.listener.started()
	return nil
}

// refusal recovers the error that etcd or its proxy put into words.
func refusal(reason string) error {
	for _, err := range []error{rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, rpctypes.ErrUserEmpty, rpctypes.ErrPermissionDenied} {
		if strings.HasSuffix(reason, err.Error()) {
			return err
		}
	}
	return errors.New("a watch was refused: " + reason)
}

// close leaves the watches to a successor. Without one the session has ended, and
// they hear nothing.
func (ws *watchStream) close(successor *watchStream) {
	ws.fail(errLinkLost)
	ws.mu.Lock()
	ws.closed = true
	for w := range ws.watches {
		w.remove()
		if successor != nil {
			w.listener.orphaned(successor)
		}
	}
	ws.mu.Unlock()
	ws.running.Wait()
}
