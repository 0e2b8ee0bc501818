package supervise

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// bindToParent has the kernel kill the command if this process dies, even if the
// watchdog dies with it. It also has this process adopt the command's orphans,
// since in a container no other may reap them.
func bindToParent(attr *syscall.SysProcAttr) error {
	attr.Pdeathsig = syscall.SIGKILL
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// executable still works after an upgrade has replaced the file. It also gives
// the watchdog another process name, so that killing by name spares it.
func executable() (string, error) { return "/proc/self/exe", nil }
