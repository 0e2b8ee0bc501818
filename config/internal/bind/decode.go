package bind

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/conclave-go/conclave/config/internal/syntax"
)

// Decode writes a tree over *target. A struct keeps the fields that the tree
// leaves out; a list or map is replaced. If strict, an unknown key is an error.
func Decode(tree, target any, strict bool) error {
	return decoder{strict}.decode("", tree, reflect.ValueOf(target).Elem())
}

type decoder struct{ strict bool }

func (d decoder) decode(key string, tree any, v reflect.Value) error {
	members, isMap := tree.(map[string]any)
	items, isList := tree.([]any)
	var err error
	switch kind := v.Kind(); {
	case tree == nil:
		if kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Interface {
			v.SetZero()
		}
	case kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return d.decode(key, tree, v.Elem())
	case kind == reflect.Interface && v.NumMethod() == 0:
		v.Set(reflect.ValueOf(tree))
	case isLeaf(v.Type()):
		err = decodeLeaf(tree, v)
	case kind == reflect.Struct && isMap:
		return d.decodeStruct(key, members, v)
	case kind == reflect.Map && isMap:
		return d.decodeMap(key, members, v)
	case kind == reflect.Slice && isList, kind == reflect.Array && isList && len(items) == v.Len():
		return d.decodeList(key, items, v)
	default:
		err = mismatch(tree, v.Type())
	}
	if err != nil {
		return &syntax.Error{Key: key, Err: err}
	}
	return nil
}

func (d decoder) decodeStruct(key string, members map[string]any, v reflect.Value) error {
	fields, given := fieldsOf(v.Type()), map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		at := syntax.Join(key, name)
		f, known := lookUp(fields, name)
		if !known && d.strict {
			return &syntax.Error{Key: at, Err: errors.New("there is no such setting")}
		} else if !known {
			continue
		}
		if other, twice := given[f.name]; twice {
			return &syntax.Error{Key: at, Err: fmt.Errorf("it is also given as %q", other)}
		}
		given[f.name] = name
		if err := d.decode(at, members[name], allocate(v, f.index)); err != nil {
			return err
		}
	}
	return nil
}

// allocate is FieldByIndex that makes the embedded pointers on its way.
func allocate(v reflect.Value, index []int) reflect.Value {
	for _, i := range index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).Field(i)
	}
	return v
}

func (d decoder) decodeMap(key string, members map[string]any, v reflect.Value) error {
	v.Set(reflect.MakeMapWithSize(v.Type(), len(members)))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		at := syntax.Join(key, name)
		index, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if err := d.decode(at, name, index); err != nil {
			return err
		}
		if err := d.decode(at, members[name], element); err != nil {
			return err
		}
		v.SetMapIndex(index, element)
	}
	return nil
}

func (d decoder) decodeList(key string, items []any, v reflect.Value) error {
	if v.SetZero(); v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	}
	for i, item := range items {
		if err := d.decode(syntax.Join(key, i), item, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func decodeLeaf(tree any, v reflect.Value) error {
	text, isText := tree.(string)
	if v.Type() == durationType {
		duration, err := time.ParseDuration(strings.TrimSpace(fmt.Sprint(tree)))
		if err != nil {
			return mismatch(tree, v.Type())
		}
		v.SetInt(int64(duration))
		return nil
	}
	if number, isFloat := tree.(float64); isFloat && v.CanFloat() && !v.OverflowFloat(number) && !decodesItself(v.Type()) {
		v.SetFloat(number) // JSON has no infinity
		return nil
	}
	value := tree
	if isText && !decodesItself(v.Type()) {
		value = fromText(text, v)
	}
	encoded, err := json.Marshal(value)
	if err == nil {
		v.SetZero()
		err = json.Unmarshal(encoded, v.Addr().Interface())
	}
	if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType || encoded == nil {
		return mismatch(tree, v.Type())
	}
	return err
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// fromText reads text as the number or truth that v needs, if it is one.
// Properties have only text.
func fromText(text string, v reflect.Value) (value any) {
	trimmed := strings.TrimSpace(text)
	truth, isTruth := truths[strings.ToLower(trimmed)]
	var err error
	switch {
	case v.Kind() == reflect.Bool && isTruth:
		return truth
	case v.CanInt():
		value, err = strconv.ParseInt(trimmed, 10, 64)
	case v.CanUint():
		value, err = strconv.ParseUint(trimmed, 10, 64)
	case v.CanFloat():
		value, err = strconv.ParseFloat(trimmed, 64)
	}
	if value == nil || err != nil {
		return text
	}
	return value
}

func mismatch(tree any, t reflect.Type) error {
	got := fmt.Sprintf("%.60s", fmt.Sprint(tree))
	switch tree := tree.(type) {
	case string:
		got = strconv.Quote(got)
	case []any:
		got = fmt.Sprintf("a list of %d", len(tree))
	case map[string]any:
		got = "a map"
	}
	return fmt.Errorf("expected %s, not %s", expectation(t), got)
}

func expectation(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == durationType:
		return `a duration with a unit, such as "30s"`
	case decodesItself(t):
		return "a " + t.String()
	case zero.CanInt() || zero.CanUint():
		return "a whole number that fits " + t.Kind().String()
	case zero.CanFloat():
		return "a number"
	}
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "text in quotes"
	case reflect.Slice:
		return "a list"
	case reflect.Array:
		return fmt.Sprintf("a list of %d", t.Len())
	case reflect.Struct, reflect.Map:
		return "keys with values"
	}
	return "a " + t.String()
}
