//go:build unix

// Package launcher holds a command back once its process exists, and before any of it
// has run. The process starts as a copy of this program, and becomes the command when
// it is told to. Importing the package is all that a program needs to act as that copy.
package launcher

import (
	"errors"
	"os"
	"strconv"
	"syscall"
)

// name, as the name a process is called by, makes it a launcher.
const name = "hold-launcher"

// Args returns the arguments of a launcher that is to become the program at path.
//
// It inherits the socket, waits for a byte from it, and sends that back. The socket closes as
// it becomes the program. If it cannot, it sends the number of the error as a second byte, and exits.
func Args(socket int, path string, args []string) []string {
	return append([]string{name, strconv.Itoa(socket), path}, args...)
}

// This cannot wait for main, for two reasons. Only initialisation is sure to run on the
// first thread, which alone has the signal that Linux sends at the parent's death. And a
// package that imports so little comes before the libraries that are slow to initialise.
func init() {
	if len(os.Args) < 4 || os.Args[0] != name {
		return
	}
	if socket, err := strconv.Atoi(os.Args[1]); err == nil {
		launch(socket, os.Args[2], os.Args[3:])
	}
	os.Exit(1)
}

// launch returns only if the program did not start.
func launch(socket int, path string, args []string) {
	syscall.CloseOnExec(socket)
	message := make([]byte, 1)
	n, err := syscall.Read(socket, message)
	for errors.Is(err, syscall.EINTR) {
		n, err = syscall.Read(socket, message)
	}
	if n != 1 {
		return // the supervisor is gone
	}
	_, _ = syscall.Write(socket, message)
	errno, _ := errors.AsType[syscall.Errno](syscall.Exec(path, args, os.Environ()))
	_, _ = syscall.Write(socket, []byte{byte(errno)})
}
