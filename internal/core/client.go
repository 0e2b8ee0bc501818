// Package core is the engine behind recipes.Client: it keeps a session open,
// retries calls, proves the session alive for holds, and settles writes whose
// replies were lost. A recipe reaches it with [Of].
package core

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// ErrClosed is documented in package recipes.
var ErrClosed = errors.New("the client is closed; connect a new one")

// Why there may be no session, besides the errors of the service.
var (
	errNoAnswerYet     = fmt.Errorf("%w: no answer yet", backend.ErrUnavailable)
	errBetweenSessions = fmt.Errorf("%w: the session expired and the next is not open yet", backend.ErrUnavailable)
	errEndedAtOnce     = fmt.Errorf("%w: a new session ended at once", backend.ErrUnavailable)
)

// Options are a client's settings beyond those of its backend.
type Options struct {
	Grace          time.Duration
	ConnectTimeout time.Duration
	Lazy           bool
	BackOff        func() backoff.BackOff
	Metrics        Metrics
	Tracer         func(context.Context, Activity) SpanHooks
}

// A Client is a succession of sessions with one service.
type Client struct {
	service  backend.Service
	options  Options
	markers  markerPool
	cleanUps cleanUps

	acl           []backend.ACL // the default, if it is known
	ignoresOffset bool

	// None of these runs the user's code on the caller's goroutine: see [outbox].
	log       *slog.Logger
	recipeLog *slog.Logger
	logs      outbox
	metrics   meter

	ctx     context.Context // ends at Close
	cancel  context.CancelCauseFunc
	tasks   sync.WaitGroup
	closing func() error

	standing atomic.Pointer[standing] // written under mu

	mu     sync.Mutex // also orders Go with Close
	states stateLog

	joinsTx atomic.Bool
}

// Connect starts a client on the service that cfg describes and, unless it is
// lazy, waits for its first session.
func Connect(ctx context.Context, cfg backend.Config, options Options) (*Client, error) {
	c := newClient(cfg.Logger, options)
	c.acl = cfg.ACL
	cfg.Logger = c.log
	service, err := backend.New(ctx, cfg)
	if err != nil {
		c.flush()
		return nil, err
	}
	if err := checkGrace(options.Grace, cfg.SessionTimeout); err != nil {
		defer c.flush()
		return nil, errors.Join(err, service.Close())
	}
	return c.start(ctx, service, markerHomes(cfg))
}

// ConnectService is [Connect] for a service that is already built. The client
// closes it, also when this fails.
//
// Nothing tells whether that service gives its nodes an ACL. If it does, a marker
// in the common home could be forged, so markers go where they are safe either way.
func ConnectService(ctx context.Context, service backend.Service, log *slog.Logger, options Options) (*Client, error) {
	return newClient(log, options).start(ctx, service, privateHomes)
}

func newClient(log *slog.Logger, options Options) *Client {
	c := &Client{options: options}
	c.log, c.recipeLog = c.logs.loggers(log)
	c.metrics.init(options.Metrics, c.log)
	c.standing.Store(&standing{openErr: errNoAnswerYet, changed: make(chan struct{})})
	return c
}

func (c *Client) start(ctx context.Context, service backend.Service, homes []markerHome) (*Client, error) {
	c.service, c.ignoresOffset = service, ctx.Value(withoutOffsetKey{}) != nil
	c.ctx, c.cancel = context.WithCancelCause(Patient(context.Background()))
	c.markers.slots, c.markers.homes = make(chan struct{}, maxMarkers), homes
	c.closing = sync.OnceValue(c.close)
	c.metrics.stateChanged(backend.Connecting)
	c.Go(c.keepSession)
	if !c.options.Lazy {
		ctx, cancel := context.WithTimeout(ctx, c.options.ConnectTimeout)
		defer cancel()
		if _, err := c.Session(Patient(ctx)); err != nil {
			_ = c.Close()
			return nil, err
		}
	}
	c.AwaitReports(ctx)
	return c, nil
}

// checkTimeout refuses a session that no hold could rest on.
func (c *Client) checkTimeout(granted time.Duration) error {
	if granted <= 0 {
		return fmt.Errorf("%w: the service granted a session timeout of %v; it must be positive", backend.ErrInvalid, granted)
	}
	return checkGrace(c.options.Grace, granted)
}

func checkGrace(grace, timeout time.Duration) error {
	if grace < 0 || grace > timeout/3 {
		return fmt.Errorf("%w: a grace period of %v does not fit a session timeout of %v; keep it within a third",
			backend.ErrInvalid, grace, timeout)
	}
	return nil
}

