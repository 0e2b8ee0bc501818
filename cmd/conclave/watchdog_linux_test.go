package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
)

func TestCommandDiesWhenConclaveAndItsWatchdogDo(t *testing.T) {
	c, _ := onBundledServer(t)
	holder := c.spawn(sh("echo ready; exec sleep 120", "lock", "/job")...)
	holder.stdout.await(t, "ready")
	check.OK(t, holder.Signal(syscall.SIGSTOP)) // or it would replace the watchdog
	check.OK(t, syscall.Kill(watchdogOf(t, holder), syscall.SIGKILL))
	check.OK(t, holder.Kill())
	holder.exits(-1)
}

func watchdogOf(t *testing.T, p process) int {
	for _, dir := range check.Must(filepath.Glob("/proc/[0-9]*"))(t) {
		// A process that has ended meanwhile has neither.
		status, _ := os.ReadFile(dir + "/status")
		args, _ := os.ReadFile(dir + "/cmdline")
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", p.Pid)) && string(args) == "hold-watchdog\x00" {
			return check.Must(strconv.Atoi(filepath.Base(dir)))(t)
		}
	}
	t.Fatal("found no watchdog")
	return 0
}
