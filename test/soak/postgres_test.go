package soak

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/conclave-go/conclave/backend/postgres"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/test/testrig"
)

// onPostgres is a primary with a synchronous standby. Only the primary serves, so every
// client is given both.
func onPostgres(t *testing.T) *cluster {
	rig := testrig.Start(t, testrig.Postgres, testrig.Options{Members: 2, Stallable: true, SettableClock: true})
	c := newCluster(testrig.Postgres.Scheme, rig.Members, rig.Leader)
	c.postgres = rig
	return c
}

func (r *run) primary() *testrig.Member { return r.cluster.postgres.Members[r.leader] }
func (r *run) standby() *testrig.Member { return r.cluster.postgres.Members[1-r.leader] }

var (
	promotion    = fault{"standby promoted, the old primary still answering", promoteStandby}
	steppedClock = fault{"the primary's clock stepped", stepClock}
	frozenInTx   = fault{"a client frozen in a guarded transaction", freezeInTransaction}
)

func postgresRounds() []round {
	rounds := []round{{promotion, true}, {steppedClock, true}, {frozenInTx, true}}
	for _, f := range []fault{
		blackHole, slowThenHole, brokenSockets, requestsHeld, storm, killLeader, pauseLeader, deposeLeader,
		{"replies held back", holdReplies},
		{"standby paused", func(r *run, _ bool) func() { return r.pause(1 - r.leader)() }},
		{"standby deaf, then mute", swinging(atOnce, func(r *run) swing {
			return swing{r.cluster.deafen(1 - r.leader), r.cluster.mute(1 - r.leader), []int{r.leader}}
		})},
		{"the primary's replies held back, then its requests", swinging(atOnce, func(r *run) swing {
			return swing{r.primary().StallToClients, r.primary().StallFromClients, []int{r.leader}}
		})},
	} {
		rounds = append(rounds, round{f, false}, round{f, true})
	}
	return rounds
}

// promoteStandby lets the new primary commit alone, as Patroni's does until it has a
// standby. The old one runs on beside it until the round ends.
func promoteStandby(r *run, _ bool) func() {
	ctx, old, promoted := r.t.Context(), r.primary(), r.standby()
	setStandbys := func(names string) {
		conn := check.Must(pgx.Connect(ctx, testrig.Postgres.URL(promoted.ServerAddr())))(r.t)
		defer conn.Close(ctx)
		check.Must(conn.Exec(ctx, "ALTER SYSTEM SET synchronous_standby_names = '"+names+"'"))(r.t)
		check.Must(conn.Exec(ctx, "SELECT pg_reload_conf()"))(r.t)
	}
	check.OK(r.t, promoted.Promote(ctx))
	setStandbys("")
	return func() {
		wakeup.Sleep(ctx, r.timeout) // so that holds are granted there meanwhile
		setStandbys("*")
		check.OK(r.t, old.Follow(ctx, promoted))
		check.OK(r.t, old.WaitReady(ctx))
	}
}

// stepClock is no outage, so every hold must survive it.
func stepClock(r *run, _ bool) func() {
	check.OK(r.t, r.primary().SetClock(r.t.Context(), time.Hour))
	return func() {
		check.OK(r.t, r.primary().SetClock(r.t.Context(), -time.Hour))
		wakeup.Sleep(r.t.Context(), r.timeout/2)
		check.OK(r.t, r.primary().SetClock(r.t.Context(), 0))
	}
}

// freezeInTransaction must cost the others nothing, and the lock must pass on.
func freezeInTransaction(r *run, _ bool) func() {
	frozen, path := r.connect("frozen", r.cluster.everyMember()), fmt.Sprint("/frozen/", r.random.Int())
	tx := r.beginGuarded(frozen, path)
	frozen.network.Partition()
	return func() {
		ctx, cancel := r.recovery()
		defer cancel()
		defer tx.Conn().Close(ctx)
		next := check.Must(lock.NewMutex(r.clients[0].Client, path).Lock(ctx))(r.t)
		if tx.Commit(ctx) == nil {
			r.ledger.violate("a guarded transaction committed after %s had passed on", path)
		}
		frozen.network.Heal()
		if err := next.Unlock(ctx); !errors.Is(err, recipes.ErrHoldLost) {
			check.OK(r.t, err)
		}
		check.OK(r.t, frozen.Close())
	}
}

// beginGuarded takes the lock at path, and returns a transaction that depends on the hold.
// It starts again if the hold ends first, as it may on a starved machine.
func (r *run) beginGuarded(c *client, path string) pgx.Tx {
	ctx, cancel := r.recovery()
	defer cancel()
	conn := check.Must(pgx.Connect(ctx, testrig.Postgres.URL(r.primary().Addr())))(r.t)
	for {
		hold := check.Must(lock.NewMutex(c.Client, path).Lock(ctx))(r.t)
		tx := check.Must(conn.Begin(ctx))(r.t)
		if err := c.GuardTx(ctx, postgres.Pgx(tx), hold.Guard()); !errors.Is(err, recipes.ErrHoldLost) {
			check.OK(r.t, err)
			return tx
		}
		check.OK(r.t, tx.Rollback(ctx))
		_ = hold.Unlock(ctx) // It can only repeat that the hold is lost.
	}
}
