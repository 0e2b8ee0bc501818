package postgres

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// closeTimeout bounds telling the server that a session is over.
const closeTimeout = 2 * time.Second

// A session has a connection for each kind of work, so that none waits behind another:
// one for heartbeats, one for commits, and, once they are needed, one for reads and one
// that listens. Each belongs to a goroutine that sends all that has gathered for it.
type session struct {
	*service
	id           int64
	installation string // the ID of the schema's tables
	notified     bool   // or else watches poll
	candidates   []address
	onState      func(backend.State)

	ctx     context.Context // ends with the session
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	closing sync.Once
	// forgotten is set once the server is known to have ended the session.
	forgotten atomic.Bool

	control          *conn // the heartbeat's
	route            atomic.Pointer[route]
	writing, reading lane

	heart    heart
	reaper   reaper
	writer   writer
	reads    chan *readCall
	watches  watches
	appended atomic.Uint64
}

func newSession(service *service, control *conn) *session {
	s := &session{service: service, id: newSessionID(), control: control, reads: make(chan *readCall)}
	s.writing.turn, s.reading.turn = make(chan struct{}, 1), make(chan struct{}, 1)
	s.heart.proofs, s.heart.doubt, s.heart.origin = make(chan chan<- time.Time), newBell(), time.Now()
	s.reaper.news = newBell()
	s.writer.calls, s.writer.holdUps = make(chan *commitCall), holdUps{}
	s.watches.init()
	return s
}

func (s *session) start(hosts []address, onState func(backend.State)) {
	s.candidates, s.onState = hosts, onState
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.writing.adopt(s.takeRoute(), s.writing.conn)
	s.tasks.Go(s.keepAlive)
	s.tasks.Go(s.keepReaping)
	s.tasks.Go(s.keepWriting)
	s.tasks.Go(s.keepReading)
	s.tasks.Go(s.keepAuditing)
}

func (s *session) ID() int64 { return s.id }

func (s *session) Timeout() time.Duration { return s.timeout }

// interruption returns why a call is not to begin or go on, if so.
func (s *session) interruption(ctx context.Context) error {
	if s.ctx.Err() != nil {
		return backend.ErrSessionExpired
	}
	return ctx.Err()
}

// explain gives the contract's error for a call that failed without effect.
func (s *session) explain(ctx context.Context, err error) error {
	if endsSession(err) {
		s.forgotten.Store(true)
		s.cancel()
	}
	if why := s.interruption(ctx); why != nil {
		return why
	}
	return translate(err)
}

func (s *session) Close() error {
	s.closing.Do(func() {
		s.heart.closed.Store(true)
		s.cancel()
		s.tasks.Wait()
		s.watches.clear()
		if !s.forgotten.Load() {
			s.leave()
		}
		s.closeConnections()
	})
	return nil
}

// leave ends the session on the server, or has the next session do so.
func (s *session) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	end := func(ctx context.Context, c *conn) error {
		_, err := s.endSession(ctx, c, s.id, nil, false)
		return err
	}
	if s.control == nil || end(ctx, s.control) != nil {
		s.dropControl()
		var err error
		if s.control, err = firstToServe(ctx, s.candidates, s.dialAnd(end), (*conn).close); err != nil {
			s.log.Debug("cannot end the session; it will time out", "session", sessionName(s.id), "error", err)
			s.abandon(s.id)
			return
		}
	}
	s.handOverSightings()
}

// dialAnd returns an attempt for [firstToServe] that makes a connection and a first call on it.
func (s *session) dialAnd(first func(context.Context, *conn) error) func(context.Context, address) (*conn, error) {
	return func(ctx context.Context, at address) (*conn, error) {
		c, err := s.dial(ctx, at)
		if err != nil {
			return nil, err
		}
		if err := first(ctx, c); err != nil {
			c.close()
			return nil, err
		}
		return c, nil
	}
}

func (s *session) dropControl() {
	if s.control != nil {
		s.control.close()
		s.control = nil
	}
}

func (s *session) closeConnections() {
	s.dropControl()
	s.writing.close()
	s.reading.close()
}

func sessionName(id int64) string { return fmt.Sprintf("%#x", id) }

// A bell wakes one goroutine. Rings that come before it looks count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() { wakeup.Send(b) }
