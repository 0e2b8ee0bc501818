// Package zkdata reads the data directory of Apache ZooKeeper. It opens files only for reading.
//
// ZooKeeper's snapshots are fuzzy: each node is as it was at some moment after the zxid in the file's
// name. Its log, though, records outcomes and not requests. So every later transaction is replayed in
// order, and simply imposes its outcome on whatever is there: the last one to touch a field is right.
package zkdata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/conclave-go/conclave/server/internal/tree"
)

// Source says where ZooKeeper's files are.
type Source struct {
	// DataDir and LogDir are the settings of those names, or the version-2 folders in them. LogDir
	// defaults to DataDir.
	DataDir, LogDir string
	// SnapshotOnly accepts a snapshot with no log.
	SnapshotOnly bool
	// Progress, if set, is told how many bytes have been read of about how many.
	Progress func(done, total int64)
}

// Result is what a directory holds.
type Result struct {
	Tree *tree.Tree
	// Epoch is the highest that the server had accepted.
	Epoch uint32
	// Snapshot is the file that was used, and Skipped says why each newer one was not.
	Snapshot     string
	Skipped      []error
	Transactions int
}

// ErrNoLog reports a snapshot whose log is somewhere else, or gone.
var ErrNoLog = errors.New("there is no transaction log")

// file is a snapshot or a log.
type file struct {
	path string
	zxid int64
	size int64
}

// Read rebuilds the tree as ZooKeeper would on its next start.
func Read(ctx context.Context, source Source) (Result, error) {
	dataDir, logDir := versionDir(source.DataDir), versionDir(cmp.Or(source.LogDir, source.DataDir))
	snapshots, err := list(dataDir, "snapshot.")
	if err != nil {
		return Result{}, err
	}
	logs, err := list(logDir, "log.")
	switch {
	case err != nil:
		return Result{}, err
	case len(snapshots) == 0 && len(logs) == 0:
		return Result{}, fmt.Errorf("%s holds no ZooKeeper snapshot or log", dataDir)
	case len(logs) == 0 && !source.SnapshotOnly:
		return Result{}, fmt.Errorf("%w in %s", ErrNoLog, logDir)
	}
	var result Result
	meter := &meter{ctx: ctx, report: source.Progress}
	s, err := result.loadNewest(snapshots, logs, meter)
	if err != nil {
		return Result{}, err
	}
	for _, log := range logsAfter(logs, s.zxid) {
		if err := s.replay(log, meter); err != nil {
			return Result{}, err
		}
	}
	if s.zxid < s.fuzzyUntil && !source.SnapshotOnly {
		return Result{}, fmt.Errorf("%s holds changes up to zxid %#x, and the log in %s ends at %#x",
			result.Snapshot, s.fuzzyUntil, logDir, s.zxid)
	}
	result.Transactions = s.transactions
	if result.Tree, err = s.finish(); err != nil {
		return Result{}, err
	}
	result.Epoch, err = acceptedEpoch(dataDir)
	return result, err
}

// loadNewest reads the newest snapshot that is whole. ZooKeeper 3.4 may not have written any yet.
func (r *Result) loadNewest(snapshots, logs []file, meter *meter) (*state, error) {
	for _, snapshot := range slices.Backward(snapshots) {
		meter.expect(append(logsAfter(logs, snapshot.zxid), snapshot))
		s, err := readSnapshot(snapshot, meter)
		if err == nil || meter.ctx.Err() != nil {
			r.Snapshot = snapshot.path
			return s, err
		}
		r.Skipped = append(r.Skipped, fmt.Errorf("%s: %w", snapshot.path, err))
	}
	if len(snapshots) > 0 {
		return nil, fmt.Errorf("no snapshot is readable: %w", errors.Join(r.Skipped...))
	}
	if logs[0].zxid != 1 && logs[0].zxid != 1<<32|1 {
		return nil, fmt.Errorf("there is no snapshot, and %s is not the first log", logs[0].path)
	}
	meter.expect(logs)
	return emptyState(), nil
}

// logsAfter returns the logs that may hold a transaction after zxid. A log is named for its first.
func logsAfter(logs []file, zxid int64) []file {
	for len(logs) > 1 && logs[1].zxid <= zxid {
		logs = logs[1:]
	}
	return slices.Clip(logs)
}

func versionDir(dir string) string {
	inner := filepath.Join(dir, "version-2")
	if _, err := os.Stat(inner); errors.Is(err, fs.ErrNotExist) {
		return dir
	}
	return inner
}

func list(dir, prefix string) (files []file, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name, ok := strings.CutPrefix(entry.Name(), prefix)
		zxid, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ".snappy"), 16, 64)
		if !ok || err != nil {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path) // the size of the file, should this be a link to it
		if err != nil {
			return nil, err
		}
		files = append(files, file{path, zxid, info.Size()})
	}
	slices.SortFunc(files, func(a, b file) int { return cmp.Compare(a.zxid, b.zxid) })
	return files, err
}

// acceptedEpoch returns zero for a standalone server, which has none.
func acceptedEpoch(dir string) (uint32, error) {
	path := filepath.Join(dir, "acceptedEpoch")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	epoch, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 30)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return uint32(epoch), nil
}

// meter reports progress, and ends reading with its context.
type meter struct {
	ctx         context.Context
	report      func(done, total int64)
	done, total int64
}

func (m *meter) expect(files []file) {
	m.total = m.done
	for _, f := range files {
		m.total += f.size
	}
}

func (m *meter) reader(r io.Reader) io.Reader { return io.TeeReader(r, m) }

func (m *meter) Write(b []byte) (int, error) {
	if m.done += int64(len(b)); m.report != nil {
		m.report(m.done, max(m.done, m.total))
	}
	return len(b), context.Cause(m.ctx)
}
