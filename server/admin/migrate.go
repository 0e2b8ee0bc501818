package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/conclave-go/conclave/server/internal/zkdata"
)

// ErrNoLog reports a ZooKeeper data directory with snapshots but no transaction log, which is
// usually because ZooKeeper has a dataLogDir.
var ErrNoLog = zkdata.ErrNoLog

// A Migration converts the files of ZooKeeper 3.4 or later. Stop ZooKeeper first, and of an ensemble
// take the files of the last leader.
type Migration struct {
	// From is ZooKeeper's dataDir, and LogDir its dataLogDir, if it has one. Both are only read.
	From, LogDir string
	// To is the data directory to make. It must hold no data.
	To string
	// SnapshotOnly accepts a snapshot without its log, and so loses the changes made since it was begun.
	SnapshotOnly bool
	// Progress, if set, is told how many bytes have been read of about how many.
	Progress func(done, total int64)
	// Logger is warned of each damaged snapshot that an older one made up for. It is silent by default.
	Logger *slog.Logger
}

// Migrate makes a data directory with the nodes, ACLs, Stats and sequence counters that ZooKeeper
// had. Its zxids carry on above ZooKeeper's, so fencing tokens keep growing.
func Migrate(ctx context.Context, m Migration) (Summary, error) {
	summary, err := m.run(ctx)
	if err != nil {
		return Summary{}, fmt.Errorf("migrate %s to %s: %w", m.From, m.To, err)
	}
	return summary, nil
}

func (m *Migration) run(ctx context.Context) (Summary, error) {
	if m.From == "" || m.To == "" {
		return Summary{}, errors.New("both directories must be named")
	}
	for _, source := range []string{m.From, m.LogDir} {
		if inside, err := isInside(m.To, source); err != nil {
			return Summary{}, err
		} else if inside {
			return Summary{}, fmt.Errorf("the new directory must be outside %s, which is never changed", source)
		}
	}
	result, err := zkdata.Read(ctx, zkdata.Source{DataDir: m.From, LogDir: m.LogDir, SnapshotOnly: m.SnapshotOnly, Progress: m.Progress})
	if err != nil {
		return Summary{}, err
	}
	for _, damage := range result.Skipped {
		if m.Logger != nil {
			m.Logger.Warn("a snapshot is unreadable; used an older one and the log", "error", damage)
		}
	}
	return summarize(result.Tree), createDirectory(m.To, result.Tree, result.Epoch)
}

// isInside reports whether path, which need not exist, is dir or below it, by whatever links.
func isInside(path, dir string) (bool, error) {
	if dir == "" {
		return false, nil
	}
	outer, err := os.Stat(dir)
	if err != nil {
		return false, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return false, err
	}
	for {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		} else if !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(info, outer) {
			return true, nil
		}
		if path == filepath.Dir(path) {
			return false, nil
		}
		path = filepath.Dir(path)
	}
}
