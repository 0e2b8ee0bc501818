package testrig

import "github.com/moby/moby/api/types/container"

// A weight is a container's claim to a busy processor. A login session has 1,024.
type weight int64

const (
	memberWeight weight = 512
	// sharedWeight is for a server that all tests use: if it stalls, they all lose their sessions.
	sharedWeight weight = 2048
)

// weigh has a container compete for the processor by itself.
//
// Without systemd, Docker puts all containers in one control group, which together get the share of
// one login session. Each process that a test starts in a session of its own gets as much, and
// so does each watchdog. A few dozen of those can keep every server from answering for seconds.
func (e *engine) weigh(c *container.HostConfig, w weight) {
	c.CPUShares = int64(w)
	if e.cgroupDriver == "cgroupfs" {
		c.CgroupParent = "/"
	}
}
