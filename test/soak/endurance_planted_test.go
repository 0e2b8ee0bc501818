package soak

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
)

func TestEnduranceCatchesLosses(t *testing.T) {
	if *enduranceFlag == 0 {
		return
	}
	e := startEndurance(t)
	e.plant = func() {
		ctx, busy := t.Context(), e.resources[e.steady]
		e.backUp()
		check.OK(t, e.operator.Delete(ctx, busy.log()+"/"+busy.written[0]))
		check.OK(t, e.operator.DeleteAll(ctx, doneDir))
		check.Must(e.operator.Put(ctx, settingsPath, []byte(`{"edits": 0}`)))(t)
		e.compareRestored(map[string][]string{busy.log(): {"never-saved"}})
	}
	e.stretch(func() {
		e.await("an item is done", func() bool { return len(check.Must(e.operator.Children(t.Context(), doneDir))(t)) > 0 })
	})
	for _, id := range []int64{7, 7} {
		e.idSets[0].seen[id] = struct{}{}
		e.shelve(e.idSets[0])
	}
	e.auditIDs()
	requireComplaints(t, e.ledger.violations, "write lost", "item lost", "edit lost", "the backup lacks", "the backup differs", "ID twice")
}

// Each stretch leaves clients open on the elder, nodes in the tree, and a buffer in this process.
func TestEnduranceCatchesLeaks(t *testing.T) {
	if *enduranceFlag == 0 {
		return
	}
	e := startEndurance(t)
	var buffers [][]byte
	e.plant = func() {
		buffers = append(buffers, make([]byte, 1<<20))
		for i := range 40 {
			c := e.operator
			if i%3 == 0 {
				c = e.connect("forgotten", []int{elder})
			}
			check.Must(c.Put(t.Context(), fmt.Sprint("/forgotten/", len(buffers), "-", i), make([]byte, 64<<10)))(t)
		}
	}
	e.phase("planted", 0, func() {})
	runtime.KeepAlive(buffers)
	member := fmt.Sprint("member ", elder)
	for _, g := range []gauge{memberHeap, goroutines, descriptors} {
		requireComplaints(t, e.ledger.violations, g.name+" of "+member, g.name+" of "+theClients)
	}
	requireComplaints(t, e.ledger.violations, "nodes of "+member, "sessions of "+member)
}

func TestOnlyLastingGrowthIsALeak(t *testing.T) {
	for name, c := range map[string]struct {
		goroutines []float64
		leaks      bool
	}{
		"steady growth":       {[]float64{50, 50, 56, 62, 68, 74, 80}, true},
		"a step that lasts":   {[]float64{50, 50, 50, 50, 90, 90, 90}, true},
		"a warm-up":           {[]float64{10, 50, 50, 50}, false},
		"a spike at the end":  {[]float64{50, 50, 50, 50, 50, 50, 500}, false},
		"a role that changes": {[]float64{50, 50, 90, 50, 50, 90, 90}, false},
	} {
		var readings []reading
		for _, value := range c.goroutines {
			readings = append(readings, reading{theClients: {goroutines: value}})
		}
		if leaks := findLeaks(readings); (len(leaks) > 0) != c.leaks {
			t.Errorf("%s: got the leaks %q", name, leaks)
		}
	}
}
