package backend

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Znodes is what a [Session] also implements if its service has ZooKeeper's
// node model. Its writes report their outcome as [Session.Commit] does.
type Znodes interface {
	// Stat returns a node's metadata.
	Stat(ctx context.Context, path string) (Stat, error)
	// ACL returns a node's access list.
	ACL(ctx context.Context, path string) ([]ACL, error)
	// SetACL replaces a node's access list.
	SetACL(ctx context.Context, path string, acl []ACL) error
	// CreateZnode makes a node, and any directories above it, and returns its path.
	CreateZnode(ctx context.Context, path string, data []byte, options ZnodeOptions) (string, error)
}

// ZnodeOptions describe a node that only ZooKeeper can make.
type ZnodeOptions struct {
	Mode Mode
	// Container has the service remove the node some time after its last child
	// goes. It needs the mode Persistent.
	Container bool
	// TTL has the service remove the node once it has been childless and
	// unchanged for this long. It needs a persistent mode, and a server with
	// extendedTypesEnabled.
	TTL time.Duration
	// ACL replaces the client's default.
	ACL []ACL
}

// Stat is ZooKeeper's metadata for a node, under ZooKeeper's names.
type Stat struct {
	Czxid, Mzxid, Pzxid         int64
	Ctime, Mtime                time.Time
	Version, Cversion, Aversion int32
	EphemeralOwner              int64
	DataLength, NumChildren     int32
}

// Permissions is a set of rights on a node.
type Permissions int32

// The rights, with ZooKeeper's values.
const (
	PermRead Permissions = 1 << iota
	PermWrite
	PermCreate
	PermDelete
	PermAdmin
	PermAll = PermRead | PermWrite | PermCreate | PermDelete | PermAdmin
)

// permissionLetters has the letter of each right at the position of its bit.
const permissionLetters = "rwcda"

// String returns the letters of the rights, in zkCli's order.
func (p Permissions) String() string {
	var letters []rune
	for _, letter := range "cdrwa" {
		if p&(1<<strings.IndexRune(permissionLetters, letter)) != 0 {
			letters = append(letters, letter)
		}
	}
	return string(letters)
}

// An ACL entry gives rights to an identity.
type ACL struct {
	Scheme, ID  string
	Permissions Permissions
}

// String returns the entry as [ParseACL] reads it.
func (a ACL) String() string { return a.Scheme + ":" + a.ID + ":" + a.Permissions.String() }

// ParseACL reads zkCli's syntax: scheme:id:rights, joined by commas, such as
// "auth::cdrwa,world:anyone:r". The scheme auth stands for the creator.
func ParseACL(text string) ([]ACL, error) {
	var acl []ACL
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.TrimSpace(entry)
		first, last := strings.Index(entry, ":"), strings.LastIndex(entry, ":")
		if first < 1 || first == last {
			return nil, fmt.Errorf("%w: ACL entry %d must be scheme:id:rights, as in world:anyone:r", ErrInvalid, len(acl)+1)
		}
		parsed := ACL{Scheme: entry[:first], ID: entry[first+1 : last]}
		for _, letter := range entry[last+1:] {
			bit := strings.IndexRune(permissionLetters, letter)
			if bit < 0 {
				return nil, fmt.Errorf("%w: ACL entry %d must end in rights from the letters cdrwa", ErrInvalid, len(acl)+1)
			}
			parsed.Permissions |= 1 << bit
		}
		acl = append(acl, parsed)
	}
	return acl, nil
}
