package main

import (
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
)

// subject finds the name that a message of apidiff is about: T in "(*T).M: removed".
var subject = regexp.MustCompile(`\w+`)

// breaks lists the changes that could stop a user's program from compiling.
func breaks(modulePath string, promised, current module) (found []string) {
	compare := func(old *types.Package, counts func(name string) bool) {
		now, ok := current[old.Path()]
		if !ok {
			found = append(found, old.Path()+": package removed")
			return
		}
		for _, change := range apidiff.Changes(old, now).Changes {
			if !change.Compatible && counts(subject.FindString(change.Message)) {
				found = append(found, old.Path()+": "+change.Message)
			}
		}
	}
	for _, old := range promised {
		compare(old, func(string) bool { return true })
	}
	for old, names := range exposedBy(promised) {
		if isInternal(old.Path()) && strings.HasPrefix(old.Path(), modulePath+"/") {
			compare(old, func(name string) bool { return names[name] })
		}
	}
	slices.Sort(found)
	return found
}
