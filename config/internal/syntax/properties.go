package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
)

// Properties parses to one flat map of strings, with ${...} left alone. Render
// joins nested keys with dots, and lists of plain values with commas.
var Properties = Language{parse: parseProperties, keys: propertyKeys, Render: renderProperties}

var (
	propertyLoader = properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	propertyError  = regexp.MustCompile(`(?s)^properties: Line (\d+): (.*)`)
	propertyKey    = regexp.MustCompile(`^[ \t\f]*([^#!=:\s][^=:\s]*)`)
	// The library takes the \r of a continued line for its end, and the \n for the value's.
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

func parseProperties(text []byte) (any, error) {
	loaded, err := propertyLoader.LoadBytes([]byte(lineEnds.Replace(string(text))))
	if err != nil {
		if parts := propertyError.FindStringSubmatch(err.Error()); parts != nil {
			line, _ := strconv.Atoi(parts[1])
			err = &Error{Line: line, Err: errors.New(parts[2])}
		}
		return nil, err
	}
	tree := map[string]any{}
	for key, value := range loaded.Map() {
		tree[key] = value
	}
	return tree, nil
}

// propertyKeys goes backwards, because the last of a repeated key is the one that counts.
func propertyKeys(text []byte, found func(string, int)) {
	for i, line := range slices.Backward(strings.Split(lineEnds.Replace(string(text)), "\n")) {
		if key := propertyKey.FindStringSubmatch(line); key != nil {
			found(key[1], i+1)
		}
	}
}

func renderProperties(tree any) ([]byte, error) {
	if _, ok := tree.(map[string]any); !ok {
		return nil, errors.New("properties hold only a struct or a map")
	}
	flat := properties.NewProperties()
	flat.DisableExpansion, flat.WriteSeparator = true, "="
	if err := flatten(flat, "", tree); err != nil {
		return nil, err
	}
	var text bytes.Buffer
	_, err := flat.Write(&text, properties.UTF8)
	return text.Bytes(), err
}

func flatten(flat *properties.Properties, key string, tree any) error {
	switch tree := tree.(type) {
	case nil:
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(tree)) {
			if err := flatten(flat, Join(key, name), tree[name]); err != nil {
				return err
			}
		}
	case []any:
		items := make([]string, len(tree))
		for i, item := range tree {
			switch item.(type) {
			case map[string]any, []any:
				return &Error{Key: key, Err: errors.New("a list in properties holds only plain values; use another format")}
			}
			items[i] = fmt.Sprint(item)
		}
		return flatten(flat, key, strings.Join(items, ","))
	default:
		return flat.SetValue(key, tree)
	}
	return nil
}
