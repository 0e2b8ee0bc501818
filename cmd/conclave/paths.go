package main

import (
	"cmp"
	"context"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/conclave-go/conclave/recipes"
)

const (
	completionPatience = 2 * time.Second
	maxCompletions     = 1000
)

// pathArg returns the path that the first argument names, or the working
// directory if there is none. Only the shell has relative paths.
func pathArg(ctx context.Context, args []string) string {
	arg := ""
	if len(args) > 0 {
		arg = args[0]
	}
	switch s := shellOf(ctx); {
	case len(args) > 0 && arg == "": // refused later: it may be an unset variable
		return ""
	case s != nil && !path.IsAbs(arg):
		return path.Join(s.dir, arg)
	case s != nil:
		return path.Clean(arg)
	case arg == "" || arg == "/":
		return "/"
	}
	return strings.TrimSuffix(arg, "/") // as completion leaves it
}

// completePaths completes a command's first argument from the service.
func completePaths(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	cmd.SetContext(ctx)
	if typed == "" && shellOf(ctx) == nil {
		typed = "/"
	}
	dir, start := path.Split(typed)
	var choices []cobra.Completion
	var isWhole bool // the only choice is known to have nothing below it
	// A service that is out of reach has no paths to offer.
	_ = withClient(func(ctx context.Context, _ *cobra.Command, client *recipes.Client, _ []string) error {
		names, err := client.Children(ctx, pathArg(ctx, []string{cmp.Or(dir, ".")}))
		for _, name := range names {
			if strings.HasPrefix(name, start) && len(choices) < maxCompletions {
				choices = append(choices, dir+name)
			}
		}
		if len(choices) == 1 {
			below, err := client.Children(ctx, pathArg(ctx, choices))
			if len(below) > 0 {
				choices[0] += "/"
			}
			isWhole = err == nil && len(below) == 0
		}
		return err
	})(cmd, nil)
	if isWhole {
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
	return choices, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// onPath completes a command whose first argument is a path, and gives run the others.
func onPath(cmd *cobra.Command, run func(ctx context.Context, client *recipes.Client, path string, rest []string) error) *cobra.Command {
	cmd.ValidArgsFunction = completePaths
	cmd.RunE = withClient(func(ctx context.Context, _ *cobra.Command, client *recipes.Client, args []string) error {
		return run(ctx, client, pathArg(ctx, args), args[min(1, len(args)):])
	})
	return cmd
}
