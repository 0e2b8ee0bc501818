// Package syntax turns JSON, YAML, TOML and properties text into one kind of
// tree, and back. A tree is nil, a bool, string, int64, uint64 or float64, a
// TOML date, a []any or a map[string]any.
package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxDepth bounds the nesting of lists and maps.
const MaxDepth = 100

// ErrTooDeep is a tree past [MaxDepth].
var ErrTooDeep = fmt.Errorf("it is nested more than %d levels deep", MaxDepth)

// An Error is a fault in a document. Line and Key are zero if unknown.
type Error struct {
	Line int
	Key  string
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }

// A Language is one format's parser and printer.
type Language struct {
	parse   func(text []byte) (any, error)
	keys    func(text []byte, found func(key string, line int))
	Render  func(tree any) ([]byte, error)
	indents bool // whether indentation has meaning
}

// Text returns a file as UTF-8, without its byte order mark.
func Text(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, &Error{Line: number, Err: errors.New("the text is not UTF-8; save the file as UTF-8")}
		}
	}
	return text, nil
}

// Parse reads a file. An empty one is refused: it is more often a truncated
// file, or a node made by hand, than a wish to reset every setting.
func (l Language) Parse(data []byte) (any, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	var tree any
	if len(bytes.TrimSpace(text)) > 0 {
		if tree, err = l.parse(text); err != nil {
			return nil, l.hintAtInvisibles(text, err)
		}
	}
	if tree == nil {
		return nil, errors.New("the document is empty")
	}
	return normalize(tree, 0)
}

// hintAtInvisibles names a likely cause that the writer cannot see. A parser
// often stumbles only on the line after it.
func (l Language) hintAtInvisibles(text []byte, err error) error {
	fault, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	number := 0
	for line := range bytes.Lines(text) {
		switch number++; {
		case (number == fault.Line || number == fault.Line-1) && bytes.ContainsRune(line, '\u00a0'):
			return &Error{Line: fault.Line, Err: fmt.Errorf("%w (line %d has a no-break space)", fault.Err, number)}
		case number == fault.Line && l.indents && bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
			return &Error{Line: fault.Line, Err: fmt.Errorf("%w (indent with spaces, not tabs)", fault.Err)}
		}
	}
	return err
}

// Line returns the line of a dotted key in a file that parses, or else that of
// the nearest key above it, or zero. Case is ignored.
func (l Language) Line(data []byte, key string) (line int) {
	text, _ := Text(data)
	key, longest := strings.ToLower(key)+".", 0
	l.keys(text, func(candidate string, at int) {
		if len(candidate) > longest && strings.HasPrefix(key, strings.ToLower(candidate)+".") {
			line, longest = at, len(candidate)
		}
	})
	return line
}

// Join extends a dotted key by a name or an index.
func Join[Step string | int](key string, step Step) string {
	if key == "" {
		return fmt.Sprint(step)
	}
	return fmt.Sprint(key, ".", step)
}

func normalize(tree any, depth int) (_ any, err error) {
	if depth > MaxDepth {
		return nil, ErrTooDeep
	}
	switch tree := tree.(type) {
	case int:
		return int64(tree), nil
	case map[any]any:
		return nil, errors.New("a key must be a name, not a list, a map or an alias")
	case []any:
		for i := range tree {
			if tree[i], err = normalize(tree[i], depth+1); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		for key := range tree {
			if tree[key], err = normalize(tree[key], depth+1); err != nil {
				return nil, err
			}
		}
	}
	return tree, nil
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:max(0, min(offset, int64(len(text))))], []byte("\n"))
}
