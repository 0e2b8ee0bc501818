package zookeeper

import (
	"encoding/binary"
	"sync"

	"github.com/go-zookeeper/zk"
)

// creations learns the czxid of the entries that a link adds to waiting lines, which
// saves a read for each. It turns their creates into create2, whose reply also has
// the Stat. go-zookeeper lacks that operation, but ignores the end of a reply.
type creations struct {
	mu    sync.Mutex
	asked map[uint32]struct{} // by xid
	czxid map[string]int64    // by znode, until it is taken
}

// ask edits a create, whose last field is its flags.
func (c *creations) ask(frame []byte) {
	if binary.BigEndian.Uint32(frame[len(frame)-4:]) != zk.FlagEphemeralSequential {
		return
	}
	binary.BigEndian.PutUint32(frame[opOffset:], opCreate2)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked == nil {
		c.asked, c.czxid = make(map[uint32]struct{}), make(map[string]int64)
	}
	c.asked[binary.BigEndian.Uint32(frame[xidOffset:])] = struct{}{}
}

// answered reports whether a reply is to a create2.
func (c *creations) answered(xid uint32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, asked := c.asked[xid]
	delete(c.asked, xid)
	return asked
}

// note reads the body of such a reply: the znode, then a Stat that starts with czxid.
func (c *creations) note(body []byte) {
	const statSize = 68
	if end := len(body) - statSize; end > lengthSize {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.czxid[string(body[lengthSize:end])] = int64(binary.BigEndian.Uint64(body[end:]))
	}
}

// take returns zero for a znode that was not noted.
func (c *creations) take(znode string) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.czxid, znode)
	return c.czxid[znode]
}

// create also returns the czxid, if the link learned it.
func (s *session) create(r *zk.CreateRequest) (znode string, czxid int64, err error) {
	znode, err = s.conn.Create(r.Path, r.Data, r.Flags, r.Acl)
	if l := s.currentLink(); l != nil {
		czxid = l.creations.take(znode)
	}
	return znode, czxid, err
}
