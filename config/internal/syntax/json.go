package syntax

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// JSON refuses a repeated key, which encoding/json would let win in silence.
var JSON = Language{
	parse: func(text []byte) (any, error) {
		if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
			return nil, &Error{Line: lineAt(bytes.TrimRight(text, " \t\r\n"), err.Offset-1), Err: err}
		}
		return newJSONReader(text, nil).value("", 0)
	},
	keys:   func(text []byte, found func(string, int)) { _, _ = newJSONReader(text, found).value("", 0) },
	Render: func(tree any) ([]byte, error) { return EncodeJSON(tree, "  ") },
}

// EncodeJSON is json.MarshalIndent that leaves <, > and & alone, and ends the line.
func EncodeJSON(value any, indent string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// A jsonReader walks text that is known to be well formed.
type jsonReader struct {
	*json.Decoder
	text  []byte
	found func(key string, line int) // may be nil

	line    int
	counted int64
}

func newJSONReader(text []byte, found func(string, int)) *jsonReader {
	r := &jsonReader{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, found: found, line: 1}
	r.UseNumber()
	return r
}

func (r *jsonReader) next() json.Token {
	token, _ := r.Token()
	r.line += bytes.Count(r.text[r.counted:r.InputOffset()], []byte("\n"))
	r.counted = r.InputOffset()
	return token
}

// value builds keys only for a reader that reports them, as they can be long.
func (r *jsonReader) value(key string, depth int) (any, error) {
	token := r.next()
	if r.found != nil {
		r.found(key, r.line)
	}
	if depth > MaxDepth {
		return nil, &Error{Line: r.line, Err: ErrTooDeep}
	}
	child := func(step string) (any, error) {
		if r.found != nil {
			step = Join(key, step)
		}
		return r.value(step, depth+1)
	}
	switch token {
	case json.Delim('['):
		items := []any{}
		for r.More() {
			item, err := child(strconv.Itoa(len(items)))
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		r.next()
		return items, nil

	case json.Delim('{'):
		members := map[string]any{}
		for r.More() {
			name, _ := r.next().(string)
			if _, repeated := members[name]; repeated {
				return nil, &Error{Line: r.line, Err: fmt.Errorf("the key %.60q is given twice", name)}
			}
			member, err := child(name)
			if err != nil {
				return nil, err
			}
			members[name] = member
		}
		r.next()
		return members, nil
	}
	if number, ok := token.(json.Number); ok {
		return r.number(number)
	}
	return token, nil
}

func (r *jsonReader) number(number json.Number) (any, error) {
	if n, err := number.Int64(); err == nil {
		return n, nil
	}
	if n, err := strconv.ParseUint(number.String(), 10, 64); err == nil {
		return n, nil
	}
	if n, err := number.Float64(); err == nil {
		return n, nil
	}
	return nil, &Error{Line: r.line, Err: fmt.Errorf("the number %.60s is out of range", number)}
}
