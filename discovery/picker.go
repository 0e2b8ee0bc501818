package discovery

import (
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// A Picker chooses the instance for a call. It is safe for concurrent use. Give
// each service its own, since a picker may count turns.
type Picker interface {
	// Pick is given at least one instance, oldest first, and must not modify
	// or reorder them.
	Pick(instances []Instance, key string) Instance
}

// PickerFunc makes a [Picker] of a function.
type PickerFunc func(instances []Instance, key string) Instance

// Pick calls f.
func (f PickerFunc) Pick(instances []Instance, key string) Instance { return f(instances, key) }

// newTurns starts anywhere, so that short-lived callers do not all begin with
// the same instance.
func newTurns() *atomic.Uint64 {
	turns := new(atomic.Uint64)
	turns.Store(uint64(rand.Uint32()))
	return turns
}

// RoundRobin takes the instances in turn.
func RoundRobin() Picker {
	turns := newTurns()
	return PickerFunc(func(instances []Instance, _ string) Instance {
		return instances[turns.Add(1)%uint64(len(instances))]
	})
}

// Random takes any instance, each as likely as another.
func Random() Picker {
	return PickerFunc(func(instances []Instance, _ string) Instance { return instances[rand.IntN(len(instances))] })
}

// Weighted gives each instance a share of the calls in proportion to its
// weight, spread evenly over time.
func Weighted() Picker {
	// Multiples of the golden ratio cover a range evenly at every length of run.
	const goldenRatio = 0x9e3779b97f4a7c15
	turns := newTurns()
	return PickerFunc(func(instances []Instance, _ string) Instance {
		var total uint64
		for i := range instances {
			total += weightOf(&instances[i])
		}
		point, _ := bits.Mul64(turns.Add(1)*goldenRatio, total)
		i := 0
		for ; point >= weightOf(&instances[i]); i++ {
			point -= weightOf(&instances[i])
		}
		return instances[i]
	})
}

func weightOf(i *Instance) uint64 { return uint64(max(i.Weight, 1)) }

// ConsistentHash sends a key to the same instance from every caller. When an
// instance comes or goes, only the keys that it gains or loses move. Shares
// follow the weights. Keys follow IDs, so an instance that is to get its keys
// back after a restart must keep its ID.
func ConsistentHash() Picker {
	// Rendezvous hashing: each instance draws a time for the key, exponentially
	// distributed at the rate of its weight, and the earliest wins.
	return PickerFunc(func(instances []Instance, key string) Instance {
		var pair [16]byte
		binary.BigEndian.PutUint64(pair[:8], xxhash.Sum64String(key))
		best, earliest := 0, math.Inf(1)
		for i := range instances {
			binary.BigEndian.PutUint64(pair[8:], xxhash.Sum64String(instances[i].ID))
			uniform := float64(xxhash.Sum64(pair[:])>>11+1) / (1 << 53)
			if draw := -math.Log(uniform) / float64(weightOf(&instances[i])); draw < earliest {
				best, earliest = i, draw
			}
		}
		return instances[best]
	})
}

// Primary takes the oldest instance, so that a standby takes over when that one
// dies or drains. One that comes back, even from an expired session, is the
// youngest.
func Primary() Picker {
	return PickerFunc(func(instances []Instance, _ string) Instance { return instances[0] })
}
