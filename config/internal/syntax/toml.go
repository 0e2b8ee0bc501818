package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// maxTOMLKeys bounds the library's search for repeated keys, which is quadratic.
const maxTOMLKeys = 20_000

// TOML has no null, so Render leaves out a key that is nil.
var TOML = Language{
	parse: func(text []byte) (any, error) {
		if countTOMLKeys(text) > maxTOMLKeys {
			return nil, fmt.Errorf("it has more than %d keys and tables; split it, or use JSON", maxTOMLKeys)
		}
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

func countTOMLKeys(text []byte) (keys int) {
	var count func(node *unstable.Node)
	count = func(node *unstable.Node) {
		if node.Kind == unstable.KeyValue || node.Kind == unstable.Table || node.Kind == unstable.ArrayTable {
			keys++
		}
		for children := node.Children(); children.Next(); {
			count(children.Node())
		}
	}
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression(); {
		count(parser.Expression())
	}
	return keys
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
