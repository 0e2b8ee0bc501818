package tree

import (
	"strings"
	"testing"

	"github.com/conclave-go/conclave/server/internal/wire"
	"github.com/conclave-go/conclave/server/internal/wiretest"
)

func TestAuthEntriesExpandOnlySoFar(t *testing.T) {
	r := newRig(t)
	r.caller.Identities = []wire.Identity{{Scheme: SchemeDigest, ID: strings.Repeat("u", 8000) + ":hash"}}
	var acl []wire.ACL
	for perms := range wire.Perms(300) {
		acl = append(acl, wiretest.Grant(perms, SchemeAuth, ""))
	}
	create := wiretest.Create("/n-", "", wire.ModeSequential, acl...)
	r.do(create, create)
	before := r.root.childCount()
	if r.do(wiretest.Multi(create, create)); r.root.childCount() != before {
		t.Fatal("one request was expanded past the limit")
	}
}
