// Package seccomp lets tests and benchmarks refuse or hold up the system calls of a program that they start.
package seccomp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The instructions that filters are made of.
const (
	Load    = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
	IfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	Return  = unix.BPF_RET | unix.BPF_K
)

// What Load can read: offsets in the kernel's seccomp_data.
const (
	CallNumber    = 0
	FirstArgument = 16
)

// Install binds the calling thread for good, and the programs that it starts. It returns the
// descriptor of the filter's listener, if the flags ask for one.
func Install(filter []unix.SockFilter, flags uintptr) (listener uintptr, err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return listener, nil
}
