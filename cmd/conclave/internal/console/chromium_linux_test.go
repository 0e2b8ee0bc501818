package console

import (
	"fmt"
	"os"
	"syscall"

	"github.com/chromedp/chromedp"
	"golang.org/x/sys/unix"

	"github.com/conclave-go/conclave/internal/seccomp"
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
	_, err := seccomp.Install([]unix.SockFilter{
		{Code: seccomp.Load, K: seccomp.CallNumber},
		{Code: seccomp.IfEqual, K: unix.SYS_SOCKET, Jf: 3},
		{Code: seccomp.Load, K: seccomp.FirstArgument},
		{Code: seccomp.IfEqual, K: unix.AF_NETLINK, Jf: 1},
		{Code: seccomp.Return, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)},
		{Code: seccomp.Return, K: unix.SECCOMP_RET_ALLOW},
	}, 0)
	return err
}
