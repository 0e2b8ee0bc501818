package core

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/wakeup"
)

// An Appended is an entry that was added to a directory.
type Appended struct {
	Path string
	// Created and Listing, of the directory just afterwards, are zero unless
	// they came with the reply.
	Created int64
	Listing []backend.Entry
}

// AppendUnique adds one ephemeral entry to a directory. No other entry's name
// may start like prefix, which is how the entry is found if the reply is lost.
// After an error there is no entry, or soon will be none. The new entry comes
// after the removal of any that the client had abandoned in the directory.
func (s *Session) AppendUnique(ctx context.Context, prefix string, data []byte) (Appended, error) {
	dir := path.Dir(prefix)
	if err := s.client.AwaitCleanUps(ctx, dir); err != nil {
		return Appended{}, err
	}
	for {
		appended, err := s.append(ctx, dir, backend.Create(prefix, data, backend.EphemeralSequential))
		if !errors.Is(err, backend.ErrUnknownOutcome) {
			return appended, err
		}
		found, err := s.findUnique(ctx, prefix)
		if err != nil {
			s.client.cleanUpLater(dir, func(ctx context.Context) { s.deleteUnique(ctx, prefix) })
			return Appended{}, err
		}
		if found != "" {
			return Appended{Path: found}, nil
		}
	}
}

func (s *Session) append(ctx context.Context, dir string, op backend.Op) (appended Appended, err error) {
	ops := []backend.Op{op}
	if err := backend.CheckCommit(ops); err != nil {
		return appended, err
	}
	var results []backend.Result
	err = s.Do(ctx, func(b backend.Session) error {
		if lister, ok := b.(backend.CommitLister); ok {
			results, appended.Listing, err = lister.CommitAndList(ctx, ops, dir)
		} else {
			results, err = b.Commit(ctx, ops)
		}
		return err
	})
	if err == nil {
		appended.Path, appended.Created = results[0].Path, results[0].Created
	}
	return appended, Named("commit", op.Path, err)
}

// findUnique returns the path of the entry that starts like prefix, or "" if there
// is none and never will be.
func (s *Session) findUnique(ctx context.Context, prefix string) (string, error) {
	// Without the Sync the create could land after the look.
	if err := s.Sync(ctx); err != nil {
		return "", err
	}
	dir, stem := path.Dir(prefix), path.Base(prefix)
	entries, err := s.List(ctx, dir, nil)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name, stem) {
			return Join(dir, entry.Name), nil
		}
	}
	return "", err
}

func (s *Session) deleteUnique(ctx context.Context, prefix string) {
	found, _ := s.findUnique(ctx, prefix) // if the session has ended, so has the entry
	if found != "" {
		s.commitUntilKnown(ctx, backend.Delete(found))
	}
}

// remove deletes an ephemeral node whose name is never reused, which is safe to
// repeat. It makes one attempt within ctx and leaves the rest to the background.
// It fails if that attempt found the node missing, or was denied.
func (s *Session) remove(ctx context.Context, node string) error {
	if ctx.Err() == nil {
		_, err := s.backend.Commit(ctx, []backend.Op{backend.Delete(node)})
		if err == nil || errors.Is(err, backend.ErrPermission) || RefusedOp(err) == 0 && errors.Is(err, backend.ErrNotFound) {
			return err
		}
	}
	s.CommitLater(backend.Delete(node))
	return nil
}

// CommitLater commits ops, which must be safe to repeat, in the background, until it
// gets an answer or the session ends. Meanwhile they count as a clean-up: of the first
// operation's directory if that is a delete, and otherwise of its node.
func (s *Session) CommitLater(ops ...backend.Op) {
	affected := ops[0].Path
	if ops[0].Kind == backend.OpDelete {
		affected = path.Dir(affected)
	}
	s.client.cleanUpLater(affected, func(ctx context.Context) { s.commitUntilKnown(ctx, ops...) })
}

// commitUntilKnown is for clean-ups that the end of the session makes needless.
func (s *Session) commitUntilKnown(ctx context.Context, ops ...backend.Op) {
	pauses := defaultBackOff()
	_, err := s.Commit(ctx, ops...)
	for errors.Is(err, backend.ErrUnknownOutcome) && ctx.Err() == nil {
		wakeup.Sleep(ctx, pauses.NextBackOff())
		_, err = s.Commit(ctx, ops...)
	}
	needless := errors.Is(err, backend.ErrNotFound) || s.ctx.Err() != nil || ctx.Err() != nil
	if err != nil && !needless {
		s.client.log.Error("cannot clean up; the node stays until the session ends", "error", err)
	}
}
