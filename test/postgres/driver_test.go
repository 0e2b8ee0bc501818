package postgres_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/faultnet"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
)

func TestGoroutinesShareConnectionsAndCommits(t *testing.T) {
	ctx, b := shared(t)
	const goroutines = 200
	name, pool := uniqueName(), poolOn(t, b.Addr)
	s := open(t, b.URL("application_name="+name, "session=1m"))
	var all sync.WaitGroup
	for i := range goroutines {
		all.Go(func() {
			w, _ := watch(ctx)
			_, err := s.Commit(ctx, create(fmt.Sprint("/n/", i)))
			if err == nil {
				_, err = s.Get(ctx, fmt.Sprint("/n/", i), w)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	connections := ask[int](t, pool, "SELECT count(*) FROM pg_stat_activity WHERE application_name = $1", name)
	transactions := ask[int](t, pool, "SELECT count(DISTINCT xmin::text) FROM conclave.nodes WHERE starts_with(path, $1)", b.Namespace)
	if connections > 4 || transactions > goroutines/2 {
		t.Errorf("%d goroutines used %d connections and %d transactions", goroutines, connections, transactions)
	}
}

// With numbers drawn outside a lock, a later listing would show an entry ahead of one seen before.
func TestNoEntryArrivesAheadOfAnother(t *testing.T) {
	ctx, b := shared(t)
	const writers, each = 4, 50
	reader := open(t, b.URL("session=1m"))
	var all sync.WaitGroup
	defer all.Wait()
	for range writers {
		s := open(t, b.URL("session=1m"))
		all.Go(func() {
			for range each {
				ops := slices.Repeat([]backend.Op{backend.Create("/line/e", nil, backend.PersistentSequential)}, 3)
				if _, err := s.Commit(ctx, ops); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for seen := []backend.Entry(nil); len(seen) < 3*writers*each && !t.Failed(); {
		now := check.Must(reader.List(ctx, "/line", nil))(t)
		check.Equal(t, slices.Equal(now[:len(seen)], seen), true)
		seen = now
	}
}

func TestAHoldOutlivesItsConnections(t *testing.T) {
	ctx, b := shared(t)
	name, pool := uniqueName(), poolOn(t, b.Addr)
	holder := connect(t, b.URL("application_name="+name, "session=1m"))
	hold := check.Must(lock.NewMutex(holder, "/lock").Lock(ctx))(t)
	exec(t, pool, "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = $1", name)
	check.Is(t, check.Err(lock.NewMutex(b.Connect(t).Client, "/lock").TryLock(ctx)), lock.ErrLocked)
	check.OK(t, holder.Sync(ctx))
	check.OK(t, hold.Context().Err())
}

// When a fleet reconnects at once, every answer is slow. Clients that gave up halfway and
// began again would keep the server too busy for any of them to get in.
func TestASessionOpensOnAServerThatIsSlowAtEveryStep(t *testing.T) {
	ctx, b := shared(t)
	network := faultnet.New(nil)
	defer network.Close()
	network.Delay(2500 * time.Millisecond)
	client := check.Must(recipes.Connect(ctx, b.URL("session=1m"), recipes.WithDialer(network.Dial), recipes.WithConnectTimeout(time.Minute)))(t)
	network.Delay(0)
	check.OK(t, client.Close())
}

func TestAWatchFiresWithoutItsNotification(t *testing.T) {
	ctx, b := shared(t)
	pool, reader := poolOn(t, b.Addr), open(t, b.URL("session=4s"))
	w, fired := watch(ctx)
	check.Must(reader.List(ctx, "/dir", w))(t)
	exec(t, pool, "UPDATE conclave.watches SET notified = false WHERE session = $1", reader.ID())
	check.Must(open(t, b.URL()).Commit(ctx, create("/dir/node")))(t)
	await(ctx, t, "the watch", fired)
}

// The session is so long that no audit at intervals can be what finds the change.
func TestAWatchFiresThoughItsListenerWasAway(t *testing.T) {
	ctx, b := shared(t)
	name, pool := uniqueName(), poolOn(t, b.Addr)
	reader, writer := open(t, b.URL("application_name="+name, "session=1h")), open(t, b.URL("session=1m"))
	w, fired := watch(ctx)
	check.Must(reader.List(ctx, "/dir", w))(t)
	check.Eventually(t, "the listener is disconnected", func() bool {
		return ask[bool](t, pool, `SELECT count(pg_terminate_backend(pid, 10000)) > 0 FROM pg_stat_activity
			WHERE application_name = $1 AND query LIKE 'LISTEN%'`, name)
	})
	check.Must(writer.Commit(ctx, create("/dir/node")))(t)
	await(ctx, t, "the watch", fired)
}

func TestAHeartbeatAndAReaperCannotBothWin(t *testing.T) {
	ctx, b := shared(t)
	pool, s := poolOn(t, b.Addr), open(t, b.URL("session=1h"))
	beat := func() int64 { return ask[int64](t, pool, "SELECT beat FROM conclave.sessions WHERE id = $1", s.ID()) }
	reapAt := func(beat int64) { exec(t, pool, "CALL conclave.end_session($1, $2, false, NULL)", s.ID(), beat) }
	seen := beat()
	check.Must(s.Prove(ctx))(t)
	reapAt(seen)
	check.Must(s.Commit(ctx, create("/alive")))(t)
	reapAt(beat())
	check.Equal(t, check.Err(s.Prove(ctx)) != nil, true)
	check.Is(t, check.Err(s.Commit(ctx, create("/dead"))), backend.ErrSessionExpired)
}

func TestAListingDoesNotReadWhatIsFurtherDown(t *testing.T) {
	ctx, b := shared(t)
	pool, name := poolOn(t, b.Addr), uniqueName()
	s := open(t, b.URL("schema="+name, "session=1m"))
	exec(t, pool, "INSERT INTO "+name+".nodes SELECT $1 || n % 2 || '/' || n, 1, 1, 0, '' FROM generate_series(1, 10000) n", b.Namespace+"/dir/")
	check.Equal(t, check.Must(s.List(ctx, "/dir", nil))(t), []backend.Entry{{Name: "0"}, {Name: "1"}})
	tx := begin(t, pool, pgx.ReadCommitted)
	rowsRead := func() (rows int) {
		check.OK(t, tx.QueryRow(ctx, "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE schemaname = $1 AND relname = 'nodes'",
			name).Scan(&rows))
		return rows
	}
	before := rowsRead()
	check.Must(tx.Exec(ctx, "SELECT "+name+".read($1, ARRAY[$2], '{3}')", s.ID(), b.Namespace+"/dir"))(t)
	if rows := rowsRead() - before; rows < 2 || rows > 100 {
		t.Errorf("a listing of two subdirectories read %d rows", rows)
	}
}

func TestOnlyWatchedPathsNotifyAndNoPathIsTold(t *testing.T) {
	ctx, b := shared(t)
	reader, writer := open(t, b.URL("session=1h")), open(t, b.URL())
	listener := check.Must(pgx.Connect(ctx, urlOf(b.Addr)))(t)
	defer listener.Close(ctx)
	check.Must(listener.Exec(ctx, fmt.Sprintf(`LISTEN "conclave.%d"`, reader.ID())))(t)
	first, _ := watch(ctx)
	second, fired := watch(ctx)
	check.Must(reader.List(ctx, "/quiet", first))(t)
	check.Must(reader.List(ctx, "/secret", second))(t)
	check.Must(writer.Commit(ctx, create("/unwatched/node")))(t)
	check.Must(writer.Prove(ctx))(t)
	check.Must(writer.Commit(ctx, create("/secret/node")))(t)
	await(ctx, t, "the watch", fired)
	payload := "0" // the reader's test of delivery
	for payload == "0" {
		payload = check.Must(listener.WaitForNotification(ctx))(t).Payload
	}
	check.Equal(t, payload, "2")
}

// A waiter that is told of a deletion need not read to learn of it. But any role can notify.
func TestOnlyATrueDeletionIsBelieved(t *testing.T) {
	ctx, b := shared(t)
	pool, reader, writer := poolOn(t, b.Addr), open(t, b.URL("session=1h")), open(t, b.URL("session=1m"))
	channel := fmt.Sprint("conclave.", reader.ID())
	listener := check.Must(pgx.Connect(ctx, urlOf(b.Addr)))(t)
	defer listener.Close(ctx)
	check.Must(listener.Exec(ctx, `LISTEN "`+channel+`"`))(t)
	told := make(chan bool, 1)
	createAndWatch := func() {
		check.Must(writer.Commit(ctx, create("/node")))(t)
		check.Must(reader.Get(ctx, "/node", &backend.Watch{Context: ctx, Notify: func(deleted bool) { told <- deleted }}))(t)
	}
	check.Eventually(t, "a deletion is told, rather than found by polling", func() bool {
		createAndWatch()
		check.Must(writer.Commit(ctx, []backend.Op{backend.Delete("/node")}))(t)
		return <-told
	})
	var seal string
	for seal == "" {
		_, seal, _ = strings.Cut(check.Must(listener.WaitForNotification(ctx))(t).Payload, " ")
	}
	createAndWatch()
	exec(t, pool, "SELECT pg_notify($1, id || ' ' || $2) FROM conclave.watches WHERE session = $3", channel, seal, reader.ID())
	check.Equal(t, <-told, false)
}

// The session is so long that no audit at intervals can be what frees them.
func TestWatchesThatAreGivenUpLeaveFewRows(t *testing.T) {
	ctx, b := shared(t)
	pool, s := poolOn(t, b.Addr), open(t, b.URL("session=1h"))
	rows := func(table string) int {
		return ask[int](t, pool, "SELECT count(*) FROM conclave."+table+" WHERE session = $1", s.ID())
	}
	following, stop := context.WithCancel(ctx)
	defer stop()
	tree := backend.TreeWatch{Context: following, Root: "/tree", Depth: 1, Notify: func(backend.Change) {}}
	check.OK(t, s.(backend.TreeReader).ReadTree(ctx, tree, func(string, backend.Node) error { return nil }))

	const watches = 1000
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var all sync.WaitGroup
	for i := range watches {
		w, _ := watch(waiting)
		all.Go(func() { _, _ = s.List(ctx, fmt.Sprint("/dirs/", i), w) })
	}
	all.Wait()
	check.Equal(t, rows("watches"), watches+1)
	giveUp()
	check.Eventually(t, "most rows go", func() bool { return rows("watches") < watches/3 })

	exec(t, pool, "INSERT INTO conclave.changes SELECT session, id, 1, path FROM conclave.watches WHERE session = $1 AND kind = 4", s.ID())
	stop()
	check.Eventually(t, "the subtree's rows go", func() bool { return rows("watches")+rows("changes") == 0 })
}

// None of these clients lasts as long as the dead holder's timeout.
func TestBriefClientsEndADeadSessionBetweenThem(t *testing.T) {
	ctx, b := shared(t)
	holder := b.Connect(t, recipes.WithSessionTimeout(3*time.Second))
	hold := check.Must(lock.NewMutex(holder.Client, "/lock").Lock(ctx))(t)
	holder.Partition()
	await(ctx, t, "the hold to end", hold.Context().Done())
	check.Eventually(t, "a brief client gets the lock", func() bool {
		client := connect(t, b.URL())
		defer client.Close()
		return check.Err(lock.NewMutex(client, "/lock").TryLock(ctx)) == nil
	})
}

var churnFlag = flag.Duration("churn", 0, "pass a lock around beside an old snapshot for this long")

func TestChurnBesideAnOldSnapshotRecovers(t *testing.T) {
	_, b := shared(t)
	// A database of its own keeps the snapshot from other tests, and theirs from it.
	ctx, name := context.WithoutCancel(t.Context()), uniqueName()
	exec(t, poolOn(t, b.Addr), "CREATE DATABASE "+name+" TEMPLATE template0")
	url := "postgres://postgres@" + b.Addr + "/" + name + "?sslmode=disable"
	client := connect(t, url+"&session=1m")
	mutex, conn := lock.NewMutex(client, "/lock"), check.Must(pgx.Connect(ctx, url))(t)
	defer conn.Close(ctx)
	pass := func(times int) time.Duration {
		began := time.Now()
		for range times {
			check.OK(t, check.Must(mutex.Lock(ctx))(t).Unlock(ctx))
		}
		return time.Since(began) / time.Duration(times)
	}
	// pagesRead is what a listing of the line costs.
	pagesRead := func() int {
		var plans []struct {
			Plan struct {
				Hit int `json:"Shared Hit Blocks"`
			}
		}
		check.OK(t, conn.QueryRow(ctx, "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT conclave.list('/lock', -1)").Scan(&plans))
		return plans[0].Plan.Hit
	}
	check.Must(conn.Exec(ctx, "SET enable_seqscan = off; SET enable_bitmapscan = off"))(t) // as the driver's calls have it
	before := pass(10)
	pagesRead() // which also reads the catalogue
	fresh := pagesRead()
	check.Must(conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"))(t)
	// With random names, a listing must turn to another page for nearly every dead row.
	for range 20 {
		var creates, deletes []recipes.Op
		for range backend.MaxCommitOps {
			path := "/lock/" + uniqueName()
			creates, deletes = append(creates, recipes.Create(path, nil, recipes.Ephemeral)), append(deletes, recipes.Delete(path))
		}
		check.Must(client.Commit(ctx, creates...))(t)
		check.Must(client.Commit(ctx, deletes...))(t)
	}
	during := pass(10)
	for began := time.Now(); time.Since(began) < *churnFlag; {
		during = pass(100)
	}
	bloated := pagesRead()
	check.Must(conn.Exec(ctx, "COMMIT"))(t)
	check.Eventually(t, "a listing is cheap again", func() bool { return pagesRead() <= bloated/2 })
	if *churnFlag > 0 { // The rest takes a vacuum, which the server starts within a minute.
		for began := time.Now(); pagesRead() > 10*fresh; pass(10) {
			if time.Since(began) > 5*time.Minute {
				t.Fatalf("a listing still reads %d pages, and at first read %d", pagesRead(), fresh)
			}
		}
	}
	t.Logf("a lock took %v before, %v at worst and %v after; a listing read %d pages, and then %d", before, during, pass(10), bloated, pagesRead())
}
