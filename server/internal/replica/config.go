package replica

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"time"

	"github.com/conclave-go/conclave/server/internal/vfs"
)

// Config describes one member. Only Dir is required.
type Config struct {
	// Dir holds the log and the snapshots. It is created if need be, and locked.
	Dir string
	// FS is the file system of Dir. The default is the operating system's.
	FS vfs.FS
	// NoSync skips every fsync. A crash of the process loses nothing; one of the machine may.
	NoSync bool
	// SnapshotBytes is how much log is written between snapshots, or half the size of the last
	// snapshot if that is more. The default is 64 MiB.
	SnapshotBytes int64
	// KeepSnapshots is how many snapshots are kept, with their logs. The default is 3.
	KeepSnapshots int

	// ID is this member, and Members the ensemble; none means an ensemble of one, with no network.
	// After the first Reconfigure the stored membership decides who votes, and Members only adds
	// addresses to try. A member that is to be added later lists itself as an observer.
	ID      ID
	Members []Member
	// Listener accepts peers, and is closed by Close or by a failed Open. The default listens on
	// this member's Addr, if it has one.
	Listener net.Listener
	// Dial connects to a peer. The default is TCP, and resolves the name each time.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
	// TLS turns on mutual TLS between peers: Certificates is this member's, and RootCAs signs all.
	TLS *tls.Config
	// Secret, of 16 bytes or more, authenticates and encrypts peer links without certificates.
	Secret string
	// PeerTimeout is how long a peer may be silent before its link is dropped. Members send a
	// heartbeat ten times in that time. A link that breaks is noticed at once. The default is 2 s.
	PeerTimeout time.Duration
	// DiskTimeout is how long one write may take before the member stops serving, and leading,
	// until it completes. It does not apply to a lone voter. The default is 5 times PeerTimeout.
	DiskTimeout time.Duration

	// Logger is silent by default.
	Logger *slog.Logger
}
