package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/internal/nodeview"
	"github.com/conclave-go/conclave/recipes"
)

func newGetACLCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "getacl PATH", Aliases: []string{"getAcl"}, Short: "Print a node's access list (not on etcd)", Args: cobra.ExactArgs(1)}
	return onPath(cmd, func(ctx context.Context, client *recipes.Client, path string, _ []string) error {
		acl, err := client.Znodes().ACL(ctx, path)
		if err != nil {
			return err
		}
		var entries []map[string]string
		var lines []string
		for _, entry := range acl {
			entries = append(entries, map[string]string{"scheme": entry.Scheme, "id": entry.ID, "permissions": entry.Permissions.String()})
			lines = append(lines, entry.String())
		}
		return printResult(cmd, entries, nodeview.Lines(lines))
	})
}

func newSetACLCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "setacl PATH ACL",
		Aliases: []string{"setAcl"},
		Short:   "Replace a node's access list (not on etcd)",
		Example: "  conclave setacl /app auth::cdrwa,world:anyone:r",
		Args:    cobra.ExactArgs(2),
	}
	recursive := cmd.Flags().BoolP("recursive", "R", false, "also of everything below it")
	return onPath(cmd, func(ctx context.Context, client *recipes.Client, path string, rest []string) error {
		acl, err := backend.ParseACL(rest[0])
		set := func(ctx context.Context, path string) error { return client.Znodes().SetACL(ctx, path, acl) }
		if err == nil && *recursive {
			err = changeSubtree(cmd, client, path, "setting", set)
		} else if err == nil {
			err = set(ctx, path)
		}
		if err != nil {
			return err
		}
		return printPath(cmd, path, "")
	})
}
