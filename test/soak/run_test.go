package soak

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/faultnet"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// clock is how times are shown.
const clock = "15:04:05.000"

// A plan is the size of a run.
type plan struct {
	timeout time.Duration
	// Half of the clients keep to one member each, so that some stay with a
	// member that is cut off, and half may use any. Each member gets at least two.
	clients int
	// steady resources are held from one round to the next. Busy ones change
	// hands all the time.
	steady, busy int
	rounds       []round
	// timeouts is how many holds must time out. The long rounds repeat until they have.
	timeouts int
	// scheme replaces the cluster's in the clients' URLs.
	scheme string
	// fleet adds the recipes for a fleet to the workload.
	fleet bool
	// basic leaves out the queue's groups and keys.
	basic bool
	// sought is text of the violation that ends the run early. If it is empty, any does.
	sought string
}

// A run is one workload on one cluster.
type run struct {
	plan
	t       *testing.T
	cluster *cluster
	random  *rand.Rand // for the goroutine that plays the rounds
	clients []*client
	ledger  ledger
	serving []timeline // by member
	storms  timeline
	report  report

	// These belong to the goroutine that plays the rounds. The leader is the one
	// when the round began, and fault ends with the round's fault.
	leader   int
	fault    context.Context
	sleepers []*sleeper

	resources, steadyResources []*resource
	shards                     []*resource
	tallies                    []fleetTally
	working                    context.Context
	workers                    sync.WaitGroup

	// A run that stops for its audits and then goes on needs the workers' steps,
	// and the records that it must clear.
	steps  []func()
	items  *items
	idSets []*idSet

	mu        sync.Mutex
	roundOver chan struct{}
	playing   bool
}

type client struct {
	*recipes.Client
	name    string
	members []int
	network *faultnet.Network
	cutOff  timeline
}

func newRun(t *testing.T, c *cluster, p plan) *run {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-soak.seed=%d", seed)
	r := &run{plan: p, t: t, cluster: c, random: rand.New(rand.NewPCG(seed, 0)), roundOver: make(chan struct{})}
	r.report.shortestOutage = p.timeout
	return r
}

// execute plays the plan, and returns what it found wrong.
func execute(t *testing.T, c *cluster, p plan) (violations []string, _ *report) {
	r := newRun(t, c, p)
	r.serving = make([]timeline, len(c.members))
	for i := range c.members {
		defer r.background(func(ctx context.Context) { r.witness(ctx, i) })()
	}
	r.connectClients()

	var stop context.CancelFunc
	r.working, stop = context.WithCancel(t.Context())
	defer stop()
	audits := []func(){r.startLocks(), r.startQueue(), r.startIDs()}
	if !p.basic {
		audits = append(audits, r.startGroups())
	}
	if p.fleet {
		audits = append(audits, r.startFleet()...)
	}
	r.playRounds()
	stop()
	r.workers.Wait()
	for _, audit := range audits {
		audit()
	}
	r.readDigests()
	r.summarise()
	return r.blameService(r.ledger.violations), &r.report
}

// background runs a task until the function that it returns is called.
func (r *run) background(task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func (r *run) connectClients() {
	for i := range max(r.plan.clients, 2*len(r.cluster.members)) {
		members := r.cluster.everyMember()
		if i%2 == 0 {
			members = []int{i / 2 % len(r.cluster.members)}
		}
		r.clients = append(r.clients, r.connect(fmt.Sprint("client ", i), members))
	}
}

func (r *run) connect(name string, members []int) *client {
	c := &client{name: name, members: members, network: faultnet.New(r.cluster.dial)}
	r.t.Cleanup(c.network.Close)
	if len(members) == 1 {
		c.name += fmt.Sprintf(" (only on member %d)", members[0])
	}
	options := []recipes.Option{recipes.WithDialer(c.network.Dial), recipes.WithConnectTimeout(starvedPatience)}
	if *debugFlag {
		log := slog.New(slog.NewTextHandler(r.t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug}))
		options = append(options, recipes.WithLogger(log.With("client", name)))
	}
	c.Client = check.Must(recipes.Connect(r.t.Context(), r.cluster.url(cmp.Or(r.scheme, r.cluster.scheme), r.timeout, c.members...), options...))(r.t)
	r.t.Cleanup(func() {
		check.OK(r.t, c.Close())
		r.workers.Wait() // in case the test has failed halfway
	})
	return c
}

// work calls step until the run ends.
func (r *run) work(step func()) {
	r.steps = append(r.steps, step)
	r.repeat(step)
}

