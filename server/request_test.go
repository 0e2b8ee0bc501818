package server_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/server"
	"github.com/conclave-go/conclave/server/internal/wire"
	. "github.com/conclave-go/conclave/server/internal/wiretest"
)

// Each read in a pipeline must see every earlier write of its session and no later one.
func checkSessionOrder(t *testing.T, c *Client, path string) {
	c.Do(Create(path, "0", 0))
	random := rand.New(rand.NewPCG(1, 1))
	var requests []wire.Request
	var want []string
	for value := 0; len(requests) < 3000; want = append(want, strconv.Itoa(value)) {
		switch n := random.IntN(20); {
		case n < 8:
			value++
			requests = append(requests, Set(path, strconv.Itoa(value)))
		case n == 8:
			requests = append(requests, Read(wire.OpSync, path))
		case n == 9:
			requests = append(requests, Read(wire.OpGetACL, path))
		default:
			requests = append(requests, get(path))
		}
	}
	sent := make(chan error, 1)
	go func() { sent <- c.Send(requests...) }()
	var xid int32
	var zxid int64
	for i, request := range requests {
		r, err := c.Receive()
		check.OK(t, err)
		if r.Code != wire.OK || i > 0 && r.Xid != xid+1 || r.Zxid < zxid {
			t.Fatalf("after xid %d at zxid %d came %+v", xid, zxid, r)
		}
		xid, zxid = r.Xid, r.Zxid
		switch request.Op {
		case wire.OpGetData:
			check.Equal(t, r.Text(), want[i])
		case wire.OpSync:
			check.Equal(t, r.Text(), path)
		}
	}
	check.OK(t, <-sent)
}

func TestPipelinedRequestsTakeEffectInOrder(t *testing.T) {
	for _, pending := range []int{1, 7, 0} {
		inBubble(t, server.Config{MaxPendingRequests: pending}, func(t *testing.T, h *host) { checkSessionOrder(t, h.connect(), "/a") })
	}
}

func TestReads(t *testing.T) {
	inBubble(t, server.Config{}, func(t *testing.T, h *host) {
		c := h.connect()
		null := Create("/a/null", "", wire.ModeEphemeral)
		null.Op, null.Data = wire.OpCreate2, nil
		created := c.Do(Create("/a", "", 0), Create("/a/b", "", 0), Create("/a/b/c", "", wire.ModeEphemeral), null)
		check.Equal(t, created.Text(), "/a/null")

		r := c.Do(get("/a/null"))
		check.Equal(t, r.Buffer() == nil, true)
		check.Equal(t, r.Stat(), created.Stat())
		check.Equal(t, c.Do(get("/a")).Buffer() == nil, false)
		r = c.Do(Read(wire.OpGetChildren2, "/a"))
		check.Equal(t, fmt.Sprint(r.Texts(), r.Stat().NumChildren), "[b null] 2")
		check.Equal(t, c.Do(Read(wire.OpGetAllChildrenNumber, "/a")).Int32(), 3)
		check.Equal(t, c.Do(Read(wire.OpGetAllChildrenNumber, "/")).Int32(), 7)
		check.Equal(t, fmt.Sprint(c.Do(Read(wire.OpGetEphemerals, "/a/n")).Texts()), "[/a/null]")
		check.Equal(t, len(h.connect().Do(Read(wire.OpGetEphemerals, "/")).Texts()), 0)
		for _, path := range []string{"a", "/a/", "//", "/a//b", "/a/\x00"} {
			c.Want(wire.NoNode, get(path))
		}
		c.Want(wire.BadArguments, Read(wire.OpExists, "/a/\x00"))
		c.Want(wire.Unimplemented, Check("/a", 0))
		c.Want(wire.Unimplemented, CreateTTL("/t", 1))
		c.Want(wire.ReconfigDisabled, wire.Request{Op: wire.OpReconfig, Reconfig: &wire.Reconfig{}})
	})
}

func multiRead(items ...wire.Request) wire.Request {
	return wire.Request{Op: wire.OpMultiRead, Items: wire.EncodeItems(items...)}
}

func TestMultiReadItemsFailSeparatelyAndSetNoWatch(t *testing.T) {
	inBubble(t, server.Config{}, func(t *testing.T, h *host) {
		c := h.connect()
		r := c.Do(multiRead(get("/missing"), Watch(wire.OpGetChildren, "/")))
		want := wire.AppendTexts(wire.AppendItem(wire.AppendFailedItem(nil, wire.NoNode), wire.OpGetChildren), []string{"zookeeper"})
		check.Equal(t, string(r.Rest()), string(wire.AppendItemsEnd(want)))
		check.Equal(t, h.Status().Watches, 0)
	})
}

func TestBadFrames(t *testing.T) {
	inBubble(t, server.Config{}, func(t *testing.T, h *host) {
		c := h.connect()
		// A body that is cut short is refused in its turn, and the connection stays.
		write := Create("/a", "", 0)
		cut := write.AppendFrame(nil, 2)[:20]
		wire.EndFrame(cut, 0)
		_, err := c.Write(append(write.AppendFrame(nil, 1), cut...))
		check.OK(t, err)
		for _, want := range []wire.Code{wire.OK, wire.MarshallingError} {
			r, err := c.Receive()
			check.OK(t, err)
			check.Equal(t, r.Code, want)
		}
		check.Equal(t, c.Do(ping).Xid, wire.XidPing)
		check.Equal(t, c.Want(wire.Unimplemented, wire.Request{Op: -10}).Zxid, -1)
		c.WantClosed()

		c = h.connectWith(c.Resume())
		const overhead = 22
		c.Do(Set("/a", strings.Repeat("x", 1<<20-1-overhead)))
		for _, frame := range [][]byte{wire.AppendInt32(nil, 1<<20), wire.AppendInt32(nil, -1), wire.AppendText(nil, "short")} {
			c = h.connectWith(c.Resume())
			_, err := c.Write(frame)
			check.OK(t, err)
			c.WantClosed()
		}
	})
}
