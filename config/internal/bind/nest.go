package bind

import (
	"reflect"
	"strings"

	"github.com/conclave-go/conclave/config/internal/syntax"
)

// Nest gives the flat tree of a properties file the shape of a type: it splits
// keys at dots where the type has a struct or map, and values at commas where
// it has a list. The keys alone cannot say, as both "log" and "log.file" may
// have values.
func Nest(tree any, t reflect.Type) any { return nest(tree, t, 0) }

func nest(tree any, t reflect.Type, depth int) any {
	if t = pointee(t); isLeaf(t) || depth > syntax.MaxDepth {
		return tree
	}
	flat, isMap := tree.(map[string]any)
	switch text, isText := tree.(string); {
	case isText && (t.Kind() == reflect.Slice || t.Kind() == reflect.Array):
		items := []any{}
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
		return items
	case isMap && t.Kind() == reflect.Map:
		return group(flat, depth, func(name string) reflect.Type {
			if isBranch(t.Elem()) && strings.Contains(name, ".") {
				return nil
			}
			return t.Elem()
		})
	case isMap && t.Kind() == reflect.Struct:
		fields := fieldsOf(t)
		return group(flat, depth, func(name string) reflect.Type {
			f, _ := lookUp(fields, name)
			return f.typ
		})
	}
	return tree
}

func isBranch(t reflect.Type) bool {
	if t == nil {
		return false
	}
	t = pointee(t)
	return !isLeaf(t) && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map)
}

// group gathers keys under the children of one struct or map. typeOf is nil for
// a name that is not a child's.
func group(flat map[string]any, depth int, typeOf func(name string) reflect.Type) map[string]any {
	members, groups := map[string]any{}, map[string]map[string]any{}
	for key, value := range flat {
		name, rest, dotted := strings.Cut(key, ".")
		if typeOf(key) != nil || !dotted || !isBranch(typeOf(name)) {
			members[key] = value
		} else if groups[name] == nil {
			groups[name] = map[string]any{rest: value}
		} else {
			groups[name][rest] = value
		}
	}
	for name, keys := range groups {
		if _, hasValue := members[name]; !hasValue { // else decoding reports that value
			members[name] = keys
		}
	}
	for name, member := range members {
		if t := typeOf(name); t != nil {
			members[name] = nest(member, t, depth+1)
		}
	}
	return members
}