func (r *run) repeat(step func()) {
	r.workers.Go(func() {
		for r.working.Err() == nil {
			step()
		}
	})
}

// failed reports whether err is not nil. The recipes outlast any outage, so
// until the run ends that is a violation.
func (r *run) failed(c *client, err error) bool {
	if err != nil && r.working.Err() == nil {
		r.ledger.violate("error: %s: %v", c.name, err)
		wakeup.Sleep(r.working, r.timeout)
	}
	return err != nil
}

func (r *run) playRounds() {
	for played := 0; r.awaitHolders(); played++ {
		timeouts := r.ledger.timedOut()
		if r.ledger.complains(r.sought) || played >= len(r.rounds) && timeouts >= r.timeouts {
			return
		}
		if played == maxRepeats*len(r.rounds) {
			r.ledger.violate("only %d holds timed out in %d passes", timeouts, maxRepeats)
			return
		}
		if next := r.rounds[played%len(r.rounds)]; next.long || played < len(r.rounds) {
			r.play(next)
		}
	}
}

const maxRepeats = 20

func (r *run) play(this round) {
	ctx := r.t.Context()
	r.readDigests()
	r.leader = r.findLeader()
	sleepers := r.muster(r.cluster.everyMember())
	wakeup.Sleep(ctx, r.upTo(r.timeout/4)) // so that faults meet every phase of the proofs
	held, began := r.steadyHolds(), time.Now()
	before := r.ledger.timedOut()
	r.t.Logf("%s %v; member %d leads", began.Format(clock), this, r.leader)

	var faultOver context.CancelFunc
	r.fault, faultOver = context.WithCancel(ctx)
	length := r.lengthOf(this)
	r.setPlaying(true)
	r.wake(sleepers, r.upTo(length*2/3), nil)
	end := this.start(r, this.long)
	wakeup.Sleep(ctx, length)
	end()
	faultOver()
	r.awaitMembers()
	// What was proved before the fault must run out, or a hold would be kept
	// for no merit of the reconnection.
	wakeup.Sleep(ctx, time.Until(began.Add(r.timeout)))

	after := r.ledger.timedOut()
	r.tally(this, held, began, after-before)
	r.setPlaying(false)
	wakeup.Sleep(ctx, r.timeout/20)
	r.checkLosses()
}

func (r *run) lengthOf(this round) time.Duration {
	if this.long {
		return r.timeout * 3 / 2
	}
	return r.timeout/5 + r.upTo(r.timeout/10)
}

// awaitMembers waits until all serve, since each has a client that keeps to it.
func (r *run) awaitMembers() {
	for _, c := range r.clients {
		bounded, cancel := r.recovery()
		r.failed(c, c.Sync(bounded))
		cancel()
	}
}

func (r *run) findLeader() int {
	ctx, cancel := r.recovery()
	defer cancel()
	return check.Must(r.cluster.leader(ctx))(r.t)
}

func (r *run) upTo(limit time.Duration) time.Duration {
	return time.Duration(r.random.Int64N(int64(limit)))
}

// currentRound returns what is closed at the end of this round, or of the next.
func (r *run) currentRound() (over <-chan struct{}, playing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.roundOver, r.playing
}

func (r *run) setPlaying(playing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.playing = playing
	if !playing {
		close(r.roundOver)
		r.roundOver = make(chan struct{})
	}
}

func (r *run) await(what string, condition func() bool) bool {
	ctx, cancel := r.recovery()
	defer cancel()
	for began := time.Now(); !condition(); {
		if !wakeup.Sleep(ctx, r.timeout/100) {
			r.ledger.violate("no progress: waited %v until %s", time.Since(began).Round(time.Second), what)
			return false
		}
	}
	return true
}

// awaitHolders requires that no line is stuck.
func (r *run) awaitHolders() bool {
	for _, res := range r.steadyResources {
		if !r.await(res.name+" is held", func() bool { return len(r.ledger.holding(res)) >= res.permits }) {
			ctx, cancel := context.WithTimeout(r.t.Context(), r.timeout)
			line, err := r.clients[1].Children(ctx, res.name)
			cancel()
			r.t.Logf("in line for %s: %q (%v)", res.name, line, err)
			return false
		}
	}
	return r.awaitFleet()
}

func (r *run) steadyHolds() (held []*grant) {
	for _, res := range r.steadyResources {
		held = append(held, r.ledger.holding(res)...)
	}
	return held
}
