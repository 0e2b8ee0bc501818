package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/conclave-go/conclave/config"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/internal/wakeup"
	"github.com/conclave-go/conclave/recipes"
)

// finishPause spaces attempts that fail for a reason the client does not wait
// out by itself, such as a database that is down.
const finishPause = 2 * time.Second

var errLostRace = fmt.Errorf("%w: another write came between saving and publishing", recipes.ErrConflict)

// publish is the second step. It is safe to repeat, and for several Stores to
// run at once. It returns the revision's state, and an error unless that is Published.
func (s *Store) publish(ctx context.Context, r Revision) (State, error) {
	doc, err := s.db.document(ctx, r.Path, r.Number)
	if err != nil {
		return Pending, err
	}
	for {
		live, err := s.live(ctx, r.Path)
		if err != nil {
			return Pending, err
		}
		// Read after the live document: if it is still pending, that is no later revision's.
		state, err := s.db.state(ctx, r)
		switch {
		case err != nil:
			return Pending, err
		case state != Pending, live.Exists() && live.Version != r.base && !sameText(live, doc):
			return s.recordOutcome(ctx, r, Abandoned, errLostRace)
		case sameText(live, doc):
			return s.recordOutcome(ctx, r, Published, nil)
		case r.Deleted:
			err = config.DeleteIf(ctx, s.client, r.Path, live.Version)
		default: // also if the document has gone, as the service may have been wiped
			_, err = config.SetIf(ctx, s.client, r.Path, doc, live.Version)
		}
		switch {
		case err == nil:
			return s.recordOutcome(ctx, r, Published, nil)
		case isRefusal(err):
			return s.recordOutcome(ctx, r, Abandoned, err)
		case !errors.Is(err, recipes.ErrConflict) && !errors.Is(err, recipes.ErrNotFound):
			return Pending, err
		}
	}
}

func isRefusal(err error) bool {
	for _, cause := range []error{recipes.ErrPermission, recipes.ErrInvalid, recipes.ErrTooLarge, recipes.ErrNotEmpty, recipes.ErrEphemeralParent} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// recordOutcome says what became of a revision. Another Store's word that it was published prevails.
func (s *Store) recordOutcome(ctx context.Context, r Revision, outcome State, reason error) (State, error) {
	switch state, err := s.db.recordOutcome(ctx, r, outcome); {
	case err != nil:
		return Pending, err
	case state == Published:
		return state, nil
	}
	return outcome, reason
}

// Finish publishes whatever is pending, and waits for that. A Store does the
// same by itself, in the background.
func (s *Store) Finish(ctx context.Context) error {
	if s.readOnly {
		return errReadOnly
	}
	latest, err := s.Latest(ctx)
	pending := slices.DeleteFunc(latest, func(r Revision) bool { return r.State != Pending })
	if len(pending) > 0 {
		if err := s.db.checkWritable(ctx); err != nil {
			return core.Named("publish", pending[0].Path, err)
		}
	}
	for _, r := range pending {
		if state, failure := s.publish(ctx, r); state == Pending {
			err = errors.Join(err, core.Named("publish", r.Path, failure))
		}
	}
	return err
}

func (s *Store) finishLater() {
	wakeup.Send(s.unfinished)
}

func (s *Store) keepFinishing(ctx context.Context) {
	reported := ""
	for {
		err := s.Finish(ctx)
		if ctx.Err() != nil || errors.Is(err, recipes.ErrClosed) {
			return
		} else if err != nil {
			if err.Error() != reported { // a refusal may last for good
				core.Of(s.client).Logger().Warn("cannot finish publishing configuration", "error", err)
			}
			reported = err.Error()
			wakeup.Sleep(ctx, finishPause)
			continue
		}
		reported = ""
		select {
		case <-s.unfinished:
		case <-ctx.Done():
			return
		}
	}
}

// Refill puts back the last live revision of every document that the service
// lacks, and returns their paths. It overwrites nothing, and one failure does
// not stop the rest. A document deleted without [Store.Delete] comes back too.
func (s *Store) Refill(ctx context.Context) (restored []string, err error) {
	if s.readOnly {
		return nil, errReadOnly
	}
	unfinished := s.Finish(ctx)
	latest, err := s.Latest(ctx)
	for _, r := range latest {
		doc, failure := s.db.lastLive(ctx, r.Path)
		if failure == nil && doc.Format != "" {
			if _, failure = config.SetIf(ctx, s.client, r.Path, doc, 0); failure == nil {
				restored = append(restored, r.Path)
			}
		}
		if !errors.Is(failure, recipes.ErrConflict) {
			err = errors.Join(err, core.Named("refill", r.Path, failure))
		}
		if ctx.Err() != nil {
			return restored, errors.Join(err, ctx.Err())
		}
	}
	return restored, errors.Join(unfinished, err)
}
