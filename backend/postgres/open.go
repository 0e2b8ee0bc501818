package postgres

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/conclave-go/conclave/backend"
)

const (
	// openTimeout bounds the making of a connection, and each other step in starting a session.
	openTimeout = 10 * time.Second
	// maxAbandoned bounds the sessions remembered in an outage. Older ones time out.
	maxAbandoned = 64
)

func (s *service) Open(ctx context.Context, onState func(backend.State)) (backend.Session, error) {
	var hosts []address
	err := inSteps(ctx, func(ctx context.Context) (err error) {
		hosts, err = s.hosts(ctx)
		return err
	})
	var opened *session
	if err == nil {
		opened, err = firstToServe(ctx, hosts, s.openAt, (*session).discard)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("start a session on PostgreSQL: %w: %w", ctx.Err(), err)
	case err != nil:
		return nil, fmt.Errorf("start a session on PostgreSQL: %w", translate(err))
	}
	opened.start(hosts, onState)
	return opened, nil
}

// openAt returns a session that has its first two connections, and no goroutine yet.
func (s *service) openAt(ctx context.Context, at address) (*session, error) {
	var opening *session
	err := inSteps(ctx, func(ctx context.Context) error {
		control, err := s.dial(ctx, at)
		if err == nil {
			opening = newSession(s, control)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	dialWriter := func(ctx context.Context) (err error) {
		opening.writing.conn, err = s.dial(ctx, at)
		return err
	}
	if err := inSteps(ctx, opening.greet, dialWriter, opening.register, opening.firstBeat); err != nil {
		opening.closeConnections()
		return nil, err
	}
	return opening, nil
}

// inSteps stops at the first step that fails, and gives each a time limit of its own.
//
// When a fleet reconnects at once, the server is slow with everyone. Under one limit for
// all steps, each client would give up halfway and begin again, and none would ever get in.
func inSteps(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		bounded, cancel := context.WithTimeout(ctx, openTimeout)
		err := step(bounded)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) firstBeat(ctx context.Context) error {
	_, err := s.beat(ctx, s.control)
	if err != nil {
		s.abandon(s.id)
	}
	return err
}

// discard is for a session that was never started.
func (s *session) discard() {
	s.closeConnections()
	s.abandon(s.id)
}

// greet checks the server, and makes the schema if there is none.
func (s *session) greet(ctx context.Context) error {
	var (
		process, version          int64
		encoding                  string
		standby, syncs, hasTables bool
	)
	err := s.control.script(ctx, `SELECT pg_backend_pid(), current_setting('server_version_num')::int, current_setting('server_encoding'),
		pg_is_in_recovery(), current_setting('fsync')::bool, `+s.schema.qualify(isInstalled),
		&process, &version, &encoding, &standby, &syncs, &hasTables)
	switch {
	case err != nil:
		return err
	case version < oldestServer:
		return fmt.Errorf("%w: the server is PostgreSQL %d, and the driver needs 14 or later", backend.ErrInvalid, version/10000)
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return fmt.Errorf("%w: the database's encoding is %s, which cannot hold every path; use one in UTF8", backend.ErrInvalid, encoding)
	case standby:
		return fmt.Errorf("%w: the server is a standby", backend.ErrUnavailable)
	case !syncs:
		s.log.Warn("the server has fsync off, so a power cut can give a lock to two holders", "host", s.control.at)
	}
	// A pooler makes up the process number that it gives a client. A LISTEN through it
	// would stay behind on a connection that goes to others.
	s.notified = process == int64(s.control.pg.PID()) || len(s.listenAt) > 0
	if !s.notified {
		s.log.Info("the connection goes through a pooler, so watches poll; name the server itself in the parameter listen to spare that")
	}
	if hasTables {
		return nil
	}
	return s.schema.install(ctx, s.control)
}

// register adds the session's row.
func (s *session) register(ctx context.Context) error {
	s.mu.Lock()
	abandoned, waitedOut := slices.Clone(s.abandoned), s.era.waitedOut()
	s.mu.Unlock()

	var era string
	var waitMillis int64
	err := s.control.call(ctx, s.schema.procedure("open",
		[]any{int32(schemaVersion), s.id, s.namespace, s.timeout.Milliseconds(), s.namespaceKeys(), abandoned, waitedOut},
		&s.installation, &era, &waitMillis))
	if err != nil {
		s.abandon(s.id)
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if waitMillis == 0 {
		s.abandoned = slices.DeleteFunc(s.abandoned, func(id int64) bool { return slices.Contains(abandoned, id) })
		return nil
	}
	if s.era.id != era {
		wait := time.Duration(waitMillis) * time.Millisecond
		s.era = awaitedEra{id: era, until: time.Now().Add(wait)}
		s.log.Warn("the database has failed over or been restored; waiting for earlier holds to end", "wait", wait)
	}
	return newEraError{time.Until(s.era.until)}
}

// abandon has the next session that opens end this one, so that rivals need not wait for it.
func (s *service) abandon(id int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = append(s.abandoned[max(len(s.abandoned)+1-maxAbandoned, 0):], id)
}

// An awaitedEra is a timeline on which no session may open yet.
type awaitedEra struct {
	id    string
	until time.Time
}

func (e awaitedEra) waitedOut() string {
	if time.Now().Before(e.until) {
		return ""
	}
	return e.id
}

type newEraError struct{ left time.Duration }

func (e newEraError) Error() string {
	return fmt.Sprintf("the database has failed over or been restored, and holds from before may last another %v",
		max(e.left, 0).Round(time.Millisecond))
}

// newSessionID is positive. It is random so that a failover cannot bring one round again.
func newSessionID() int64 {
	var random [8]byte
	_, _ = rand.Read(random[:]) // never fails
	return int64(binary.BigEndian.Uint64(random[:])>>2) + 1
}
