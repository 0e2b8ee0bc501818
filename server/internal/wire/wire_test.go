package wire_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/conclave-go/conclave/server/internal/wire"
	"github.com/conclave-go/conclave/server/internal/wiretest"
)

func everyRequest() []wire.Request {
	reads := wire.EncodeItems(wiretest.Read(wire.OpGetData, "/a"), wiretest.Read(wire.OpGetChildren, "/"))
	watches := wire.SetWatches{Zxid: 7, Data: []string{"/d"}, Exist: []string{}, Child: []string{"/c", "/e"}}
	watches2 := watches
	watches2.Persistent, watches2.Recursive = []string{"/p"}, []string{"/r"}
	return []wire.Request{
		wiretest.Create("/a", "data", wire.ModeEphemeralSequential),
		wiretest.Create("/a", "", wire.ModeContainer),
		wiretest.CreateTTL("/a", 500),
		wiretest.Set("/a", "x"),
		{Op: wire.OpSetData, Path: "/null", Version: 3},
		wiretest.SetACL("/a", wiretest.Grant(wire.PermRead, "ip", "::1"), wiretest.Grant(wire.PermAll, "auth", "")),
		wiretest.Delete("/a"),
		wiretest.Multi(wiretest.Check("/a", 1), wiretest.CreateTTL("/b", 1), wiretest.Set("/a", ""), wiretest.Delete("/a")),
		wiretest.Multi(),
		{Op: wire.OpMultiRead, Items: reads},
		wiretest.Watch(wire.OpExists, "/a"),
		wiretest.Read(wire.OpGetChildren2, "/a"),
		wiretest.Read(wire.OpSync, "/a"),
		wiretest.Auth("digest", "u:p"),
		{Op: wire.OpSASL, Data: []byte{}},
		{Op: wire.OpAddWatch, Path: "/a", Type: wire.AddRecursive},
		{Op: wire.OpSetWatches, SetWatches: &watches},
		{Op: wire.OpSetWatches2, SetWatches: &watches2},
		{Op: wire.OpReconfig, Reconfig: &wire.Reconfig{Leaving: "3", FromVersion: -1}},
		{Op: wire.OpPing},
	}
}

func TestRequestsSurviveEncodingAndEveryTruncationIsRefused(t *testing.T) {
	for _, want := range everyRequest() {
		body := want.AppendBody(nil)
		var got wire.Request
		if err := got.Decode(want.Op, body); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		for n := range len(body) {
			if err := got.Decode(want.Op, body[:n]); !errors.Is(err, wire.ErrMalformed) {
				t.Errorf("op %d cut to %d of %d bytes: got %v", want.Op, n, len(body), err)
			}
		}
	}
}

func TestFramesHaveZooKeepersLayout(t *testing.T) {
	create := wiretest.Create("/a", "x", wire.ModeEphemeral)
	response := wire.ConnectResponse{TimeoutMillis: 4000, Session: 1, HasReadOnly: true}
	for name, c := range map[string]struct {
		got  []byte
		want string
	}{
		"create": {create.AppendFrame(nil, 5),
			"00000032 00000005 00000001 00000002 2f61 00000001 78 00000001 0000001f 00000005 776f726c64 00000006 616e796f6e65 00000001"},
		"event": {wire.AppendEvent(nil, 9, wire.NodeDeleted, "/a"),
			"0000001e ffffffff 0000000000000009 00000000 00000002 00000003 00000002 2f61"},
		"a failure drops its body": {wire.EndReply(wire.AppendText(wire.BeginReply(nil, 1, 2), "body"), 0, wire.NoNode),
			"00000010 00000001 0000000000000002 ffffff9b"},
		"failed item": {wire.AppendItemsEnd(wire.AppendFailedItem(nil, wire.RuntimeInconsistency)),
			"ffffffff 00 fffffffe fffffffe ffffffff 01 ffffffff"},
		"handshake": {response.AppendFrame(nil),
			"00000025 00000000 00000fa0 0000000000000001 00000010 00000000000000000000000000000000 00"},
	} {
		if got := hex.EncodeToString(c.got); got != strings.ReplaceAll(c.want, " ", "") {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestMalformedRequests(t *testing.T) {
	for name, r := range map[string]wire.Request{
		"read in a multi":      wiretest.Multi(wiretest.Read(wire.OpGetData, "/")),
		"write in a multiRead": {Op: wire.OpMultiRead, Items: wire.EncodeItems(wiretest.Delete("/a"))},
		"nested multi":         wiretest.Multi(wiretest.Multi()),
		"huge list":            {Op: wire.OpSetACL, Path: "/", ACL: wire.AppendInt32(nil, 1<<31-1)},
		"negative list":        {Op: wire.OpSetACL, Path: "/", ACL: wire.AppendInt32(nil, -2)},
	} {
		if err := new(wire.Request).Decode(r.Op, r.AppendBody(nil)); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := new(wire.Request).Decode(-10, nil); !errors.Is(err, wire.ErrUnknownOp) {
		t.Errorf("an internal op: got %v", err)
	}
}

func FuzzRequest(f *testing.F) {
	for _, r := range everyRequest() {
		f.Add(int32(r.Op), r.AppendBody(nil))
	}
	f.Fuzz(func(t *testing.T, op int32, body []byte) {
		var first, second wire.Request
		if first.Decode(wire.Op(op), body) != nil {
			return
		}
		if err := second.Decode(first.Op, first.AppendBody(nil)); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func FuzzConnectRequest(f *testing.F) {
	seed := wire.ConnectRequest{TimeoutMillis: 4000, Password: make([]byte, 16), HasReadOnly: true}
	f.Add(seed.AppendFrame(nil)[4:])
	f.Fuzz(func(t *testing.T, payload []byte) {
		first, err := wire.DecodeConnectRequest(payload)
		if err != nil {
			return
		}
		frame := first.AppendFrame(nil)
		if second, err := wire.DecodeConnectRequest(frame[4:]); err != nil || !bytes.Equal(second.AppendFrame(nil), frame) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
