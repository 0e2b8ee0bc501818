//go:build unix

package supervise

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

var forwarded = []os.Signal{
	syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGTSTP,
}

// signalled, plus a signal's number, is the status of a command that the signal ended.
const signalled = 128

// A group is a process group, led by the command.
type group struct {
	id      int
	launch  *launch
	changed chan os.Signal

	terminal terminal

	// These are guarded by the mutex of groups.
	status        int
	exited        bool
	wantsTerminal bool
}

// groups are those that are open, by id. Whichever polls first reaps the children of
// all, since an adopted orphan may be in none of them.
var groups = struct {
	sync.Mutex
	byID map[int]*group
}{byID: map[int]*group{}}

// startGroup ties the goroutine to its thread until the group is closed,
// because Linux takes the end of that thread for the death of the parent.
func startGroup(cmd *exec.Cmd) (*group, error) {
	runtime.LockOSThread()
	g := &group{changed: make(chan os.Signal, 1)}
	signal.Notify(g.changed, syscall.SIGCHLD)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := bindToParent(cmd.SysProcAttr)
	if err == nil {
		err = g.start(cmd)
	}
	if err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// start keeps other groups from reaping the command before they know whose it is.
func (g *group) start(cmd *exec.Cmd) (err error) {
	groups.Lock()
	defer groups.Unlock()
	if g.launch, err = startLaunch(cmd); err != nil {
		return err
	}
	g.id = cmd.Process.Pid
	groups.byID[g.id] = g
	_ = cmd.Process.Release() // poll reaps it
	return nil
}

func (g *group) close() {
	groups.Lock()
	defer groups.Unlock()
	if groups.byID[g.id] == g {
		delete(groups.byID, g.id)
	}
	if g.launch != nil {
		g.launch.close()
	}
	signal.Stop(g.changed)
	g.terminal.takeBack(g.id)
	runtime.UnlockOSThread()
}

// poll reaps children and adopted orphans. It reports whether the command has
// exited, and whether the whole group has.
func (g *group) poll() (status int, exited, gone bool) {
	groups.Lock()
	defer groups.Unlock()
	for {
		var state unix.WaitStatus
		pid, err := unix.Wait4(-1, &state, unix.WNOHANG|unix.WUNTRACED, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if pid <= 0 {
			break
		} else if led := groups.byID[pid]; led != nil {
			led.note(state)
		}
	}
	if g.wantsTerminal && g.terminal.lend(g.id) {
		g.wantsTerminal = false
		g.send(syscall.SIGCONT)
	}
	return g.status, g.exited, g.exited && errors.Is(unix.Kill(-g.id, 0), unix.ESRCH)
}

func (g *group) note(state unix.WaitStatus) {
	switch {
	case state.Exited():
		g.status, g.exited = state.ExitStatus(), true
	case state.Signaled():
		g.status, g.exited = signalled+int(state.Signal()), true
	case state.StopSignal() == syscall.SIGTTIN || state.StopSignal() == syscall.SIGTTOU:
		g.wantsTerminal = true
	case state.StopSignal() == syscall.SIGTSTP:
		g.send(syscall.SIGCONT)
	}
}

// signal passes a signal on, except for Ctrl-Z: a suspended holder would block
// everyone else.
func (g *group) signal(sig os.Signal) {
	if sig != syscall.SIGTSTP {
		g.send(sig.(syscall.Signal))
	}
	if sig == syscall.SIGTERM || sig == syscall.SIGHUP || sig == syscall.SIGINT {
		g.send(syscall.SIGCONT) // a stopped process cannot act on it
	}
}

func (g *group) terminate() { g.signal(syscall.SIGTERM) }

func (g *group) kill() { g.send(syscall.SIGKILL) }

// send fails only for a group that is gone or is another user's, and poll sees both.
func (g *group) send(sig syscall.Signal) { _ = unix.Kill(-g.id, sig) }
