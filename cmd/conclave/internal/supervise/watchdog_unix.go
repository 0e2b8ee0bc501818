//go:build unix

package supervise

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// watchdogName, as the name a process is called by, makes it the watchdog.
const watchdogName = "hold-watchdog"

// A watchdog is a second process that kills a group when this one cannot: at
// once if this one dies, and at the deadline if it is paused.
type watchdog struct {
	mu      sync.Mutex
	orders  *os.File
	process *os.Process
}

// An order names a group to kill, and when. A deadline of zero withdraws the order.
type order struct {
	Group    int64
	Deadline time.Duration // on the monotonic clock
}

// monotonic reads a clock that all processes share.
func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every supported system has it
	return time.Duration(now.Nano())
}

// Main never returns if this process was started as a watchdog.
func Main() {
	if os.Args[0] != watchdogName {
		return
	}
	signal.Ignore(forwarded...) // a service manager signals every process
	orders := make(chan order)
	go func() {
		defer close(orders)
		var next order
		for binary.Read(os.Stdin, binary.BigEndian, &next) == nil {
			orders <- next
		}
	}()
	obey(orders)
	os.Exit(0)
}

func obey(orders <-chan order) {
	deadlines := map[int64]time.Duration{} // by group
	defer killDue(deadlines, math.MaxInt64)
	for {
		var due <-chan time.Time
		if len(deadlines) > 0 {
			// At least a moment, in which a newer order may arrive if this process has fallen behind.
			due = time.After(max(earliest(deadlines)-monotonic(), tick))
		}
		select {
		case next, open := <-orders:
			switch {
			case !open:
				return
			case next.Deadline == 0:
				delete(deadlines, next.Group)
			case next.Group > 1:
				deadlines[next.Group] = next.Deadline
			}
		case <-due:
			killDue(deadlines, monotonic())
		}
	}
}

func earliest(deadlines map[int64]time.Duration) time.Duration {
	first := time.Duration(math.MaxInt64)
	for _, deadline := range deadlines {
		first = min(first, deadline)
	}
	return first
}

func killDue(deadlines map[int64]time.Duration, now time.Duration) {
	for group, deadline := range deadlines {
		if deadline <= now {
			_ = unix.Kill(-int(group), unix.SIGKILL)
			delete(deadlines, group)
		}
	}
}

func (w *watchdog) start() error {
	self, err := executable()
	if err != nil {
		return err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	// Its own session keeps it from signals to this process's group or terminal.
	cmd := &exec.Cmd{Path: self, Args: []string{watchdogName}, Stdin: reader, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if err := cmd.Start(); err != nil {
		return errors.Join(err, writer.Close())
	}
	w.orders, w.process = writer, cmd.Process
	return nil
}

// guard fails with [os.ErrDeadlineExceeded] if the watchdog is not taking orders just now.
func (w *watchdog) guard(g *group, deadline time.Time) error {
	return w.send(order{int64(g.id), monotonic() + time.Until(deadline)})
}

func (w *watchdog) standDown(g *group) { _ = w.send(order{Group: int64(g.id)}) }

// send replaces a watchdog that has died, and does not wait for one that is stuck.
func (w *watchdog) send(o order) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.orders.SetWriteDeadline(time.Now().Add(tick))
	err := binary.Write(w.orders, binary.BigEndian, o)
	if !errors.Is(err, syscall.EPIPE) {
		return err
	}
	deadOrders, deadProcess := w.orders, w.process
	if err := w.start(); err != nil {
		return err
	}
	_ = deadOrders.Close()
	_ = deadProcess.Release() // a group's poll reaps it
	return binary.Write(w.orders, binary.BigEndian, o)
}

func (w *watchdog) stop() {
	_ = w.orders.Close()
	_ = w.process.Kill()
	_, _ = w.process.Wait()
}
