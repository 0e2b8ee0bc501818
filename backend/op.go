package backend

// Mode says how long a created node lives and who names it.
type Mode int

const (
	// Persistent nodes stay until they are deleted.
	Persistent Mode = 0
	// Ephemeral nodes go when the session that created them ends. They cannot
	// have children.
	Ephemeral Mode = 1
	// PersistentSequential appends a persistent node to its directory: the
	// service adds a suffix to the name and remembers the order of arrival.
	// Suffixes differ between services, so take the order from a listing.
	PersistentSequential Mode = 2
	// EphemeralSequential appends an ephemeral node.
	EphemeralSequential Mode = 3
)

// IsEphemeral reports whether the node goes with its session.
func (m Mode) IsEphemeral() bool { return m&Ephemeral != 0 }

// IsSequential reports whether the service completes the node's name.
func (m Mode) IsSequential() bool { return m&PersistentSequential != 0 }

// OpKind says what an [Op] does.
type OpKind int

// The kinds of operation, with the refusals each can meet.
const (
	OpCreate OpKind = iota + 1 // ErrExists, ErrEphemeralParent
	OpSet                      // ErrNotFound, ErrConflict
	OpDelete                   // ErrNotFound, ErrConflict, ErrNotEmpty
	OpCheck                    // ErrNotFound, ErrConflict
)

func (k OpKind) String() string {
	if k < OpCreate || k > OpCheck {
		return "commit"
	}
	return [...]string{"create", "set", "delete", "check"}[k-OpCreate]
}

// An Op is one step of a commit.
type Op struct {
	Kind OpKind
	Path string
	Data []byte // for OpCreate and OpSet
	Mode Mode   // for OpCreate

	// Conditional makes the operation require the node to be at Version.
	Conditional bool
	Version     Version

	// Guard marks the check that stands for a hold, so that the client can
	// report its failure as a lost hold. Drivers ignore it.
	Guard bool
}

// Create makes a node, and any directories above it.
func Create(path string, data []byte, mode Mode) Op {
	return Op{Kind: OpCreate, Path: path, Data: data, Mode: mode}
}

// Set replaces the data of a node that exists.
func Set(path string, data []byte) Op { return Op{Kind: OpSet, Path: path, Data: data} }

// Delete removes a node that has no children.
func Delete(path string) Op { return Op{Kind: OpDelete, Path: path} }

// Check requires a node to exist.
func Check(path string) Op { return Op{Kind: OpCheck, Path: path} }

// If makes a set, delete or check require the node to be at version v.
func (op Op) If(v Version) Op {
	op.Conditional, op.Version = true, v
	return op
}

// A Result is what one operation of a commit did.
type Result struct {
	// Path is the node's path, with its suffix if the create was sequential.
	Path string
	// Version is the node's new version after a create or set.
	Version Version
	// Created is the new node's [Node.Created] after a create, or zero if the
	// service did not say.
	Created int64
}
