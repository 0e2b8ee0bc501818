package console

import (
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"github.com/chromedp/chromedp"
	"golang.org/x/sys/unix"
)

// Chromium drops its requests, even to loopback, whenever a network interface comes or goes, as one
// does with each test's container. It hears of that on a netlink socket, and without one takes the
// network to be steady. So this binary starts it, by way of a filter that refuses such sockets.

// chromiumVariable names the program that this binary is to become.
const chromiumVariable = "CONCLAVE_TEST_BECOME_CHROMIUM"

func chromiumAt(program string) chromedp.ExecAllocatorOption {
	return func(allocator *chromedp.ExecAllocator) {
		chromedp.ExecPath("/proc/self/exe")(allocator)
		chromedp.Env(chromiumVariable + "=" + program)(allocator)
	}
}

// Only init is sure to stay on the first thread, which has the order to die with the tests.
func init() {
	program := os.Getenv(chromiumVariable)
	if program == "" {
		return
	}
	err := refuseNetlink()
	if err == nil {
		err = syscall.Exec(program, append([]string{program}, os.Args[1:]...), os.Environ())
	}
	fmt.Fprintf(os.Stderr, "start %s without netlink: %v\n", program, err)
	os.Exit(1)
}

// refuseNetlink binds this thread, and the programs that it starts.
func refuseNetlink() error {
	const load, ifEqual, result = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const callNumber, firstArgument = 0, 16 // offsets in the kernel's seccomp_data
	filter := []unix.SockFilter{
		{Code: load, K: callNumber},
		{Code: ifEqual, K: unix.SYS_SOCKET, Jf: 3},
		{Code: load, K: firstArgument},
		{Code: ifEqual, K: unix.AF_NETLINK, Jf: 1},
		{Code: result, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)},
		{Code: result, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
