package bind

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"time"

	"github.com/conclave-go/conclave/config/internal/syntax"
)

// A record is an encoded struct, whose keys match more loosely than a map's.
type record map[string]any

// An Encoded value shares no memory with the value it was made from.
type Encoded struct{ tree any }

// Encode is the inverse of [Decode]. It ignores omitempty, since a field that
// is left out would read back as its default.
func Encode(value any) (Encoded, error) {
	tree, err := encode(reflect.ValueOf(value), 0)
	return Encoded{tree}, err
}

// Tree returns a fresh copy of the value as a tree.
func (e Encoded) Tree() any { return plain(e.tree) }

// Equal reports whether two values encode exactly alike.
func (e Encoded) Equal(other Encoded) bool { return reflect.DeepEqual(e.tree, other.tree) }

// Differs returns a key at which two values differ. Not all formats can tell
// nil from empty, or 1.0 from 1, so neither counts.
func (e Encoded) Differs(other Encoded) (key string, differs bool) {
	return difference("", e.Tree(), other.Tree())
}

func difference(key string, a, b any) (string, bool) {
	left, leftBranches := branches(a)
	right, rightBranches := branches(b)
	if !leftBranches || !rightBranches {
		return key, fmt.Sprint(a) != fmt.Sprint(b) && !sameNumber(a, b) && !sameNumber(b, a)
	}
	for _, side := range []map[string]any{left, right} {
		for name := range side {
			if key, differs := difference(syntax.Join(key, name), left[name], right[name]); differs {
				return key, true
			}
			delete(left, name) // compared
			delete(right, name)
		}
	}
	return "", false
}

func sameNumber(a, b any) bool {
	whole, isWhole := a.(int64)
	return isWhole && float64(whole) == b
}

func branches(tree any) (map[string]any, bool) {
	members, isMap := tree.(map[string]any)
	if items, isList := tree.([]any); isList {
		members = make(map[string]any, len(items))
		for i, item := range items {
			members[strconv.Itoa(i)] = item
		}
	}
	return members, isMap || members != nil || tree == nil
}

func encode(v reflect.Value, depth int) (any, error) {
	if depth > 2*syntax.MaxDepth { // a level may be a pointer and a struct
		return nil, syntax.ErrTooDeep
	}
	switch kind := v.Kind(); {
	case !v.IsValid(), (kind == reflect.Map || kind == reflect.Slice) && v.IsNil():
		return nil, nil
	case kind == reflect.Pointer || kind == reflect.Interface:
		return encode(v.Elem(), depth+1)
	case isLeaf(v.Type()):
		return encodeLeaf(v)
	case kind == reflect.Struct:
		return encodeStruct(v, depth)
	case kind == reflect.Map:
		return encodeMap(v, depth)
	}
	items := make([]any, v.Len())
	for i := range items {
		var err error
		if items[i], err = encode(v.Index(i), depth+1); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func encodeStruct(v reflect.Value, depth int) (_ any, err error) {
	members := record{}
	for _, f := range fieldsOf(v.Type()) {
		if member, nilAbove := v.FieldByIndexErr(f.index); nilAbove == nil {
			if members[f.name], err = encode(member, depth+1); err != nil {
				return nil, err
			}
		}
	}
	return members, nil
}

func encodeMap(v reflect.Value, depth int) (any, error) {
	members := make(map[string]any, v.Len())
	for key, member := range v.Seq2() {
		name, err := encode(key, depth+1)
		if err == nil {
			members[fmt.Sprint(name)], err = encode(member, depth+1)
		}
		if err != nil {
			return nil, err
		}
	}
	return members, nil
}

func encodeLeaf(v reflect.Value) (any, error) {
	if v.Type() == durationType {
		return time.Duration(v.Int()).String(), nil
	} else if v.Type() == reflect.TypeFor[float64]() {
		return v.Float(), nil
	}
	addressable := reflect.New(v.Type()) // for methods with pointer receivers
	addressable.Elem().Set(v)
	text, err := json.Marshal(addressable.Interface())
	if err != nil || string(text) == "null" {
		return nil, err
	}
	return syntax.JSON.Parse(text)
}

func plain(tree any) any {
	switch tree := tree.(type) {
	case record:
		return plain(map[string]any(tree))
	case map[string]any:
		members := make(map[string]any, len(tree))
		for name, member := range tree {
			members[name] = plain(member)
		}
		return members
	case []any:
		items := make([]any, len(tree))
		for i, item := range tree {
			items[i] = plain(item)
		}
		return items
	}
	return tree
}

// Patch applies to a document's tree only what differs between the value read
// from it and that value changed. So keys that the type does not know survive,
// and defaults are not written out. A list that changed is written whole.
func Patch(document any, before, after Encoded) any { return patch(document, before.tree, after.tree) }

func patch(document, before, after any) any {
	existing, wasMap := document.(map[string]any)
	members := map[string]any{}
	switch after := after.(type) {
	case record:
		before, _ := before.(record)
		maps.Copy(members, existing)
		for name, member := range after {
			if old, had := before[name]; !had || !reflect.DeepEqual(old, member) {
				key := spelling(existing, name, after)
				members[key] = patch(existing[key], old, member)
			}
		}
		return members
	case map[string]any:
		before, _ := before.(map[string]any)
		if !wasMap {
			break
		}
		for name, member := range after {
			if kept, had := existing[name]; !had {
				members[name] = plain(member)
			} else if members[name] = kept; !reflect.DeepEqual(before[name], member) {
				members[name] = patch(kept, before[name], member)
			}
		}
		return members
	}
	return plain(after)
}

// spelling returns the document's own key for a field.
func spelling(document map[string]any, name string, fields record) string {
	for key := range document {
		if _, isAField := fields[key]; !isAField && alike(key, name) {
			return key
		}
	}
	return name
}
