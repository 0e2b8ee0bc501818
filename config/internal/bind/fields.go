// Package bind moves values between Go types and the trees of package syntax,
// by one set of rules. Each format's library has rules and tags of its own, by
// which a struct written for one format would silently miss keys in another.
package bind

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A field is a struct's field, or one promoted from an embedded struct.
type field struct {
	name  string
	index []int
	typ   reflect.Type
}

// fieldsOf lists the shallower of two fields with one name, as Go would choose.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	var inlined [][]int
	for _, f := range reflect.VisibleFields(t) {
		parent := f.Index[:len(f.Index)-1]
		if len(parent) > 0 && !slices.ContainsFunc(inlined, func(index []int) bool { return slices.Equal(index, parent) }) {
			continue
		}
		name, inner := tagName(f.Tag), pointee(f.Type)
		switch {
		case name == "-":
		case f.Anonymous && name == "" && inner.Kind() == reflect.Struct && !isLeaf(inner):
			if f.IsExported() || f.Type == inner { // an unexported pointer cannot be allocated
				inlined = append(inlined, f.Index)
			}
		case f.IsExported() && name == "":
			fields = append(fields, field{f.Name, f.Index, f.Type})
		case f.IsExported():
			fields = append(fields, field{name, f.Index, f.Type})
		}
	}
	slices.SortStableFunc(fields, func(a, b field) int { return len(a.index) - len(b.index) })
	var unique []field
	for _, f := range fields {
		if !slices.ContainsFunc(unique, func(other field) bool { return other.name == f.name }) {
			unique = append(unique, f)
		}
	}
	return unique
}

func tagName(tag reflect.StructTag) string {
	for _, key := range []string{"json", "yaml", "toml", "properties"} {
		if name, _, _ := strings.Cut(tag.Get(key), ","); name != "" {
			return name
		}
	}
	return ""
}

var separators = strings.NewReplacer("_", "", "-", "")

// alike holds for max_conns, max-conns, maxConns and MaxConns.
func alike(a, b string) bool { return strings.EqualFold(separators.Replace(a), separators.Replace(b)) }

func lookUp(fields []field, key string) (field, bool) {
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == key })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f field) bool { return alike(f.name, key) })
	}
	if i < 0 {
		return field{}, false
	}
	return fields[i], true
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

var durationType = reflect.TypeFor[time.Duration]()

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// isLeaf reports whether a type is left to encoding/json, whole.
func isLeaf(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct, reflect.Map, reflect.Array:
		return decodesItself(t)
	case reflect.Slice:
		return decodesItself(t) || t.Elem().Kind() == reflect.Uint8
	}
	return true
}
