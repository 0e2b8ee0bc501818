package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/conclave-go/conclave/internal/shell"
	"github.com/conclave-go/conclave/internal/subtree"
	"github.com/conclave-go/conclave/recipes"
)

// A shellState is what the commands of one shell share, through their context.
type shellState struct {
	parent *cobra.Command
	client *recipes.Client
	dir    string
}

type shellKey struct{}

// shellOf returns nil outside the shell.
func shellOf(ctx context.Context) *shellState {
	s, _ := ctx.Value(shellKey{}).(*shellState)
	return s
}

func newShellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shell",
		Short: "Run node commands in one session, with history and completion",
		Long: `Run node commands in one session, with history, completion and a working directory.
If standard input is not a terminal it is a script, which stops at the first failure.`,
		Args: cobra.NoArgs,
	}
	history := cmd.Flags().String("history", shell.DefaultHistoryFile(), `file that keeps the history; "" for none`)
	cmd.RunE = withClient(func(ctx context.Context, cmd *cobra.Command, client *recipes.Client, _ []string) error {
		s := &shellState{parent: cmd, client: client, dir: "/"}
		ctx = context.WithValue(ctx, shellKey{}, s)
		sh := shell.Shell{Prompt: s.prompt, Run: s.run, Complete: s.complete, Errors: cmd.ErrOrStderr()}
		if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
			return sh.Interact(ctx, *history)
		}
		status, line, err := sh.Script(ctx, cmd.InOrStdin())
		if err != nil {
			return fmt.Errorf("line %d of the script: %w", line, err)
		} else if status != 0 {
			return &exitError{status, fmt.Errorf("the script stopped at line %d", line)}
		}
		return nil
	})
	return cmd
}

func (s *shellState) prompt() string {
	dir := strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) { // the editor refuses these in a prompt
			return '?'
		}
		return r
	}, s.dir)
	if state := s.client.State(); state != recipes.Connected {
		return fmt.Sprintf("conclave (%v) %s> ", state, dir)
	}
	return "conclave " + dir + "> "
}

// command is made anew for each line, since flags keep their values.
func (s *shellState) command(words []string) *cobra.Command {
	root := &cobra.Command{Use: "conclave", Long: `Paths may be relative. Tab completes; "exit" or Ctrl-D leaves.`}
	root.CompletionOptions.DisableDefaultCmd = true
	root.PersistentFlags().Bool("json", wantsJSON(s.parent), "print results and errors as JSON")
	root.AddCommand(nodeCommands()...)
	root.AddCommand(newStatusCommand(), s.newCdCommand(), &cobra.Command{
		Use: "pwd", Short: "Print the working directory", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return printPath(cmd, s.dir, s.dir) },
	})
	root.SetOut(s.parent.OutOrStdout())
	root.SetErr(s.parent.ErrOrStderr())
	root.SetArgs(words)
	return root
}

func (s *shellState) newCdCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cd [PATH]", Short: "Change the working directory", Args: cobra.MaximumNArgs(1)}
	return onPath(cmd, func(ctx context.Context, client *recipes.Client, path string, _ []string) error {
		if cmd.Flags().NArg() == 0 {
			path = "/"
		}
		_, err := subtree.Children(ctx, client, path)
		if err == nil {
			s.dir = path
		}
		return err
	})
}

func (s *shellState) run(ctx context.Context, words []string) int {
	return execute(ctx, s.command(words))
}

// complete asks cobra, as the completion scripts of other shells do.
func (s *shellState) complete(ctx context.Context, words []string) []string {
	var answer strings.Builder
	root := s.command(slices.Insert(words, 0, cobra.ShellCompNoDescRequestCmd))
	root.SetOut(&answer)
	root.SetErr(io.Discard)
	if root.ExecuteContext(ctx) != nil {
		return nil
	}
	lines := strings.Split(strings.TrimSuffix(answer.String(), "\n"), "\n")
	return lines[:len(lines)-1] // the last is a directive
}