func (c *Client) keepSession(ctx context.Context) {
	pauses := defaultBackOff()
	for ctx.Err() == nil {
		s, err := c.open(ctx)
		if err != nil {
			c.log.Debug("cannot open a session", "error", err)
			c.failedToOpen(err)
			wakeup.Sleep(ctx, pauses.NextBackOff())
			continue
		}
		pauses.Reset()
		select {
		case <-s.ctx.Done():
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			s.shutDown()
		} else {
			c.tasks.Go(func() { _ = s.backend.Close() })
		}
	}
}

func (c *Client) open(ctx context.Context) (*Session, error) {
	s := newSession(c)
	opened, err := c.service.Open(Unmarked(ctx), func(state backend.State) { c.sessionChanged(s, state) })
	if err != nil {
		return nil, err
	}
	if err := c.checkTimeout(opened.Timeout()); err != nil {
		_ = opened.Close()
		return nil, err
	}
	s.opened = time.Now()
	if s.backend, err = c.applyOffset(ctx, opened); err != nil {
		_ = opened.Close()
		return nil, err
	}
	_, s.listsCheaply = opened.(interface{ ListsCheaply() })
	_, joinsTx := opened.(backend.TxJoiner)
	c.joinsTx.Store(joinsTx)
	c.log.Info("session opened", "session", fmt.Sprintf("%#x", uint64(s.ID())), "timeout", s.Timeout())

	c.mu.Lock()
	defer c.mu.Unlock()
	if s.state != backend.Expired {
		c.publish(standing{session: s, state: s.state})
	}
	return s, nil
}

func (c *Client) failedToOpen(err error) {
	if errors.Is(err, backend.ErrSessionExpired) {
		err = errEndedAtOnce
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.publish(standing{openErr: err, state: c.standing.Load().state})
}

func (c *Client) sessionChanged(s *Session, state backend.State) {
	s.connection.Add(1)
	c.mu.Lock()
	s.state = state
	switch {
	case c.standing.Load().session != s: // it is still being opened, or has been replaced
	case state == backend.Expired:
		c.publish(standing{openErr: errBetweenSessions, state: state})
	default:
		c.publish(standing{session: s, state: state})
	}
	c.mu.Unlock()
	if state == backend.Expired {
		s.end(backend.ErrSessionExpired)
	}
}

// current returns the session, or why there is none.
func (c *Client) current() (*Session, error) {
	now := c.standing.Load()
	if c.ctx.Err() != nil {
		return nil, ErrClosed
	}
	return now.session, now.openErr
}

// Session waits for a session. A recipe uses one directly for steps that must
// not carry over to its successor.
func (c *Client) Session(ctx context.Context) (s *Session, err error) {
	err = c.retry(ctx, func() error {
		s, err = c.current()
		return err
	})
	return s, err
}

// Go runs a task that Close waits for. Its context is [Patient] and ends at
// Close. Go reports false, and runs nothing, if the client is closed.
func (c *Client) Go(task func(ctx context.Context)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.tasks.Go(func() { task(c.ctx) })
	return true
}

// Done is closed when Close begins.
func (c *Client) Done() <-chan struct{} { return c.ctx.Done() }

// Logger is for recipes, and is never nil. It waits for the user's logger only
// while that keeps up, and never for longer than 50 ms or a record's context.
func (c *Client) Logger() *slog.Logger { return c.recipeLog }

// Close ends every hold, then the session, and waits for the client's tasks.
func (c *Client) Close() error { return c.closing() }

func (c *Client) close() error {
	c.mu.Lock()
	c.cancel(ErrClosed)
	c.publish(standing{openErr: ErrClosed, state: backend.Closed})
	c.mu.Unlock()
	c.tasks.Wait() // keepSession shuts the session down
	defer c.flush()
	return c.service.Close()
}

// AwaitReports lets the user's metrics and logger hear what has happened so far,
// if they are keeping up.
func (c *Client) AwaitReports(ctx context.Context) {
	c.State() // waits for a change of state that is still being reported
	c.metrics.await(ctx)
	c.logs.await(ctx)
}

// flush lets the user's metrics and logger hear what is left, unless they are stuck.
func (c *Client) flush() {
	deadline := time.Now().Add(flushPatience)
	c.metrics.flush(deadline)
	c.logs.flush(deadline)
}
