package subtree

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/core"
	"github.com/conclave-go/conclave/recipes"
)

// ImportOptions adjust [Import].
type ImportOptions struct {
	// Overwrite replaces the data of nodes that exist with other data.
	Overwrite bool
	// KeepNames never renumbers sequential nodes, even if that loses their order.
	KeepNames bool
	// NoACL ignores the file's access lists.
	NoACL bool
	// DryRun checks and counts, and writes nothing.
	DryRun bool
	Bar    Progress
}

// A Summary counts what an import did.
type Summary struct {
	Created     int `json:"created"`
	Overwritten int `json:"overwritten"`
	Unchanged   int `json:"unchanged"`
	// Renumbered are those of the created that got a new suffix.
	Renumbered int `json:"renumbered"`
	// DroppedACLs are those that the target has no way to keep.
	DroppedACLs int `json:"droppedACLs"`
}

func (s Summary) String() string {
	text := fmt.Sprintf("%d created, %d overwritten, %d unchanged", s.Created, s.Overwritten, s.Unchanged)
	if s.Renumbered > 0 {
		text += fmt.Sprintf("\n%d sequential nodes have a new suffix, which keeps their order", s.Renumbered)
	}
	if s.DroppedACLs > 0 {
		text += fmt.Sprintf("\n%d nodes lost their ACL, since this service has none", s.DroppedACLs)
	}
	return text
}

type importer struct {
	ImportOptions
	client *recipes.Client
	root   string
	znodes bool
	// moved has the target's path for each record that was renumbered.
	moved map[string]string
	// guards go first in each commit.
	guards []recipes.Op
	// pending are the creations that share the next commit.
	pending []step
}

// Import creates a file's nodes under root, one commit each, so that their order
// of creation is the file's. It writes nothing if a node exists with other
// data. If it is interrupted, the same import finishes the job.
func Import(ctx context.Context, client *recipes.Client, f *File, root string, options ImportOptions) (Summary, error) {
	if err := backend.CheckPath(root); err != nil {
		return Summary{}, core.Named("import to", root, err)
	}
	im := importer{ImportOptions: options, client: client, root: root, znodes: HasZnodes(ctx, client), moved: map[string]string{}}
	steps, err := im.plan(ctx, f)
	if err != nil {
		return Summary{}, fmt.Errorf("%w (nothing was written)", err)
	}
	if !im.DryRun {
		if err := im.apply(ctx, steps); err != nil {
			return Summary{}, fmt.Errorf("%w (the import is partly done; run it again to finish)", err)
		}
	}
	return im.summarize(steps), nil
}

// target returns where a record's path is on the service.
func (im *importer) target(relative string) string {
	if relative == "/" {
		return im.root
	} else if moved, ok := im.moved[relative]; ok {
		return moved
	}
	return core.Join(im.target(path.Dir(relative)), path.Base(relative))
}

func (im *importer) apply(ctx context.Context, steps []step) error {
	setProgress(im.Bar, 0, int64(len(steps)))
	lastNumbers := map[string]int64{}
	for i := range steps {
		s := &steps[i]
		if err := im.write(ctx, s); err != nil {
			return err
		}
		if number, ok := numberOf(s.Path); ok && im.znodes && !s.renumber && number <= maxAdvance {
			dir := path.Dir(im.target(s.Path))
			lastNumbers[dir] = max(lastNumbers[dir], number)
		}
		addProgress(im.Bar, 1)
	}
	if err := im.flush(ctx); err != nil {
		return err
	}
	for dir, last := range lastNumbers {
		if err := advance(ctx, im.client, dir, last); err != nil {
			return err
		}
	}
	for _, s := range slices.Backward(steps) {
		if err := im.protect(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) write(ctx context.Context, s *step) error {
	switch s.action {
	case leave:
		return nil
	case overwrite:
		if err := im.overwrite(ctx, *s); !errors.Is(err, recipes.ErrNotFound) {
			return err
		}
		// It has gone since the plan was made, as another library's empty directory does by itself.
		s.action = create
	}
	// Secrets are never open, even briefly. Other lists wait until the
	// children are made, since they may forbid that.
	if acl := im.aclOf(*s); acl != nil && !slices.ContainsFunc(acl, letsAllRead) {
		return im.createSecret(ctx, *s, acl)
	}
	return im.create(ctx, *s)
}

func (im *importer) overwrite(ctx context.Context, s step) error {
	if err := im.flush(ctx); err != nil {
		return err
	}
	_, err := im.client.SetIf(ctx, im.target(s.Path), s.Bytes(), s.version)
	return err
}

func (im *importer) createSecret(ctx context.Context, s step, acl []backend.ACL) error {
	if err := im.flush(ctx); err != nil {
		return err
	}
	op := s.creation(im.target(s.Path))
	made, err := im.client.Znodes().CreateZnode(ctx, op.Path, op.Data, backend.ZnodeOptions{Mode: op.Mode, ACL: acl})
	if s.renumber {
		im.moved[s.Path] = made
	}
	return err
}

// create adds a node to the pending commit, which it sends unless more may follow.
func (im *importer) create(ctx context.Context, s step) error {
	if !s.sharesCommit || backend.CheckCommit(im.commitOf(append(im.pending, s))) != nil {
		if err := im.flush(ctx); err != nil {
			return err
		}
	}
	im.pending = append(im.pending, s)
	if s.sharesCommit {
		return nil
	}
	return im.flush(ctx)
}

func (im *importer) commitOf(steps []step) []recipes.Op {
	ops := slices.Clone(im.guards)
	for _, s := range steps {
		ops = append(ops, s.creation(im.target(s.Path)))
	}
	return ops
}

func (im *importer) flush(ctx context.Context) error {
	if len(im.pending) == 0 {
		return nil
	}
	results, err := core.Of(im.client).Nodes().Commit(ctx, im.commitOf(im.pending)...)
	if err != nil {
		return err
	}
	for i, s := range im.pending {
		if s.renumber {
			im.moved[s.Path] = results[len(im.guards)+i].Path
		}
	}
	im.pending = im.pending[:0]
	return nil
}

func letsAllRead(entry backend.ACL) bool {
	return entry.Scheme == "world" && entry.Permissions&backend.PermRead != 0
}

// protect gives a node its access list, unless it has it. The root keeps its own.
func (im *importer) protect(ctx context.Context, s step) error {
	acl, to := im.aclOf(s), im.target(s.Path)
	if acl == nil || to == "/" || s.action == create && !slices.ContainsFunc(acl, letsAllRead) {
		return nil
	}
	if current, err := im.client.Znodes().ACL(ctx, to); err != nil || slices.Equal(current, acl) {
		return err
	}
	return im.client.Znodes().SetACL(ctx, to, acl)
}

func (im *importer) aclOf(s step) []backend.ACL {
	if s.ACL == "" || im.NoACL || !im.znodes {
		return nil
	}
	acl, _ := backend.ParseACL(s.ACL) // Decode checked it
	return acl
}

func (im *importer) summarize(steps []step) (sum Summary) {
	for _, s := range steps {
		switch s.action {
		case create:
			if sum.Created++; s.renumber {
				sum.Renumbered++
			}
		case overwrite:
			sum.Overwritten++
		case leave:
			sum.Unchanged++
		}
		if s.ACL != "" && !im.NoACL && !im.znodes {
			sum.DroppedACLs++
		}
	}
	return sum
}
