package main

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
)

func TestConsoleServesUntilStopped(t *testing.T) {
	c, _ := onBundledServer(t)
	history := filepath.Join(t.TempDir(), "history.db")
	c.fails(1, "at least 16", "console", "--listen=127.0.0.1:0", "--history", history, "--token=short")

	run := c.start("console", "--listen=127.0.0.1:0", "--history", history, "--token=0123456789abcdef", "--json")
	run.stdout.await(t, "\n")
	where := decoded[map[string]string](t, run.stdout.String())
	response := check.Must(http.Post(where["url"]+"api/session", "application/json", nil))(t)
	check.OK(t, response.Body.Close())
	if response.StatusCode != http.StatusUnauthorized || where["history"] != history {
		t.Errorf("got %s from %v", response.Status, where)
	}
	run.stop()
	run.exits(0)
}
