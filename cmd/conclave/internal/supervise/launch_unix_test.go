//go:build unix

package supervise

import (
	"errors"
	"os"
	"testing"
	"time"

	_ "github.com/conclave-go/conclave/backend/embedded"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/lock"
	"github.com/conclave-go/conclave/recipes"
)

func TestMain(m *testing.M) {
	Main()
	os.Exit(m.Run())
}

// These are not parallel: a supervisor reaps every child of its process.
func TestACommandRunsOnlyIfItCanBeGuarded(t *testing.T) {
	for _, c := range []struct {
		name      string
		env       []string
		meddle    func(*Supervisor) error
		complaint string
	}{
		{name: "all is well"},
		{name: "the watchdog has died", meddle: func(s *Supervisor) error {
			err := s.watchdog.process.Kill()
			return errors.Join(err, check.Err(s.watchdog.process.Wait()))
		}},
		{name: "no watchdog can be told", meddle: func(s *Supervisor) error { return s.watchdog.orders.Close() }, complaint: "tell the watchdog"},
		// Go's runtime refuses this before any code of the launcher runs.
		{name: "the launcher crashes", env: []string{"GOMEMLIMIT=junk"}, complaint: "exited with status 2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			trace := t.TempDir() + "/ran"
			s := check.Must(New([]string{"mkdir", trace}, time.Second))(t)
			defer s.Close()
			client := check.Must(recipes.Connect(t.Context(), "embedded://", recipes.WithSessionTimeout(time.Minute)))(t)
			defer client.Close()
			hold := check.Must(lock.NewMutex(client, "/job").Lock(t.Context()))(t)
			if c.meddle != nil {
				check.OK(t, c.meddle(s))
			}

			status, err := s.Run(t.Context(), client, hold, Input{Env: c.env})
			if c.complaint == "" {
				check.OK(t, errors.Join(err, check.Err(os.Stat(trace))))
				check.Equal(t, status, 0)
				return
			}
			check.Says(t, err, c.complaint)
			check.Is(t, check.Err(os.Stat(trace)), os.ErrNotExist)
		})
	}
}
