// Package supervise runs a command for no longer than a hold lasts.
//
// The command and its descendants form a group. When the hold's context ends
// the group is asked to stop, and after a grace period it is killed, all before
// the service can give the hold to a rival. The group also dies with this
// process, however that ends.
//
// A program that uses the package calls [Main] first, and has no other child
// processes: a [Supervisor] reaps them all.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
)

// TokenVariable gives the command its fencing token.
const TokenVariable = "CONCLAVE_TOKEN"

// tick is how often the deadline is passed on to the watchdog.
const tick = 20 * time.Millisecond

// A Hold is a lock, a leadership or a claim.
type Hold interface {
	Context() context.Context
	Token() int64
}

// DefaultGrace is the time from SIGTERM to SIGKILL that suits a session timeout.
func DefaultGrace(session time.Duration) time.Duration { return min(session/10, 2*time.Second) }

// MaxGrace is the longest such time that a session timeout has room for.
func MaxGrace(session time.Duration) time.Duration { return session / 4 }

// A Supervisor runs one command, as often as it is asked. Runs may overlap.
type Supervisor struct {
	path     string
	args     []string
	grace    time.Duration
	watchdog watchdog
}

// New finds the command, which will have grace between SIGTERM and SIGKILL. The
// supervisor must be closed.
func New(command []string, grace time.Duration) (*Supervisor, error) {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return nil, &StartError{err}
	}
	s := &Supervisor{path: path, args: command, grace: grace}
	if err := s.watchdog.start(); err != nil {
		return nil, fmt.Errorf("start the watchdog: %w", err)
	}
	return s, nil
}

// ClientOption makes a client end its holds early enough for the grace period,
// and for killed processes to die.
func (s *Supervisor) ClientOption(session time.Duration) recipes.Option {
	return recipes.WithGrace(s.grace + min(session/20, time.Second))
}

// Close ends the watchdog.
func (s *Supervisor) Close() { s.watchdog.stop() }

// A StartError means that the command did not run.
type StartError struct{ cause error }

func (e *StartError) Error() string { return e.cause.Error() }

func (e *StartError) Unwrap() error { return e.cause }

// Status is what a shell would exit with.
func (e *StartError) Status() int {
	if errors.Is(e.cause, exec.ErrNotFound) || errors.Is(e.cause, fs.ErrNotExist) {
		return 127
	}
	return 126
}

// Input is what one run of the command is given.
type Input struct {
	// Stdin, unless nil, replaces this process's standard input.
	Stdin []byte
	// Env has variables to add, as NAME=value.
	Env []string
	// Finish keeps the first SIGINT or SIGTERM from the command, so that it can finish.
	Finish bool
}

// Run runs the command under a hold of a client that has the supervisor's
// option, and passes signals on to it. If ctx ends for another reason than such
// a signal, the command gets SIGTERM.
//
// Run returns when the whole group is gone: what the command leaves behind is
// stopped too. The status is the command's, or 128 plus the signal that ended
// it. If the hold ended first, the error is [recipes.ErrHoldLost].
func (s *Supervisor) Run(ctx context.Context, client *recipes.Client, hold Hold, input Input) (status int, err error) {
	signals := make(chan os.Signal, 16)
	for _, sig := range forwarded {
		if !signal.Ignored(sig) { // the command inherits that, as under nohup
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)

	// While the hold lasts, the client's session is the hold's.
	session, err := core.Of(client).Session(hold.Context())
	r := run{Supervisor: s, hold: hold.Context(), session: session, mayFinish: input.Finish}
	switch {
	case r.hold.Err() != nil:
		return 0, context.Cause(r.hold)
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case err != nil:
		return 0, err
	}

	cmd := &exec.Cmd{Path: s.path, Args: s.args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	cmd.Env = append(append(os.Environ(), input.Env...), TokenVariable+"="+strconv.FormatInt(hold.Token(), 10))
	if input.Stdin != nil {
		stdin, stop, err := feed(input.Stdin)
		if err != nil {
			return 0, err
		}
		defer stop()
		cmd.Stdin = stdin
	}
	if r.group, err = startGroup(cmd); err != nil {
		return 0, &StartError{err}
	}
	defer r.group.close()
	defer s.watchdog.standDown(r.group)
	return r.await(ctx, signals)
}

// feed returns a pipe that yields data, whether or not anyone reads it all.
func feed(data []byte) (_ *os.File, stop func(), _ error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = writer.Write(data)
		_ = writer.Close()
	}()
	return reader, func() {
		_ = reader.Close()
		_ = writer.Close()
		<-done
	}, nil
}

// A run is one life of the group.
type run struct {
	*Supervisor
	hold    context.Context
	session *core.Session
	group   *group

	holdEnds  time.Time // unless the session is proven alive again
	killAt    time.Time // zero until the group has been told to stop
	lost      error
	mayFinish bool // the next signal to stop is not passed on
}

func (r *run) await(ctx context.Context, signals <-chan os.Signal) (int, error) {
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	r.holdEnds = time.Now()
	for toldToStop := false; ; {
		status, exited, gone := r.group.poll()
		r.followHold()
		switch {
		case gone:
			if err := r.group.launch.failure(status); err != nil {
				return 0, err
			}
			return status, r.lost
		case r.killAt.IsZero() && (exited || r.lost != nil):
			r.killAt = time.Now().Add(r.grace)
			r.group.terminate()
		case !r.killAt.IsZero() && !time.Now().Before(r.deadline()):
			r.group.kill()
		}
		if err := r.guard(); err != nil {
			r.group.kill()
			return 0, &StartError{fmt.Errorf("tell the watchdog: %w", err)}
		}

		var holdEnded <-chan struct{}
		if r.lost == nil {
			holdEnded = r.hold.Done()
		}
		forCommand := signals
		if r.group.launch.underWay() {
			forCommand = nil // the launcher would swallow them
		}
		select {
		case sig := <-forCommand:
			stops := sig == os.Interrupt || sig == syscall.SIGTERM
			if stops && r.mayFinish {
				r.mayFinish = false
				continue
			}
			r.group.signal(sig)
			toldToStop = toldToStop || stops
		case <-ticks.C:
			if ctx.Err() != nil && !toldToStop && forCommand != nil && len(signals) == 0 && r.killAt.IsZero() {
				toldToStop = true
				r.group.terminate()
			}
		case <-holdEnded:
		case <-r.group.changed:
		}
	}
}

// guard tells the watchdog the deadline, and the first time that it has, lets the command run.
// It fails only if the command has not run, and no watchdog can be had.
func (r *run) guard() error {
	err := r.watchdog.guard(r.group, r.deadline())
	switch {
	case r.group.launch.released || errors.Is(err, os.ErrDeadlineExceeded):
		return nil // the next tick tells it again
	case err != nil:
		return err
	}
	// The hold may have ended in a pause just now. From here on the watchdog covers that.
	if r.killAt.IsZero() && r.hold.Err() == nil && time.Now().Before(r.holdEnds) {
		r.group.launch.release()
	}
	return nil
}

// followHold moves holdEnds on, but never for a hold that has ended: its
// session may be proven alive again.
func (r *run) followHold() {
	ends := time.Now().Add(r.session.Remaining())
	if r.hold.Err() == nil {
		r.holdEnds = ends
	} else {
		r.lost = context.Cause(r.hold)
	}
}

// deadline is when the group must be killed, as things stand.
func (r *run) deadline() time.Time {
	deadline := r.holdEnds.Add(r.grace)
	if !r.killAt.IsZero() && r.killAt.Before(deadline) {
		return r.killAt
	}
	return deadline
}
