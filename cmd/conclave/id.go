package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/conclave-go/conclave/idgen"
	"github.com/conclave-go/conclave/recipes"
)

func newIDCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "id PATH",
		Short: "Print unique IDs, one a line",
		Long:  "Print IDs, one a line, each greater than any that was given for PATH before.",
		Args:  cobra.ExactArgs(1),
	}
	count := cmd.Flags().Int64P("count", "n", 1, "how many")
	start := cmd.Flags().Int64("start", 1, "the least ID to give, as when taking over from another system")
	snowflake := cmd.Flags().Bool("snowflake", false, "give IDs that start with their time instead")
	cmd.MarkFlagsMutuallyExclusive("start", "snowflake")
	return onPath(cmd, func(ctx context.Context, client *recipes.Client, path string, _ []string) error {
		if *count < 1 || *count > idgen.MaxReserve {
			return usageErrorf("--count must be from 1 to %d", int64(idgen.MaxReserve))
		}
		if *snowflake {
			generator := idgen.NewSnowflake(client, path)
			defer func() { _ = generator.Release(ctx) }() // a lost lease made no IDs
			return printIDs(cmd, *count, func(int64) (int64, error) { return generator.Next(ctx) })
		}
		first, err := idgen.NewSequence(client, path, idgen.WithStart(*start)).Reserve(ctx, *count)
		if err != nil {
			return err
		}
		return printIDs(cmd, *count, func(i int64) (int64, error) { return first + i, ctx.Err() })
	})
}

func printIDs(cmd *cobra.Command, count int64, id func(i int64) (int64, error)) error {
	format := "%d\n"
	if wantsJSON(cmd) {
		format = `{"id":"%d"}` + "\n" // many JSON readers round numbers this large
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	for i := range count {
		next, err := id(i)
		if err == nil {
			_, err = fmt.Fprintf(out, format, next)
		}
		if err != nil {
			return errors.Join(err, out.Flush())
		}
	}
	return out.Flush()
}
