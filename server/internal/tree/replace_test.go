package tree

import (
	"testing"

	"github.com/conclave-go/conclave/server/internal/wire"
	. "github.com/conclave-go/conclave/server/internal/wiretest"
)

func TestReplacingTheTreeDuringASweep(t *testing.T) {
	r := newRig(t)
	r.do(Create("/a", "", wire.ModeContainer), Create("/b", "", wire.ModeContainer))
	r.do(Create("/piece", string(encodeSnapshot(t, New().Snapshot())), wire.ModeEphemeral))
	r.Skip(2 * restoreEpochGap << 32)
	for path := range r.Mortals(r.now) {
		if !r.exists(path) {
			t.Fatalf("%s went with the old tree", path)
		}
		r.do(wire.Request{Op: wire.OpRestore, Path: "/piece", Type: wire.RestoreOverData})
	}
}
