package soak

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/internal/zkdriver"
	"github.com/conclave-go/conclave/test/helpers/admintest"
	"github.com/conclave-go/conclave/test/testrig"
)

var enduranceFlag = flag.Duration("soak.endurance", 0, "run the bundled server through load, faults, restarts and backups for this long")

const (
	// stretches is how many a run has, unless it is too short for that.
	stretches = 30
	// fewestStretches in a phase give a warm-up, and a trend after it.
	fewestStretches = 4
)

// An endurance is a long run on three processes, in stretches. After each the
// workers rest, their work is audited and its records are cleared, so that every
// reading of memory is taken in the same state, however busy the machine is. The
// clients, and the recipes that they have opened, last throughout.
type endurance struct {
	*run
	ensemble *testrig.Ensemble
	// spare is where backups are restored.
	spare *testrig.Process
	// operator is a client that the faults leave alone.
	operator *client
	audits   []func()
	rest     context.CancelFunc
	// idDir has a file of the IDs that each generator gave in earlier stretches.
	idDir string
	// agenda has the rounds that are yet to be played in this pass.
	agenda []round
	counts struct{ faults, underElder, restarts, backups int }
	// plant, if set, does harm before each audit.
	plant func()
}

func TestEndurance(t *testing.T) {
	if *enduranceFlag == 0 {
		return // There is only a long run.
	}
	e := startEndurance(t)
	length := *enduranceFlag / stretches
	// A fault ends connections, sessions and terms, and so frees whatever they have
	// leaked. The calm phase is where that shows.
	e.phase("calm", *enduranceFlag/3, func() { e.stayCalm(length) })
	e.phase("faults", *enduranceFlag*2/3, func() { e.playFaults(length) })
	e.stretch(e.restartAll)
	e.auditIDs()

	t.Logf("%d faults, %d of them while the member that is never restarted led; %d restarts in a roll; %d backups restored",
		e.counts.faults, e.counts.underElder, e.counts.restarts, e.counts.backups)
	t.Logf("%d holds, %d lost; %d guarded writes, %d items, %d IDs", e.ledger.grants, e.report.losses, e.report.writes, e.report.items, e.report.ids)
	reportViolations(t, e.ledger.violations)
}

func startEndurance(t *testing.T) *endurance {
	testrig.Binary(t) // before the compiler can inherit GOGC
	// The live heap is known only after a collection. This brings the members' sooner.
	t.Setenv("GOGC", "20")
	// A session would take hours to fill its caches of paths, and grow until then.
	usual := zkdriver.MaxRemembered
	zkdriver.MaxRemembered = 32
	t.Cleanup(func() { zkdriver.MaxRemembered = usual })
	superUser := "DigestAuthenticationProvider.superDigest=" + admintest.SuperDigest
	e := &endurance{idDir: t.TempDir()}
	e.ensemble = testrig.StartEnsemble(t, testrig.Options{Members: voters, Monitored: true, Settings: []string{superUser, "snapSizeLimitInKb=8192"}})
	e.spare = testrig.StartEnsemble(t, testrig.Options{Settings: []string{superUser}}).Members[0]
	e.run = newRun(t, newCluster("zk", e.ensemble.Members, e.ensemble.Leader), plan{timeout: longTimeout, steady: 4, busy: 4})
	e.connectClients()
	e.operator = e.connect("operator", e.cluster.everyMember())

	e.working, e.rest = context.WithCancel(t.Context())
	e.startNewNames()
	e.audits = []func(){e.startLocks(), e.startQueue(), e.startDiscovery(), e.startConfig()}
	e.startIDs() // Their audit comes at the end, and covers all stretches.
	e.stopWork()
	return e
}

// phase repeats a stretch, and requires that nothing has grown.
func (e *endurance) phase(name string, length time.Duration, events func()) {
	var readings []reading
	for began := time.Now(); len(readings) < fewestStretches || time.Since(began) < length; {
		if e.ledger.complains("") {
			return
		}
		e.stretch(events)
		readings = append(readings, e.read())
		e.t.Logf("%s %s, stretch %d:\n%v", time.Now().Format(clock), name, len(readings), readings[len(readings)-1])
	}
	for _, leak := range findLeaks(readings) {
		e.ledger.violate("leak in the phase %q: %s", name, leak)
	}
}

// stretch has the workers work while the events last, and then audits them.
func (e *endurance) stretch(events func()) {
	e.working, e.rest = context.WithCancel(e.t.Context())
	for _, step := range e.steps {
		e.repeat(step)
	}
	e.awaitProgress()
	events()
	e.awaitProgress()
	e.stopWork()

	if e.plant != nil {
		e.plant()
	}
	for _, audit := range e.audits {
		audit()
	}
	if digests := check.Must(e.ensemble.Digests(e.t.Context()))(e.t); len(digests) > 1 {
		e.ledger.violate("the members have diverged: their digests are %q", digests)
	}
	e.clearRecords()
}

func (e *endurance) stopWork() {
	e.rest()
	e.workers.Wait()
}

// awaitProgress requires that no line is stuck, and that guarded writes go on.
func (e *endurance) awaitProgress() {
	busy := e.resources[e.steady]
	before := len(e.ledger.written(busy))
	e.await(busy.name+" takes a write", func() bool { return len(e.ledger.written(busy)) > before })
	e.awaitHolders()
}

func (e *endurance) stayCalm(length time.Duration) {
	wakeup.Sleep(e.t.Context(), length)
	e.backUp()
}

// clearRecords removes what has been audited, from the tree and from memory.
// What the recipes themselves leave in the tree stays, so that it shows as a leak.
func (e *endurance) clearRecords() {
	for _, dir := range e.logs() {
		check.OK(e.t, e.operator.DeleteAll(e.t.Context(), dir))
	}
	e.items.put, e.items.claims = nil, make(map[string]*resource)
	for _, set := range e.idSets {
		e.shelve(set)
	}
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	for _, res := range e.resources {
		res.written = nil
	}
	e.report.losses += len(e.ledger.losses)
	e.ledger.losses, e.ledger.timeouts, e.ledger.leads = nil, nil, nil
}

// logs are the directories to which the workers only append.
func (e *endurance) logs() []string {
	dirs := []string{doneDir}
	for _, res := range e.resources {
		dirs = append(dirs, res.log())
	}
	return dirs
}

func (e *endurance) idFile(set *idSet) string { return filepath.Join(e.idDir, path.Base(set.path)) }

// shelve moves a generator's IDs from memory to its file.
func (e *endurance) shelve(set *idSet) {
	file := check.Must(os.OpenFile(e.idFile(set), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))(e.t)
	err := binary.Write(file, binary.NativeEndian, slices.Collect(maps.Keys(set.seen)))
	check.OK(e.t, errors.Join(err, file.Close()))
	set.seen = make(map[int64]struct{})
}

// auditIDs looks for an ID that was given in two stretches.
func (e *endurance) auditIDs() {
	for _, set := range e.idSets {
		shelved := check.Must(os.ReadFile(e.idFile(set)))(e.t)
		ids := make([]int64, len(shelved)/binary.Size(int64(0)))
		check.Must(binary.Decode(shelved, binary.NativeEndian, ids))(e.t)
		slices.Sort(ids)
		if repeated := len(ids) - len(slices.Compact(ids)); repeated > 0 {
			e.ledger.violate("ID twice: %d of those from %s", repeated, set.path)
		}
		e.report.ids += len(ids)
	}
}
