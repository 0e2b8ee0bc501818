package history

import (
	"context"

	"github.com/conclave-go/conclave/config"
)

// SaveOnly takes the first step of Set, as a process that then crashes does.
func (s *Store) SaveOnly(ctx context.Context, path string, doc config.Document, base config.Version) error {
	s.stop()
	s.finisher.Wait()
	_, err := s.save(ctx, Revision{Path: path, base: base}, doc)
	return err
}

// Exec runs a statement on the database.
func (s *Store) Exec(ctx context.Context, statement string) error {
	_, err := s.db.ExecContext(ctx, statement)
	return err
}
