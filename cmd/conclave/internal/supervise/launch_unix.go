//go:build unix

package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/conclave-go/conclave/cmd/conclave/internal/supervise/launcher"
)

// A launch is a command that has its process, and does not run until it is released.
//
// The watchdog can be told of a group only once that exists. If the command ran at once and
// this process were paused or killed before it had told, nothing would ever stop the group.
type launch struct {
	path     string
	socket   int // to the launcher
	released bool
	answer   []byte // of the launcher, so far
	hungUp   bool   // it has become the command, or has exited
}

func startLaunch(cmd *exec.Cmd) (*launch, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	l := &launch{path: cmd.Path, socket: ours}
	cmd.Path, cmd.Args = self, launcher.Args(firstExtra+len(inherited()), cmd.Path, cmd.Args)
	cmd.ExtraFiles = slices.Concat(inherited(), []*os.File{theirs})
	if err := cmd.Start(); err != nil {
		l.close()
		return nil, fmt.Errorf("start the launcher of %s: %w", l.path, err)
	}
	return l, nil
}

// firstExtra is the descriptor that a child has the first of [exec.Cmd.ExtraFiles] as.
const firstExtra = 3

// inherited are the descriptors that this process was started with, from firstExtra up to
// the first gap. They are meant for the command, so the launcher's socket goes in that gap.
var inherited = sync.OnceValue(func() (files []*os.File) {
	syscall.ForkLock.Lock() // so that none of our own is found before it is marked
	defer syscall.ForkLock.Unlock()
	for fd := uintptr(firstExtra); ; fd++ {
		if flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			return files
		}
		files = append(files, os.NewFile(fd, "inherited"))
	}
})

// socketPair marks the ends in a second step, since macOS cannot do it in the first.
func socketPair() (ours int, theirs *os.File, _ error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, nil, err
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	return ends[0], os.NewFile(uintptr(ends[1]), "launcher"), nil
}

func (l *launch) release() {
	if !l.released {
		l.released = true
		_, _ = unix.Write(l.socket, []byte{0}) // fails if the launcher has been killed, which a poll sees
	}
}

// underWay reports that the process has been released, and is not yet the command.
func (l *launch) underWay() bool {
	l.listen()
	return l.released && !l.hungUp
}

// listen takes what the launcher has sent, and does not wait.
func (l *launch) listen() {
	for next := make([]byte, 1); !l.hungUp; {
		n, _, err := unix.Recvfrom(l.socket, next, unix.MSG_DONTWAIT)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			return
		}
		l.hungUp = n != 1
		if !l.hungUp {
			l.answer = append(l.answer, next[0])
		}
	}
}

// failure says why a process that has exited with this status never became the command,
// if that is so. A signal is no such failure: it would have ended the command too.
func (l *launch) failure(status int) error {
	switch l.listen(); {
	case len(l.answer) == 2:
		return &StartError{&fs.PathError{Op: "fork/exec", Path: l.path, Err: syscall.Errno(l.answer[1])}}
	case len(l.answer) == 0 && status < signalled:
		return &StartError{fmt.Errorf("the launcher of %s exited with status %d", l.path, status)}
	}
	return nil
}

func (l *launch) close() { _ = unix.Close(l.socket) }
