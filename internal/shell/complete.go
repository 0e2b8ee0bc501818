package shell

import (
	"context"
	"strings"

	"github.com/kballard/go-shellquote"
)

// complete offers replacements for the word that ends at the cursor, which is
// pos characters into the line.
func (s *Shell) complete(ctx context.Context, line string, pos int) (head string, choices []string, tail string) {
	runes := []rune(line)
	typed, tail := string(runes[:pos]), string(runes[pos:])
	// The word starts after the last space that is outside quotes.
	head = typed
	var words []string
	for {
		head = head[:strings.LastIndex(head, " ")+1]
		var err error
		if words, err = shellquote.Split(head + "x"); err == nil && words[len(words)-1] == "x" {
			break
		}
		head = head[:len(head)-1]
	}
	words[len(words)-1] = unquote(typed[len(head):])

	for _, choice := range s.Complete(ctx, words) {
		choices = append(choices, escape(choice))
	}
	if len(choices) == 1 && !strings.HasSuffix(choices[0], "/") && tail == "" {
		choices[0] += " "
	}
	return head, choices, tail
}

// unquote reads a word whose closing quote may not be typed yet.
func unquote(word string) string {
	for _, closing := range []string{"", `"`, `'`} {
		if words, err := shellquote.Split(word + closing); err == nil && len(words) == 1 {
			return words[0]
		}
	}
	return word
}

// escape uses only backslashes, so that words with a common start keep it.
var escape = strings.NewReplacer(`\`, `\\`, ` `, `\ `, `"`, `\"`, `'`, `\'`).Replace
