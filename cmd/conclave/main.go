// Command conclave runs locks, elections and queues from the shell, reads and
// writes nodes on any backend, and runs Conclave's ZooKeeper-compatible server.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, newRootCommand()))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "conclave",
		Short: "Locks, elections, queues and nodes on ZooKeeper, etcd or Conclave's own server",
	}
	root.PersistentFlags().String("url", "", "service to connect to (default $"+urlVariable+", or "+defaultURL+")")
	root.PersistentFlags().Bool("json", false, "print results and errors as JSON")

	addGroup(root, "Server and tools",
		newServeCommand(),
		newStatusCommand(),
		newVersionCommand(),
	)
	return root
}

// addGroup adds commands under a heading of the help text.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
