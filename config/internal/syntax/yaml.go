package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v4"
)

// YAML is one document, with anchors and merges.
var YAML = Language{
	parse:   parseYAML,
	indents: true,
	keys: func(text []byte, found func(string, int)) {
		var root yaml.Node
		if yaml.Unmarshal(text, &root) == nil && len(root.Content) > 0 {
			yamlKeys(root.Content[0], "", found)
		}
	},
	Render: func(tree any) ([]byte, error) { return yaml.Dump(tree) },
}

func parseYAML(text []byte) (any, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var tree any
	for {
		var root yaml.Node
		var document any
		err := decoder.Decode(&root)
		if errors.Is(err, io.EOF) {
			return tree, nil
		} else if err == nil {
			err = prepare(&root)
		}
		if err == nil {
			err = root.Load(&document, yaml.WithV3Defaults(), yaml.WithUniqueKeys(false))
		}
		switch cause, located := errors.AsType[*yaml.LoadError](err); {
		case located:
			return nil, yamlError(cause)
		case err != nil:
			return nil, err
		case tree != nil && document != nil:
			return nil, &Error{Line: root.Line, Err: errors.New("a second YAML document starts here; give each its own path")}
		case document != nil:
			tree = document
		}
	}
}

func yamlError(cause *yaml.LoadError) error {
	err := errors.New(cause.Message)
	if began := cause.ContextMark.Line; began != 0 && began != cause.Mark.Line {
		err = fmt.Errorf("%w, %s from line %d", err, cause.ContextMsg, began)
	}
	return &Error{Line: cause.Mark.Line, Err: err}
}

// prepare stops keys and dates from being read as anything but what was written.
// It also refuses a repeated key, which the library takes quadratic time to find.
func prepare(node *yaml.Node) error {
	keys := map[string]int{}
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if tag := child.ShortTag(); child.Kind == yaml.ScalarNode && (tag == "!!timestamp" || isKey && tag != "!!merge") {
			child.Tag, child.Style = "!!str", yaml.DoubleQuotedStyle
		}
		if isKey && child.Kind == yaml.ScalarNode {
			if first, repeated := keys[child.Value]; repeated {
				return &Error{Line: child.Line, Err: fmt.Errorf("the key %.60q is already defined at line %d", child.Value, first)}
			}
			keys[child.Value] = child.Line
		}
		if err := prepare(child); err != nil {
			return err
		}
	}
	return nil
}

func yamlKeys(node *yaml.Node, key string, found func(string, int)) {
	for i, child := range node.Content {
		switch {
		case node.Kind == yaml.SequenceNode:
			found(Join(key, i), child.Line)
			yamlKeys(child, Join(key, i), found)
		case i%2 == 1:
			name := node.Content[i-1]
			found(Join(key, name.Value), name.Line)
			yamlKeys(child, Join(key, name.Value), found)
		}
	}
}
