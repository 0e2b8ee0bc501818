package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/conclave-go/conclave/backend"
)

// anyVersion is ZooKeeper's wildcard. It is also the true version of a node
// that has been set 2^32-1 times.
const anyVersion = -1

// Versions are shifted by one, so that zero is no node's.
func fromWireVersion(v int32) backend.Version { return backend.Version(uint32(v)) + 1 }

func (s *session) Commit(ctx context.Context, ops []backend.Op) ([]backend.Result, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	var m multi
	for i, op := range ops {
		if err := m.add(i, op, s.znode(op.Path), s.acl); err != nil {
			return nil, backend.Refused(ops, i, err)
		}
	}
	for {
		results, refused, err := s.commit(ctx, ops, &m)
		switch {
		case err == nil:
			return results, nil
		case refused < 0:
			return nil, failed("commit", ops[len(ops)-1].Path, err)
		case ops[refused].Kind != backend.OpCreate || !errors.Is(err, backend.ErrNotFound):
			return nil, backend.Refused(ops, refused, err)
		}
		// A container inside a multi commits, but go-zookeeper cannot read the reply.
		if err := s.makeDirectory(ctx, path.Dir(s.znode(ops[refused].Path))); err != nil {
			return nil, backend.Refused(ops, refused, err)
		}
	}
}

// commit sends m once. If an operation was refused it returns its index, else -1.
func (s *session) commit(ctx context.Context, ops []backend.Op, m *multi) ([]backend.Result, int, error) {
	answer, err := write(ctx, s, func() (answer, error) { return s.send(m.requests) })
	if errors.Is(err, backend.ErrUnavailable) || errors.Is(err, backend.ErrSessionExpired) {
		return nil, -1, err
	} else if err != nil {
		if i := slices.IndexFunc(answer.replies, func(r zk.MultiResponse) bool { return r.Error != nil }); i >= 0 {
			return nil, m.opOf[i], err
		}
		return nil, -1, err
	}
	results := make([]backend.Result, len(ops))
	for i, reply := range answer.replies {
		op, result := ops[m.opOf[i]], &results[m.opOf[i]]
		result.Path = op.Path
		switch {
		case op.Kind == backend.OpCreate:
			result.Path, result.Version = strings.TrimPrefix(reply.String, s.cfg.Path), fromWireVersion(0)
			result.Created = answer.czxid
		case op.Kind == backend.OpSet && reply.Stat != nil:
			result.Version = fromWireVersion(reply.Stat.Version)
		case op.Kind == backend.OpDelete:
			s.dirs.mayBeEmpty(path.Dir(s.znode(op.Path)))
		}
	}
	return results, -1, nil
}

type answer struct {
	replies []zk.MultiResponse
	czxid   int64 // if it is known
}

// send makes the two commits of a lock without a multi, which costs the server more.
func (s *session) send(requests []any) (answer, error) {
	if r, ok := requests[0].(*zk.CreateRequest); ok && len(requests) == 1 && r.Flags == zk.FlagEphemeralSequential {
		znode, czxid, err := s.create(r)
		return answer{[]zk.MultiResponse{{String: znode, Error: err}}, czxid}, err
	}
	if r, ok := requests[0].(*zk.DeleteRequest); ok && len(requests) == 1 && r.Version == anyVersion {
		err := s.conn.Delete(r.Path, r.Version)
		return answer{replies: []zk.MultiResponse{{Error: err}}}, err
	}
	replies, err := s.conn.Multi(requests...)
	return answer{replies: replies}, err
}

// A multi is a commit in ZooKeeper's terms.
type multi struct {
	requests []any // go-zookeeper's type for them
	opOf     []int // the operation that each request serves
}

func (m *multi) add(index int, op backend.Op, znode string, acl []zk.ACL) error {
	push := func(request any) { m.requests, m.opOf = append(m.requests, request), append(m.opOf, index) }
	data := append([]byte{}, op.Data...) // an abandoned request outlives the call

	version := int32(anyVersion)
	if op.Conditional {
		if op.Version < 1 || op.Version > math.MaxUint32+1 {
			return backend.ErrConflict
		}
		version = int32(uint32(op.Version - 1))
	}
	if op.Conditional && version == anyVersion {
		if op.Kind == backend.OpCheck {
			return fmt.Errorf("%w: the node's version has wrapped to -1, which ZooKeeper cannot check; set it once", backend.ErrInvalid)
		}
		// The node was at -1 exactly if one more set takes it to 0.
		push(&zk.SetDataRequest{Path: znode, Data: data, Version: anyVersion})
		if version = 0; op.Kind == backend.OpSet {
			op.Kind = backend.OpCheck
		}
	}

	switch op.Kind {
	case backend.OpCreate:
		push(&zk.CreateRequest{Path: znode, Data: data, Acl: acl, Flags: createFlags(op.Mode)})
	case backend.OpSet:
		push(&zk.SetDataRequest{Path: znode, Data: data, Version: version})
	case backend.OpDelete:
		push(&zk.DeleteRequest{Path: znode, Version: version})
	case backend.OpCheck:
		push(&zk.CheckVersionRequest{Path: znode, Version: version})
	}
	return nil
}

func createFlags(mode backend.Mode) (flags int32) {
	if mode.IsEphemeral() {
		flags |= zk.FlagEphemeral
	}
	if mode.IsSequential() {
		flags |= zk.FlagSequence
	}
	return flags
}
