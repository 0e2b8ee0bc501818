package zookeeper

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
)

// go-zookeeper would panic on the first and allocate 4 GiB for the second.
func TestImpossibleRepliesCostOnlyTheConnection(t *testing.T) {
	for _, length := range []uint32{4, 1<<32 - 1} {
		onOneServer(t, func(t *testing.T, r *rig) {
			c := r.open()
			c.do(backend.Create("/node", []byte("marked"), backend.Persistent))
			r.editReply.once("marked", func(frame []byte) []byte {
				binary.BigEndian.PutUint32(frame, length)
				return frame
			})
			check.Is(t, check.Err(c.Get(r.ctx, "/node", nil)), backend.ErrUnavailable)
			c.wantStates(backend.Suspended, backend.Connected)
			c.node("/node")
		})
	}
}

// Java's client drops the connection at 1 MiB, and does so again at each retry.
func TestLongListingArrivesOrIsRefusedWithoutADisconnection(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		const children = 2500
		c := r.open()
		var ops []backend.Op
		for i := range children {
			ops = append(ops, create(fmt.Sprintf("/dir/%01000dx", i)))
		}
		for chunk := range slices.Chunk(ops, backend.MaxCommitOps) {
			c.do(chunk...)
		}
		check.Equal(t, len(check.Must(c.List(r.ctx, "/dir", nil))(t)), children)

		frugal := check.Must(newService(r.ctx, r.cfg))(t).(*service)
		frugal.maxReply = 1 << 20
		limited := check.Must(frugal.Open(r.ctx, func(state backend.State) { c.states <- state }))(t)
		defer limited.Close()
		check.Is(t, check.Err(limited.List(r.ctx, "/dir", nil)), backend.ErrTooLarge)
		check.Must(limited.Get(r.ctx, ops[0].Path, nil))(t)
		c.wantUndisturbed()
	})
}

func TestLinkKeepsTheZxidThatGoZooKeeperWouldRaceOn(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.do(create("/node"))
		since := make(chan int64, 1)
		r.editRequest.set(func(frame []byte) []byte {
			if binary.BigEndian.Uint32(frame[opOffset:]) == opSetWatches {
				since <- int64(binary.BigEndian.Uint64(frame[bodyOffset:]))
			}
			return frame
		})
		seen := c.node("/node").Created
		r.network.Disconnect()
		check.Equal(t, check.Receive(t, since), seen)
		check.Equal(t, reflect.ValueOf(c.conn).Elem().FieldByName("lastZxid").Int(), 0)
	})
}

// go-zookeeper's look for watches to restore can come after the first is set.
func TestFirstLinkRestoresNoWatches(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.open()
		c.do(create("/node"))
		fired := c.watch("/node")
		late := binary.BigEndian.AppendUint32(nil, noWatchesSize+uint32(len("/app/node")))
		for _, word := range []uint32{1 << 20, opSetWatches, 0, 0, 1, uint32(len("/app/node"))} {
			late = binary.BigEndian.AppendUint32(late, word)
		}
		check.Must(c.currentLink().Write(append(late, "/app/node\x00\x00\x00\x00\x00\x00\x00\x00"...)))(t)
		c.wantUndisturbed()
		check.Equal(t, len(fired), 0)
	})
}

func TestEntryOfALineComesWithItsCreation(t *testing.T) {
	onOneServer(t, func(t *testing.T, r *rig) {
		c := r.open()
		result := c.do(backend.Create("/line/entry-", nil, backend.EphemeralSequential))[0]
		check.Equal(t, result.Created, c.node(result.Path).Created)
		noted := &c.currentLink().creations
		check.Equal(t, len(noted.asked)+len(noted.czxid), 0)
	})
}
