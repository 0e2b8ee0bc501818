package syntax

import (
	"errors"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// TOML has no null, so Render leaves out a key that is nil.
var TOML = Language{
	parse: func(text []byte) (any, error) {
		tree := map[string]any{}
		err := toml.Unmarshal(text, &tree)
		if cause, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := cause.Position()
			err = &Error{Line: line, Err: errors.New(strings.TrimPrefix(cause.Error(), "toml: "))}
		}
		return tree, err
	},
	keys: tomlKeys,
	Render: func(tree any) ([]byte, error) {
		if _, ok := tree.(map[string]any); !ok {
			return nil, errors.New("TOML holds only a struct or a map")
		}
		return toml.Marshal(tree)
	},
}

func tomlKeys(text []byte, found func(string, int)) {
	var breaks []int
	for offset, b := range text {
		if b == '\n' {
			breaks = append(breaks, offset)
		}
	}
	var parser unstable.Parser
	parser.Reset(text)
	table, lengths := "", map[string]int{} // of each array of tables so far
	for parser.NextExpression() {
		expression, key := parser.Expression(), ""
		if expression.Kind == unstable.KeyValue {
			key = table
		}
		for names := expression.Key(); names.Next(); {
			before, _ := slices.BinarySearch(breaks, int(names.Node().Raw.Offset))
			key = Join(key, string(names.Node().Data))
			found(key, before+1)
			if expression.Kind == unstable.ArrayTable && names.IsLast() {
				lengths[key]++
			}
			if length := lengths[key]; length > 0 {
				key = Join(key, length-1)
				found(key, before+1)
			}
		}
		if expression.Kind != unstable.KeyValue {
			table = key
		}
	}
}
