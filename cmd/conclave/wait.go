package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/conclave-go/conclave/internal/wakeup"
)

// A patience is the value of a flag that says how long to wait for others to act on a change.
type patience time.Duration

func addWaitFlag(cmd *cobra.Command, byDefault time.Duration, usage string) *patience {
	p := patience(byDefault)
	cmd.Flags().Var(&p, "wait", usage)
	return &p
}

func (p *patience) Type() string { return "duration" }

func (p *patience) String() string {
	if *p == 0 {
		return "0" // which the help text leaves out
	}
	return time.Duration(*p).String()
}

func (p *patience) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err == nil && d < 0 {
		return errors.New("it cannot be negative")
	}
	*p = patience(d)
	return err
}

// until calls look, at least once, until it reports true or the time is up. A look that has
// begun is seen through, so the caller always has a whole one to report.
func (p *patience) until(ctx context.Context, look func() (bool, error)) (met bool, err error) {
	deadline := time.Now().Add(time.Duration(*p))
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		met, err = look()
		left := time.Until(deadline)
		if met || err != nil || left <= 0 {
			return met, err
		}
		if !wakeup.Sleep(ctx, min(pause, left)) {
			return false, ctx.Err()
		}
	}
}
