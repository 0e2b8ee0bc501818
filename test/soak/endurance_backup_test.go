package soak

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/server/admin"
	"github.com/conclave-go/conclave/test/testrig"
)

func asSuperUser(p *testrig.Process) admin.Remote {
	return admin.Remote{Addresses: []string{p.DirectAddr()}, User: "root", Password: "secret"}
}

// backUp takes a backup under load, from each member in turn. It verifies a data
// directory made of it, and restores it to the spare server.
func (e *endurance) backUp() {
	ctx, dir := e.t.Context(), e.t.TempDir()
	defer os.RemoveAll(dir)
	file, dataDir := filepath.Join(dir, "backup"), filepath.Join(dir, "data")
	acknowledged := make(map[string][]string)
	for _, res := range e.resources {
		acknowledged[res.log()] = e.ledger.written(res)
	}

	saved := e.save(e.ensemble.Members[e.counts.backups%voters], file)
	check.Gives(e.t, saved)(admin.RestoreDirectory(ctx, file, dataDir))
	check.Equal(e.t, check.Must(admin.Verify(ctx, dataDir))(e.t).Nodes, saved.Nodes)
	check.Gives(e.t, saved)(admin.Restore(ctx, file, asSuperUser(e.spare), true))
	e.compareRestored(acknowledged)
	e.counts.backups++
}

// save tries again if the connection is lost, as it is when a starved machine costs the member its leader.
func (e *endurance) save(from *testrig.Process, file string) admin.Summary {
	for began := time.Now(); ; wakeup.Sleep(e.t.Context(), time.Second) {
		saved, err := admin.Backup(e.t.Context(), asSuperUser(from), file)
		if err == nil {
			return saved
		}
		if errors.Is(err, admin.ErrDamaged) || time.Since(began) > patience {
			e.t.Fatal(err)
		}
		e.t.Log(err)
	}
}

// compareRestored requires that the spare's logs have every write acknowledged
// before the backup began, and only entries that are the same on the ensemble.
func (e *endurance) compareRestored(acknowledged map[string][]string) {
	ctx := e.t.Context()
	spare := check.Must(recipes.Connect(ctx, "zk://"+e.spare.DirectAddr()+"/soak", recipes.WithConnectTimeout(patience)))(e.t)
	defer spare.Close()
	check.OK(e.t, e.operator.Sync(ctx))
	for _, dir := range e.logs() {
		names := check.Must(spare.Children(ctx, dir))(e.t)
		for _, name := range missing(acknowledged[dir], names) {
			e.ledger.violate("the backup lacks %s/%s, which was acknowledged before it began", dir, name)
		}
		for _, name := range names {
			restored := check.Must(spare.Get(ctx, dir+"/"+name))(e.t)
			if original, err := e.operator.Get(ctx, dir+"/"+name); !reflect.DeepEqual(restored, original) {
				e.ledger.violate("the backup differs at %s/%s: it has %+v, and the ensemble %+v (%v)", dir, name, restored, original, err)
			}
		}
	}
}
