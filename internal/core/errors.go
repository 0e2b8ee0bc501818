package core

import "errors"

// ErrFormat is documented in package recipes.
var ErrFormat = errors.New("not in a format that this version knows")

// Closed returns an [ErrClosed] for something other than the client, in its own words.
func Closed(message string) error { return closedError(message) }

type closedError string

func (e closedError) Error() string { return string(e) }

func (closedError) Is(target error) bool { return target == ErrClosed }
