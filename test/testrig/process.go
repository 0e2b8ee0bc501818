package testrig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/conclave-go/conclave/internal/faultnet"
)

// A Process is one member of an [Ensemble], with the methods of a [Member].
// Undo each fault before repeating it.
type Process struct {
	// Index is the member's position in its ensemble. Its ID is one more.
	Index int

	ensemble             *Ensemble
	dir                  string
	clientAddr, peerAddr string
	httpAddr             string // empty unless [Options.Monitored]
	relay                *relay
	links                map[*Process]*link // to each other member
	isolated             faultnet.Cut
	running              atomic.Pointer[run] // nil while stopped
	paused               atomic.Bool
}

// A run lasts from one start of a member until it exits.
type run struct {
	process *os.Process
	exited  chan struct{}
	err     error // set before exited is closed
}

// Addr is where clients reach the member. It is a relay in this process.
func (p *Process) Addr() string { return p.relay.addr() }

// DirectAddr bypasses the relay, and so [Process.CutFromClients].
func (p *Process) DirectAddr() string { return p.clientAddr }

// DataDir holds the member's log and snapshots.
func (p *Process) DataDir() string { return filepath.Join(p.dir, "data") }

func (p *Process) configFile() string { return filepath.Join(p.dir, "zoo.cfg") }
func (p *Process) logFile() string    { return filepath.Join(p.dir, "log") }

func (p *Process) String() string { return fmt.Sprintf("conclave member %d", p.Index) }

// Start starts a member that was stopped or killed. It does not wait until the
// member serves, which may need a quorum; [Process.WaitReady] does.
func (p *Process) Start(context.Context) error {
	if p.running.Load() != nil {
		return fmt.Errorf("%s is already running", p)
	}
	log, err := os.OpenFile(p.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.ensemble.binary, "serve", p.configFile())
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	r := &run{process: cmd.Process, exited: make(chan struct{})}
	go func() {
		r.err = cmd.Wait()
		close(r.exited)
	}()
	p.running.Store(r)
	return nil
}

// Stop sends SIGTERM, and requires a clean exit.
func (p *Process) Stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, exitTimeout)
	defer cancel()
	return p.end(ctx, syscall.SIGTERM)
}

// Kill ends the member with SIGKILL, and waits until it is gone.
func (p *Process) Kill(ctx context.Context) error {
	return p.end(context.WithoutCancel(ctx), syscall.SIGKILL)
}

func (p *Process) end(ctx context.Context, signal syscall.Signal) error {
	r := p.running.Swap(nil)
	if r == nil {
		return nil
	}
	p.paused.Store(false)
	if err := r.process.Signal(signal); err != nil {
		_ = r.process.Kill()
		<-r.exited
		return fmt.Errorf("%s had exited unasked: %w; its log:\n%s", p, errors.Join(r.err, err), p.Log())
	}
	defer context.AfterFunc(ctx, func() { _ = r.process.Kill() })()
	<-r.exited
	var exit *exec.ExitError
	if errors.As(r.err, &exit) && exit.Sys().(syscall.WaitStatus).Signal() == signal {
		return nil // which SIGTERM does too, to a process that has only just begun
	}
	if r.err != nil {
		return fmt.Errorf("%s did not stop cleanly: %w; its log:\n%s", p, r.err, p.Log())
	}
	return nil
}

// Pause freezes the member's process. Its sockets stay open.
func (p *Process) Pause(context.Context) error { return p.setPaused(true) }

// Resume undoes [Process.Pause].
func (p *Process) Resume(context.Context) error { return p.setPaused(false) }

func (p *Process) setPaused(paused bool) error {
	r := p.running.Load()
	if r == nil {
		return fmt.Errorf("%s is stopped", p)
	}
	p.paused.Store(paused)
	return freeze(r.process, paused)
}

// CutFromPeers silently holds back all that passes between the member and the
// others. Clients still reach it.
func (p *Process) CutFromPeers(context.Context) error { return p.setIsolated(true) }

// RejoinPeers undoes [Process.CutFromPeers]. What was held back arrives late.
func (p *Process) RejoinPeers(context.Context) error { return p.setIsolated(false) }

func (p *Process) setIsolated(isolated bool) error {
	if len(p.links) == 0 {
		return errNoPeers
	}
	var valves []*faultnet.Valve
	for other, l := range p.links {
		valves = append(valves, &l.valve, &other.links[p].valve)
	}
	p.isolated.Set(isolated, valves...)
	return nil
}

// StallTo holds back what the member sends to another, whichever of them made
// the connection, until release is called. The other direction still flows.
// Stalls may overlap.
func (p *Process) StallTo(other *Process) (release func()) {
	return faultnet.Shut(&p.links[other].valve)
}

// StallFromClients holds back what is sent to [Process.Addr], until release is called.
func (p *Process) StallFromClients() (release func()) { return faultnet.Shut(&p.relay.requests) }

// StallToClients holds back what comes from [Process.Addr], until release is called.
func (p *Process) StallToClients() (release func()) { return faultnet.Shut(&p.relay.replies) }

// CutFromClients silently holds back all that passes through [Process.Addr].
// The other members still reach it.
func (p *Process) CutFromClients() { p.relay.setCut(true) }

// RejoinClients undoes [Process.CutFromClients]. What was held back arrives late.
func (p *Process) RejoinClients() { p.relay.setCut(false) }

// WaitReady waits until the member serves clients, or has exited.
func (p *Process) WaitReady(ctx context.Context) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	err := poll(ctx, func() error {
		if r := p.running.Load(); r != nil {
			select {
			case <-r.exited:
				giveUp()
				return errors.Join(errors.New("it has exited"), r.err)
			default:
			}
		}
		_, err := p.probe(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s is not serving: %w; its log:\n%s", p, err, p.Log())
	}
	return nil
}

// probe fails unless the member serves clients.
func (p *Process) probe(ctx context.Context) (leads bool, err error) {
	if p.running.Load() == nil || p.paused.Load() {
		return false, errors.New("it is stopped or paused")
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return probeZooKeeper(ctx, p.clientAddr)
}

// Log returns the end of what the member has printed, over all its runs.
func (p *Process) Log() string {
	const limit = 8 << 10
	text, err := os.ReadFile(p.logFile())
	if err != nil {
		return err.Error()
	}
	return string(text[max(len(text)-limit, 0):])
}
