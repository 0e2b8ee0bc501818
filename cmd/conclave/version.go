package main

import (
	"github.com/spf13/cobra"

	"github.com/conclave-go/conclave/internal/buildinfo"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, commit and platform of this build",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			build := buildinfo.Read()
			return printResult(cmd, build, build.String())
		},
	}
}
