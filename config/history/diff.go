package history

import (
	"bytes"
	"cmp"
	"fmt"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/conclave-go/conclave/config"
)

// Diff returns the unified diff of two documents' lines, or "" if their bytes
// are the same. Documents that are not UTF-8 get a one-line summary.
func Diff(from, to config.Document) string {
	switch {
	case bytes.Equal(from.Data, to.Data):
		return ""
	case !utf8.Valid(from.Data) || !utf8.Valid(to.Data):
		return fmt.Sprintf("Binary documents of %d and %d bytes differ\n", len(from.Data), len(to.Data))
	}
	label := func(side string, doc config.Document) string {
		return fmt.Sprintf("%s (%s)", side, cmp.Or(doc.Format, "none"))
	}
	return udiff.Unified(label("before", from), label("after", to), string(from.Data), string(to.Data))
}
