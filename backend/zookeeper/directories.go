package zookeeper

import (
	"context"
	"errors"
	"path"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/conclave-go/conclave/backend"
)

const (
	// pruneDelay keeps a busy lock from remaking its directory at every turn.
	pruneDelay = time.Second
	// maxRemembered bounds the directories a session looks after.
	maxRemembered = 8192
)

// Directories are containers, which the server removes once they are empty.
// But it does so only 10,000 times a minute, and never for one whose first
// child did not arrive. So a session also prunes those it made itself.
type directories struct {
	wake chan struct{}

	mu      sync.Mutex
	made    map[string]int64 // czxid, to tell ours from a later node of that name
	suspect map[string]struct{}
}

// makeDirectory creates znode and what is missing above it. Since it does no
// harm twice, and precedes the caller's write, its outcome is never unknown.
func (s *session) makeDirectory(ctx context.Context, znode string) error {
	for {
		_, err := read(ctx, s, func() (struct{}, error) { return struct{}{}, s.createDirectory(znode) })
		if errors.Is(err, backend.ErrExists) {
			return nil
		} else if !errors.Is(err, backend.ErrNotFound) {
			return err
		}
		if err := s.makeDirectory(ctx, path.Dir(znode)); err != nil {
			return err
		}
	}
}

func (s *session) createDirectory(znode string) error {
	if len(znode) <= len(s.cfg.Path) { // the namespace stays, with the ACL it was given
		_, err := s.conn.Create(znode, []byte{}, zk.FlagPersistent, s.acl)
		return err
	}
	if _, err := s.conn.CreateContainer(znode, []byte{}, zk.FlagContainer, s.acl); err != nil {
		return err
	}
	if exists, stat, err := s.conn.Exists(znode); err == nil && exists {
		s.dirs.remember(znode, stat.Czxid)
	}
	return nil
}

func (d *directories) remember(znode string, czxid int64) {
	d.mu.Lock()
	if d.made == nil {
		d.made, d.suspect = make(map[string]int64), make(map[string]struct{})
	}
	if len(d.made) >= maxRemembered {
		for other := range d.made {
			d.forget(other)
			break
		}
	}
	d.made[znode] = czxid
	d.mu.Unlock()
	d.mayBeEmpty(znode)
}

func (d *directories) forget(znode string) {
	delete(d.made, znode)
	delete(d.suspect, znode)
}

func (d *directories) mayBeEmpty(znode string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, ours := d.made[znode]; ours {
		d.suspect[znode] = struct{}{}
		select {
		case d.wake <- struct{}{}:
		default:
		}
	}
}

func (d *directories) takeSuspects() map[string]int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	suspects := make(map[string]int64, len(d.suspect))
	for znode := range d.suspect {
		suspects[znode] = d.made[znode]
	}
	clear(d.suspect)
	return suspects
}

func (s *session) pruneDirectories() {
	for {
		select {
		case <-s.dirs.wake:
		case <-s.ctx.Done():
			return
		}
		select {
		case <-time.After(pruneDelay):
			s.prune(s.ctx)
		case <-s.ctx.Done():
		}
	}
}

// pruneBeforeClose lets a short-lived program leave nothing behind.
func (s *session) pruneBeforeClose() {
	ctx, cancel := context.WithTimeout(s.ctx, pruneDelay/2)
	defer cancel()
	for s.prune(ctx) {
	}
}

// prune removes the suspects that are empty, and reports whether it removed any.
// What it cannot remove is left to the server.
func (s *session) prune(ctx context.Context) (removed bool) {
	for znode, czxid := range s.dirs.takeSuspects() {
		gone, err := read(ctx, s, func() (bool, error) {
			exists, stat, err := s.conn.Exists(znode)
			switch {
			case err != nil:
				return false, err
			case !exists || stat.Czxid != czxid || stat.Version != 0:
				return true, nil
			case stat.NumChildren > 0:
				return false, nil
			}
			return true, s.conn.Delete(znode, 0)
		})
		if gone && err == nil {
			removed = true
			s.dirs.mu.Lock()
			if s.dirs.made[znode] == czxid {
				s.dirs.forget(znode)
			}
			s.dirs.mu.Unlock()
			s.dirs.mayBeEmpty(path.Dir(znode))
		}
	}
	return removed
}
