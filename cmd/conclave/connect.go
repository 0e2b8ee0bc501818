package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	_ "github.com/conclave-go/conclave/backend/embedded"
	_ "github.com/conclave-go/conclave/backend/etcd"
	_ "github.com/conclave-go/conclave/backend/zookeeper"
	"github.com/conclave-go/conclave/recipes"
)

const (
	urlVariable = "CONCLAVE_URL"
	defaultURL  = "zk://127.0.0.1:2181"
)

// serviceURL returns the URL from --url, the environment or the default.
func serviceURL(cmd *cobra.Command) string {
	flag, _ := cmd.Flags().GetString("url")
	return cmp.Or(flag, os.Getenv(urlVariable), defaultURL)
}

// connect opens a client, which the caller closes.
func connect(cmd *cobra.Command, options ...recipes.Option) (*recipes.Client, error) {
	return recipes.Connect(cmd.Context(), serviceURL(cmd), options...)
}

// sharedClient is the context key under which the shell lends its client.
type sharedClient struct{}

// withClient makes a RunE of a function that needs a client.
func withClient(run func(ctx context.Context, cmd *cobra.Command, client *recipes.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, lent := cmd.Context().Value(sharedClient{}).(*recipes.Client)
		if !lent {
			var err error
			if client, err = connect(cmd); err != nil {
				return err
			}
			defer client.Close()
		}
		return run(cmd.Context(), cmd, client, args)
	}
}
