package main

import (
	"log/slog"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/conclave-go/conclave/server"
)

func newServeCommand() *cobra.Command {
	var cfg server.Config
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a server in the foreground, until SIGTERM or Ctrl-C",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cfg.DataDir, err = filepath.Abs(cfg.DataDir); err != nil {
				return err
			}
			cfg.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			s, err := server.Start(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			cfg.Logger.Info("serving", "address", s.Addr(), "data", cfg.DataDir)
			select {
			case <-cmd.Context().Done():
			case <-s.Done():
			}
			return s.Close()
		},
	}
	cmd.Flags().StringVar(&cfg.DataDir, "data-dir", "conclave-data", "directory for the log and snapshots")
	cmd.Flags().StringVar(&cfg.ClientAddress, "listen", "127.0.0.1:2181", "address that clients connect to")
	return cmd
}
