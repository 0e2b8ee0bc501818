package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/conclave-go/conclave/backend"
	"github.com/conclave-go/conclave/recipes"
)

// openInput opens a file, or standard input for "-".
func openInput(cmd *cobra.Command, name string) (io.ReadCloser, error) {
	switch {
	case name != "-":
		return os.Open(name)
	case shellOf(cmd.Context()) != nil:
		return nil, usageErrorf("the shell reads standard input itself; name a file")
	}
	// Nothing can cancel a read of standard input, so a signal abandons it.
	reader, writer := io.Pipe()
	go func() {
		defer context.AfterFunc(cmd.Context(), func() { writer.CloseWithError(cmd.Context().Err()) })()
		_, err := io.Copy(writer, cmd.InOrStdin())
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// readValue reads a file that is to fit one node.
func readValue(cmd *cobra.Command, name string) ([]byte, error) {
	file, err := openInput(cmd, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, backend.MaxValueSize+1))
	if len(data) > backend.MaxValueSize {
		return nil, fmt.Errorf("%s: %w: a value is limited to %d bytes", name, recipes.ErrTooLarge, backend.MaxValueSize)
	}
	return data, err
}

// addDataFlag adds --file. The function returns what that or DATA, the first of args, gives.
func addDataFlag(cmd *cobra.Command, required bool) func(args []string) ([]byte, error) {
	file := cmd.Flags().StringP("file", "f", "", "take the data from this file, or from standard input for -")
	return func(args []string) ([]byte, error) {
		switch fromFile := cmd.Flags().Changed("file"); {
		case fromFile && len(args) == 0:
			return readValue(cmd, *file)
		case !fromFile && len(args) > 0:
			return []byte(args[0]), nil
		case fromFile || required:
			return nil, usageErrorf("give either DATA or --file")
		}
		return nil, nil
	}
}
