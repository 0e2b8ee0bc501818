package soak

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes/ratelimit"
	"github.com/conclave-go/conclave/test/helpers/ratetest"
)

// startRate has each client want the whole rate. Two rest now and then, so that shares keep moving,
// and take several calls at once.
func (r *run) startRate() (audit func()) {
	limit := ratelimit.Limit{Rate: 60, Burst: 2 * len(r.clients)}
	meter := ratetest.NewMeter(limit)
	r.tallies = append(r.tallies, fleetTally{"the rate limit allows a call", func() int64 { return int64(meter.Calls()) }})
	for i, c := range r.clients {
		limiter := check.Must(ratelimit.Join(r.t.Context(), c.Client, workDir+"/rate", limit))(r.t)
		rests, batch := i < 2, 1
		if rests {
			batch = 3
		}
		r.work(func() {
			for until := time.Now().Add(rand.N(r.timeout)); time.Now().Before(until) && r.working.Err() == nil; {
				began := time.Now()
				if limiter.AllowN(batch) {
					for range batch {
						meter.Record(began)
					}
				} else {
					wakeup.Sleep(r.working, 100*time.Millisecond)
				}
			}
			if rests {
				wakeup.Sleep(r.working, rand.N(r.timeout))
			}
		})
	}
	return func() {
		if err := meter.Check(); err != nil {
			r.ledger.violate("%v", err)
		}
		r.report.fleet = append(r.report.fleet, fmt.Sprint(meter.Calls(), " calls within a rate"))
	}
}
