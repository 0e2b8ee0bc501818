package zkdriver

import (
	"context"
	"errors"
	"path"
	"sync/atomic"
	"time"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// The server's sweep for empty containers falls short in two ways. ZooKeeper
// removes only 10,000 a minute, which locks with one-off names can outrun. And
// it never removes one whose first child did not arrive. A session helps with
// both, but it never deletes a directory that is empty.
//
// That is because a sweep first lists the empty containers, and then deletes
// those paths one by one, whatever kind of node each has become. If we deleted
// a listed container, a value that was then stored at its path would be swept
// in its place. A delete of our own could also arrive late and hit such a value,
// since ZooKeeper cannot make it depend on which node it finds.
//
// So a directory that was made for an entry, and has had no other child, goes in
// the commit that deletes the entry. It has never been empty, so no sweep has
// listed it, and the entry shows that it is still the same node.

// pruneDelay is how long a new directory gets to receive its first child.
const pruneDelay = time.Second

// directories is what a session knows of which nodes are directories, and of those that it made.
type directories struct {
	wake chan struct{}
	// fresh may never get a child.
	fresh memory[bool]
	// founders are the ephemeral entries for which a directory was made.
	founders memory[bool]
	founded  atomic.Bool // there has been such an entry
	// judged have had their one chance to be pruned, so that a busy lock does not
	// remake its directory at every turn.
	judged memory[bool]
	// ruledOut were seen to be no directories.
	ruledOut memory[sighting]
	// standing were seen to exist, so an entry in them or below need not bring them along.
	standing memory[bool]
	// brought are the directories that were made in one commit with an entry, innermost first.
	brought memory[[]string]
}

func (d *directories) mayStayUnused(znode string) {
	d.fresh.put(znode, true)
	wakeup.Send(d.wake)
}

// madeFor notes an entry that needed a new directory. The first is passed over,
// since a session with one lock has no one-off names.
func (d *directories) madeFor(entry string) {
	if d.founded.Swap(true) {
		d.founders.put(entry, true)
	}
}

// cameWith notes the directories, innermost first, that were made in one commit
// with an entry. Those that will outlast it are standing.
func (d *directories) cameWith(entry string, made []string) {
	leaving := 0
	hasOneOffNames := d.founded.Swap(true)
	for i, dir := range made {
		firstChance := d.judged.put(dir, true)
		if hasOneOffNames && firstChance && leaving == i {
			leaving++
		} else {
			d.standing.put(dir, true)
		}
	}
	if leaving > 0 {
		d.brought.put(entry, made[:leaving])
	}
}

// leavingWith returns the directories to delete along with a node, innermost first.
func (s *Session) leavingWith(ctx context.Context, znode string) (dirs []string) {
	if !s.dirs.founders.take(znode) {
		return s.dirs.brought.take(znode)
	}
	for dir := path.Dir(znode); len(dir) > len(s.znode("/")) && s.dirs.judged.put(dir, true); dir = path.Dir(dir) {
		stat, _ := s.stat(ctx, dir)
		if stat == nil || !isOurDirectory(stat) || stat.Cversion != 1 {
			break
		}
		s.dirs.fresh.take(dir)
		dirs = append(dirs, dir)
	}
	return dirs
}

func (s *Session) pruneDirectories() {
	for {
		select {
		case <-s.dirs.wake:
		case <-s.ctx.Done():
			return
		}
		select {
		case <-time.After(pruneDelay):
			s.abandonUnused(s.ctx)
		case <-s.ctx.Done():
		}
	}
}

func (s *Session) pruneBeforeClose() {
	ctx, cancel := context.WithTimeout(s.ctx, pruneDelay/2)
	defer cancel()
	s.abandonUnused(ctx)
}

// abandonUnused hands the new directories that got no child over to the server's
// sweep, by giving each a child for the length of one commit.
func (s *Session) abandonUnused(ctx context.Context) {
	for _, dir := range s.dirs.fresh.takeAll() {
		stat, err := s.stat(ctx, dir)
		if stat != nil && isBlank(stat) && stat.Cversion == 0 {
			_, err = s.read(ctx, multiOf(createPin(dir), deletePin(dir)))
		}
		if errors.Is(err, backend.ErrUnavailable) {
			s.dirs.mayStayUnused(dir)
		}
	}
}
