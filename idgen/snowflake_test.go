package idgen_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/conclave-go/conclave/idgen"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/recipes"
	"github.com/conclave-go/conclave/recipes/recipestest"
	"github.com/conclave-go/conclave/test/helpers/idgentest"
)

// A skewed clock is the true one plus an offset.
type skewed struct{ offset atomic.Int64 }

func (c *skewed) step(by time.Duration) { c.offset.Add(int64(by)) }

func (c *skewed) option() idgen.SnowflakeOption {
	return idgen.WithClock(func() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) })
}

func TestClockSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock skewed
		c := recipestest.NewClient(t)
		s := idgen.NewSnowflake(c.Client, path, idgentest.Early, idgentest.OneNumber, clock.option())
		last := idgentest.Next(t, s)
		isTrue := func() bool {
			last = idgentest.Above(t, s, last)
			made, _, _ := s.Parts(last)
			return made.Equal(time.Now().Add(time.Duration(clock.offset.Load())).Truncate(time.Millisecond))
		}
		clock.step(-time.Minute)
		for range 3 * 4096 {
			check.Equal(t, isTrue(), false)
		}
		time.Sleep(time.Minute + time.Second)
		check.Equal(t, isTrue(), true)

		check.OK(t, s.Release(t.Context()))
		time.Sleep(time.Millisecond)
		check.Equal(t, isTrue(), true) // the unused time was given back

		clock.step(100 * 365 * 24 * time.Hour)
		check.Is(t, check.Err(s.Next(t.Context())), idgen.ErrExhausted)
		time.Sleep(idgentest.Timeout)
		clock.step(-100*365*24*time.Hour + time.Hour)
		check.Equal(t, isTrue(), true) // past the ceiling, which is raised first
		c.ExpireSession()
		idgentest.Above(t, idgen.NewSnowflake(c.Client, path, idgentest.Early, idgentest.OneNumber), last)
	})
}

func TestNextIgnoresAFailureFromBeforeItWasCalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slot, roundTrip = path + "/workers/7", 10 * time.Millisecond
		var clock skewed
		ctx, c := t.Context(), recipestest.NewClient(t)
		operator := c.Server.Connect()
		s := idgen.NewSnowflake(c.Client, path, idgentest.Early, idgentest.OneNumber, clock.option())
		last := idgentest.Next(t, s)
		sound := check.Must(operator.Get(ctx, slot))(t).Data
		check.Must(operator.Set(ctx, slot, []byte("damaged")))(t)
		c.DelayReplies(roundTrip)
		time.Sleep(idgentest.Timeout/4 + roundTrip/2) // the worker's read of the damage is on its way back

		check.Must(operator.Set(ctx, slot, sound))(t)
		clock.step(time.Hour)
		idgentest.Above(t, s, last)

		check.Must(operator.Set(ctx, slot, []byte("damaged")))(t)
		clock.step(time.Hour)
		check.Is(t, check.Err(s.Next(ctx)), recipes.ErrFormat)
	})
}

func TestASuccessorWithASlowerClockRepeatsNoID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, server, last := t.Context(), recipestest.NewClient(t).Server, int64(0)
		release := func(_ *recipestest.Client, w *idgen.Worker) { check.OK(t, w.Release(ctx)) }
		for _, end := range []func(*recipestest.Client, *idgen.Worker){
			release,
			func(c *recipestest.Client, _ *idgen.Worker) { c.ExpireSession() },
			func(c *recipestest.Client, _ *idgen.Worker) { check.OK(t, c.DeleteAll(ctx, path+"/leases")) },
			func(c *recipestest.Client, _ *idgen.Worker) { check.OK(t, c.Close()) },
			func(c *recipestest.Client, w *idgen.Worker) {
				c.Partition()
				for id, err := w.Next(ctx); err == nil; id, err = w.Next(ctx) {
					last = id
					time.Sleep(10 * time.Millisecond)
				}
			},
		} {
			// The first holder's clock passes all earlier IDs. Its successor's is an hour behind.
			time.Sleep(time.Minute)
			c := server.Connect()
			w := check.Must(idgen.NewSnowflake(c.Client, path, idgentest.Early, idgentest.OneNumber).Lease(ctx))(t)
			for range 5000 {
				last = idgentest.Above(t, w, last)
			}
			end(c, w)

			var slow skewed
			slow.step(-time.Hour)
			c = server.Connect()
			w = check.Must(idgen.NewSnowflake(c.Client, path, idgentest.Early, idgentest.OneNumber, slow.option()).Lease(ctx))(t)
			last = idgentest.Above(t, w, last)
			release(c, w)
		}
	})
}

func TestSnowflakeCarriesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := recipestest.NewClient(t)
		s := idgen.NewSnowflake(c.Client, path) // the fake clock is before the epoch
		last := idgentest.Next(t, s)
		for _, fault := range []func(){c.ExpireSession, c.Server.Restart, func() { c.Server.Wipe(); time.Sleep(2 * idgentest.Timeout) }} {
			fault()
			last = idgentest.Above(t, s, last)
		}

		c.Partition()
		time.Sleep(idgentest.Timeout)
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		check.Is(t, check.Err(s.Next(brief)), context.DeadlineExceeded)
		c.Heal()
		idgentest.Above(t, s, last)
		check.Equal(t, len(check.Must(c.Children(t.Context(), path+"/leases"))(t)) > 0, true)
	})
}

func TestShortOutageDoesNotStopAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := recipestest.NewClient(t)
		w := check.Must(idgen.NewSnowflake(c.Client, path, idgentest.Early).Lease(t.Context()))(t)
		for range 8 {
			time.Sleep(idgentest.Timeout + 317*time.Millisecond)
			c.Partition()
			time.Sleep(idgentest.Timeout/3 - time.Millisecond)
			idgentest.Next(t, w)
			c.Heal()
		}
		check.OK(t, w.Release(t.Context()))
	})
}

func TestAbandonedLeaseFreesItsNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip = 10 * time.Millisecond
		c := recipestest.NewClient(t)
		s, rival := idgen.NewSnowflake(c.Client, path, idgentest.OneNumber), idgen.NewSnowflake(c.Server.Connect().Client, path, idgentest.OneNumber)
		c.DelayReplies(roundTrip)
		for patience := roundTrip / 2; patience < 15*roundTrip; patience += roundTrip {
			brief, cancel := context.WithTimeout(t.Context(), patience)
			if w, err := s.Lease(brief); err == nil {
				check.OK(t, w.Release(brief))
			}
			cancel()
			check.OK(t, check.Await(t, check.Go(t.Context(), rival.Lease)).Release(t.Context()))
		}
	})
}
