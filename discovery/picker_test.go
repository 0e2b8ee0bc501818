package discovery_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/conclave-go/conclave/discovery"
)

func fleet(weights ...int) (instances []discovery.Instance) {
	for i, weight := range weights {
		instances = append(instances, discovery.Instance{ID: fmt.Sprint("i", i), Weight: weight})
	}
	return instances
}

func TestShares(t *testing.T) {
	instances := fleet(0, 2, 7)
	for _, tc := range []struct {
		name   string
		picker discovery.Picker
		want   []int
		within float64
	}{
		{"round robin", discovery.RoundRobin(), []int{10, 10, 10}, 0},
		{"random", discovery.Random(), []int{10000, 10000, 10000}, 800},
		{"weighted, briefly", discovery.Weighted(), []int{10, 20, 70}, 3},
		{"weighted", discovery.Weighted(), []int{3000, 6000, 21000}, 15},
		{"consistent hash", discovery.ConsistentHash(), []int{3000, 6000, 21000}, 300},
		{"primary", discovery.Primary(), []int{30, 0, 0}, 0},
	} {
		got := map[string]int{}
		for key := range tc.want[0] + tc.want[1] + tc.want[2] {
			got[tc.picker.Pick(instances, fmt.Sprint(key)).ID]++
		}
		for i, want := range tc.want {
			if math.Abs(float64(got[instances[i].ID]-want)) > tc.within {
				t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
			}
		}
	}
}

func TestConsistentHashMovesOnlyWhatItMust(t *testing.T) {
	all, picker := fleet(1, 1, 3, 1, 2), discovery.ConsistentHash()
	without2 := []discovery.Instance{all[4], all[3], all[1], all[0]}
	for n := range 5000 {
		key := fmt.Sprint("customer-", n)
		if before, after := picker.Pick(all, key).ID, picker.Pick(without2, key).ID; before != "i2" && before != after {
			t.Fatalf("%s moved from %s to %s", key, before, after)
		}
	}
}

// Callers on different releases must agree, so the placement may never change.
func TestConsistentHashIsPinned(t *testing.T) {
	got := ""
	for key := range 16 {
		got += discovery.ConsistentHash().Pick(fleet(1, 1, 3, 1, 2), fmt.Sprint(key)).ID[1:]
	}
	if want := "4421321144224122"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}
