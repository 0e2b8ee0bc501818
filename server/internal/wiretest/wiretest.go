// Package wiretest builds requests and speaks the client protocol for tests,
// with none of a real client's retries, pings or checks.
package wiretest

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/conclave-go/conclave/server/internal/wire"
)

// Grant returns one entry of an access control list.
func Grant(perms wire.Perms, scheme, id string) wire.ACL {
	return wire.ACL{Perms: perms, Identity: wire.Identity{Scheme: scheme, ID: id}}
}

// EncodeACL encodes a list.
func EncodeACL(entries ...wire.ACL) []byte { return wire.AppendACLs(nil, entries) }

// Create makes a node. With no ACL it is open to all.
func Create(path, data string, mode wire.CreateMode, acl ...wire.ACL) wire.Request {
	if len(acl) == 0 {
		acl = []wire.ACL{Grant(wire.PermAll, "world", "anyone")}
	}
	op := wire.OpCreate
	if mode == wire.ModeContainer {
		op = wire.OpCreateContainer
	}
	return wire.Request{Op: op, Path: path, Data: []byte(data), ACL: EncodeACL(acl...), Mode: mode}
}

// CreateTTL makes an empty node with a time to live.
func CreateTTL(path string, millis int64) wire.Request {
	r := Create(path, "", wire.ModeTTL)
	r.Op, r.TTL = wire.OpCreateTTL, millis
	return r
}

// Set replaces a node's data, whatever its version.
func Set(path, data string) wire.Request {
	return wire.Request{Op: wire.OpSetData, Path: path, Data: []byte(data), Version: wire.AnyVersion}
}

// SetACL replaces a node's list, whatever its version.
func SetACL(path string, acl ...wire.ACL) wire.Request {
	return wire.Request{Op: wire.OpSetACL, Path: path, ACL: EncodeACL(acl...), Version: wire.AnyVersion}
}

// Delete removes a node, whatever its version.
func Delete(path string) wire.Request {
	return wire.Request{Op: wire.OpDelete, Path: path, Version: wire.AnyVersion}
}

// Check is the item of a multi that tests a version.
func Check(path string, version int32) wire.Request {
	return wire.Request{Op: wire.OpCheck, Path: path, Version: version}
}

// Multi commits items together.
func Multi(items ...wire.Request) wire.Request {
	return wire.Request{Op: wire.OpMulti, Items: wire.EncodeItems(items...)}
}

// Read is any request that takes only a path.
func Read(op wire.Op, path string) wire.Request { return wire.Request{Op: op, Path: path} }

// Watch is a read that leaves a one-shot watch.
func Watch(op wire.Op, path string) wire.Request {
	return wire.Request{Op: op, Path: path, Watch: true}
}

// Auth presents credentials.
func Auth(scheme, credentials string) wire.Request {
	return wire.Request{Op: wire.OpAuth, Scheme: scheme, Data: []byte(credentials)}
}

// A Reply is a frame from the server. Its Decoder reads the body.
type Reply struct {
	Xid  int32
	Zxid int64
	Code wire.Code
	wire.Decoder
}

// A Notice is the event of a watch that fired.
type Notice struct {
	Type wire.EventType
	Path string
}

// A Client is one connection. Methods that return no error fail the test instead.
type Client struct {
	net.Conn
	wire.ConnectResponse
	// LastZxid is the highest that any reply has carried.
	LastZxid int64

	t      testing.TB
	in     *bufio.Reader
	xid    int32
	events []Notice
}

// Handshake sends the first frame on conn, which is closed when the test ends.
// It returns an error if the server closes the connection without answering.
func Handshake(t testing.TB, conn net.Conn, request wire.ConnectRequest) (*Client, error) {
	t.Cleanup(func() { conn.Close() })
	c := &Client{Conn: conn, t: t, in: bufio.NewReader(conn)}
	if _, err := conn.Write(request.AppendFrame(nil)); err != nil {
		return nil, err
	}
	d, err := c.frame()
	if err != nil {
		return nil, err
	}
	d.Int32()
	c.TimeoutMillis, c.Session = d.Int32(), d.Int64()
	copy(c.Password[:], d.Buffer())
	if c.HasReadOnly = len(d.Rest()) > 0; c.HasReadOnly {
		c.ReadOnly = d.Bool()
	}
	return c, d.Err()
}

// Resume returns the handshake that takes up c's session on another connection.
func (c *Client) Resume() wire.ConnectRequest {
	return wire.ConnectRequest{LastZxid: c.LastZxid, TimeoutMillis: c.TimeoutMillis, Session: c.Session, Password: c.Password[:]}
}

func (c *Client) frame() (wire.Decoder, error) {
	var length [4]byte
	if _, err := io.ReadFull(c.in, length[:]); err != nil {
		return wire.Decoder{}, err
	}
	payload := make([]byte, binary.BigEndian.Uint32(length[:]))
	_, err := io.ReadFull(c.in, payload)
	return wire.NewDecoder(payload), err
}

// Send writes requests in one go, numbered from 1 on each connection.
func (c *Client) Send(requests ...wire.Request) error {
	var frames []byte
	for i := range requests {
		c.xid++
		frames = requests[i].AppendFrame(frames, c.xid)
	}
	_, err := c.Write(frames)
	return err
}

// Next returns the next frame, whether it is a reply or an event.
func (c *Client) Next() (*Reply, error) {
	d, err := c.frame()
	if err != nil {
		return nil, err
	}
	r := &Reply{Xid: d.Int32(), Zxid: d.Int64(), Code: wire.Code(d.Int32())}
	r.Decoder, c.LastZxid = d, max(c.LastZxid, r.Zxid)
	return r, d.Err()
}

// Receive returns the next reply, and keeps the events before it for Events.
func (c *Client) Receive() (*Reply, error) {
	for {
		r, err := c.Next()
		if err != nil || r.Xid != wire.XidEvent {
			return r, err
		}
		event := wire.EventType(r.Int32())
		r.Int32()
		c.events = append(c.events, Notice{event, r.Text()})
	}
}

// Try sends a request and waits for its reply.
func (c *Client) Try(request wire.Request) (*Reply, error) {
	if err := c.Send(request); err != nil {
		return nil, err
	}
	return c.Receive()
}

// Want sends a request and requires its outcome to be code.
func (c *Client) Want(code wire.Code, request wire.Request) *Reply {
	c.t.Helper()
	r, err := c.Try(request)
	if err != nil {
		c.t.Fatalf("op %d on %q: %v", request.Op, request.Path, err)
	}
	if r.Code != code {
		c.t.Fatalf("op %d on %q: got %v, want %v", request.Op, request.Path, r.Code, code)
	}
	return r
}

// Do sends requests one at a time, requires each to succeed, and returns the last reply.
func (c *Client) Do(requests ...wire.Request) (last *Reply) {
	c.t.Helper()
	for _, request := range requests {
		last = c.Want(wire.OK, request)
	}
	return last
}

// Events returns the events since the last call, up to the server's present state.
func (c *Client) Events() []Notice {
	c.t.Helper()
	c.Do(wire.Request{Op: wire.OpPing})
	events := c.events
	c.events = nil
	return events
}

// WantClosed requires the server to close the connection without another reply.
func (c *Client) WantClosed() {
	c.t.Helper()
	if r, err := c.Receive(); err == nil {
		c.t.Fatalf("got a reply to %d with %v, want the connection closed", r.Xid, r.Code)
	}
}
