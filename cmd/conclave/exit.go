package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// The exit statuses of conclave itself. Those over 63 are from sysexits.h.
const (
	exitFailure = 1
	exitUsage   = 2
	exitLost    = 69 // EX_UNAVAILABLE
	exitBusy    = 75 // EX_TEMPFAIL
)

// An exitError ends the process with a status of its own. Without a cause it
// prints nothing.
type exitError struct {
	status int
	cause  error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// usageErrorf is a mistake in the command line that cobra cannot see.
func usageErrorf(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// execute runs a command line, reports its error, and returns its exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	// Whatever fails before a command starts is a mistake in the command line.
	status := exitUsage
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		if url := cmd.Flags().Lookup("url"); url != nil && url.Changed && url.Value.String() == "" {
			// An unset variable in a script must not send a command to another service.
			err = errors.New("--url is empty")
		}
		if err == nil {
			status = exitFailure
		}
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		if status = exit.status; exit.cause == nil {
			return status
		}
	}
	switch {
	case wantsJSON(cmd):
		_ = writeJSON(cmd.ErrOrStderr(), map[string]string{"error": err.Error()})
	case status == exitUsage:
		cmd.PrintErrf("conclave: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
	default:
		cmd.PrintErrln("conclave:", err)
	}
	return status
}

// unlessStopped returns nil if a command that runs until it is stopped was
// stopped, and otherwise err.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		return nil
	}
	return err
}
