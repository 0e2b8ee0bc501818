package main

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/conclave-go/conclave/config"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/test/backends"
	"github.com/conclave-go/conclave/test/helpers/configtest"
)

// withHistoryIn returns a function that makes a command line of "config", on a new history.
func withHistoryIn(dir string) func(args ...string) []string {
	return func(args ...string) []string {
		return slices.Concat([]string{"config"}, args, []string{"--history", dir + "/history.db"})
	}
}

func TestABadConfigurationIsRolledBack(t *testing.T) {
	onEachBackend(t, func(t *testing.T, c cli, b *backends.Backend) {
		const path, good, bad = "/app/limits.yaml", "rate: 5\n", "rate: -5\n"
		line := withHistoryIn(t.TempDir())
		c.with(good).prints("revision 1\n", line("set", path, "-", "--author", "ann", "-m", "first")...)
		value := check.Must(config.Open[configtest.Limits](t.Context(), clientOf(t, b).Client, path, config.WithReport("web-1")))(t)
		defer value.Close()
		rollout := func() rolloutView {
			return decoded[rolloutView](t, c.ok("config", "rollout", path, "--json", "--read-only"))
		}
		check.Eventually(t, "the reader reports", func() bool { return rollout().Current == 1 })
		before := rollout().Version

		set := decoded[documentView](t, c.with(bad).start(line("set", path, "-", "--wait", "1m", "--json")...).exits(1, "is stored", "web-1 says", "cannot be negative"))
		refusal := rollout()
		check.Equal(t, []config.Version{refusal.Version, refusal.Readers[0].Version}, []config.Version{set.Version, before})
		check.Says(t, errors.New(c.start("config", "rollout", path, "--wait", "1m").exits(1, "1 of 1 readers refused")), "0 current, 1 refused, 0 behind")
		check.Says(t, errors.New(c.ok(line("diff", path, "--read-only")...)), "-"+good+"+"+bad)

		c.fails(2, "--yes", line("rollback", path)...)
		c.fails(1, "--read-only", line("rollback", path, "--yes", "--read-only")...)
		c.prints("revision 3 restores revision 1\n", line("rollback", path, "--yes", "--wait", "1m")...)
		c.prints(good, "config", "get", path)
		check.Equal(t, value.Snapshot().Err, nil)

		revisions := decoded[[]revisionView](t, c.ok(line("history", path, "--json", "--read-only")...))
		check.Equal(t, []bool{revisions[0].Live, revisions[1].Live, revisions[2].Live}, []bool{true, false, false})
		check.Equal(t, []string{revisions[0].Message, revisions[2].Author, revisions[2].Message}, []string{"Roll back to revision 1", "ann", "first"})
	})
}

func TestConfigHistoryAndWritesAroundIt(t *testing.T) {
	c, _ := onBundledServer(t)
	dir := t.TempDir()
	line := withHistoryIn(dir)
	c.fails(1, "no such file", line("history", "/size")...)
	check.Equal(t, len(check.Must(os.ReadDir(dir))(t)), 0)

	first := decoded[documentView](t, c.with("1\n").ok(line("set", "/size", "-", "-v", "0", "-m", "clear\x1b[2J", "--json")...))
	check.Equal(t, first.Version, decoded[documentView](t, c.ok("config", "get", "/size", "--json")).Version)
	c.with("2\n").fails(1, "read it again", line("set", "/size", "-", "-v", "0")...)
	c.with("{").fails(1, "-: ", line("set", "/size", "-")...)
	c.fails(1, "no earlier revision", line("rollback", "/size", "--yes")...)
	c.fails(1, "no revision 7", line("rollback", "/size", "7", "--yes")...)
	c.fails(2, "is no revision", line("diff", "/size", "first")...)
	c.fails(1, "no revision of /other", line("history", "/other")...)
	c.fails(2, "--history is empty", "config", "set", "/size", "-", "--history", "")

	c.ok("set", "/size", "2\n")
	if got := c.start(line("history", "/size")...).exits(0, "not set through this history"); strings.Contains(got, "\x1b") || strings.Contains(got, "live") {
		t.Errorf("got %q", got)
	}
	check.Says(t, errors.New(c.with("3\n").ok("config", "diff", "/size", "--file", "-")), "-2\n+3\n")
	c.prints("revision 3 restores revision 1\n", line("rollback", "/size", "--yes")...)
	check.Says(t, errors.New(decoded[diffView](t, c.ok(line("diff", "/size", "1", "2", "--json")...)).Diff), "-1\n+2\n")
	c.prints("", line("diff", "/size", "1")...)
	check.Equal(t, strings.Count(c.start(line("history", "/size", "-n", "2")...).exits(0, "newest 2"), "\n"), 3)
	c.start("config", "rollout", "/size").exits(0, "no reader of /size reports")
}

func TestConfigSetFindsTheHistoryInTheEnvironment(t *testing.T) {
	c := newCLI(t, backends.New(t, backends.Embedded))
	t.Setenv(historyVariable, "")
	c.with("1").fails(2, "name the history", "config", "set", "/size", "-", "-m", "this would be lost")
	t.Setenv(historyVariable, t.TempDir()+"/history.db")
	c.with("1").prints("revision 1\n", "config", "set", "/size", "-")
}

func TestEscapeControls(t *testing.T) {
	check.Equal(t, escapeControls("+é\t'a'\x1b[2J\r\n\u202e"), "+é\t'a'\\x1b[2J\\r\n\\u202e")
}
