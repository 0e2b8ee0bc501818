package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/conclave-go/conclave/internal/seccomp"
)

func syncData(f *os.File) error { return unix.Fdatasync(int(f.Fd())) }

// An alarm is a timer of the kernel's. Go's own can be a millisecond late in an idle process.
type alarm struct {
	*os.File
	descriptor int
}

func newAlarm() (alarm, error) {
	descriptor, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return alarm{os.NewFile(uintptr(descriptor), "alarm"), descriptor}, err
}

func (a alarm) sleepUntil(due time.Time) error {
	left := time.Until(due)
	if left <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(a.descriptor, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(left.Nanoseconds())}, nil); err != nil {
		return err
	}
	var expiries [8]byte
	_, err := a.Read(expiries[:])
	return err
}

// startWithSlowSyncs starts a program whose every fsync and fdatasync waits for delay before it is
// carried out. A seccomp filter does that alike to a JVM and to a static binary, and stops no other call.
func startWithSlowSyncs(program *exec.Cmd, delay time.Duration) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so that the thread ends, with its filter
		syncs, err := interceptSyncs()
		if err != nil {
			started <- fmt.Errorf("intercept fsync: %w", err)
			return
		}
		go delaySyncs(syncs, delay)
		started <- program.Start()
	}()
	return <-started
}

// interceptSyncs returns the listener for the syncs of this thread, and of the programs that it starts.
func interceptSyncs() (*os.File, error) {
	filter := []unix.SockFilter{
		{Code: seccomp.Load, K: seccomp.CallNumber},
		{Code: seccomp.IfEqual, K: unix.SYS_FSYNC, Jt: 2},
		{Code: seccomp.IfEqual, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: seccomp.Return, K: unix.SECCOMP_RET_ALLOW},
		{Code: seccomp.Return, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	// Without the second flag a signal, of which Go sends itself many, would start the wait again.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, err := seccomp.Install(filter, flags)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(int(listener), true)
	return os.NewFile(listener, "syncs"), err
}

// These are the kernel's seccomp_notif and seccomp_notif_resp.
type (
	heldCall struct {
		id uint64
		_  [72]byte
	}
	verdict struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

// delaySyncs lets each sync go on after the delay, until the program has ended. After a failure the
// program's syncs fail, and so does the run.
func delaySyncs(syncs *os.File, delay time.Duration) {
	defer syncs.Close()
	raw, rawErr := syncs.SyscallConn()
	line, err := newDelayLine(delay)
	if errors.Join(rawErr, err) != nil {
		return
	}
	defer line.close()
	_ = raw.Read(func(listener uintptr) (over bool) {
		for {
			state := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
			if _, err := unix.Poll(state, 0); errors.Is(err, unix.EINTR) {
				continue
			}
			if state[0].Revents&unix.POLLIN == 0 {
				return state[0].Revents&unix.POLLHUP != 0
			}
			var call heldCall
			if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &call) {
				line.later(func() {
					ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &verdict{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
				})
			}
		}
	})
}

// ioctl reports false if the call that it is about has been interrupted, or its program killed.
func ioctl[T any](listener, request uintptr, argument *T) bool {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, request, uintptr(unsafe.Pointer(argument)))
		if errno != unix.EINTR {
			return errno == 0
		}
	}
}
