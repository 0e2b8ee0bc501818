package serve

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"

	"github.com/conclave-go/conclave/internal/zoocfg"
)

// Describe logs the warnings that [Run] would, and prints the main settings,
// without secrets. What is off, or left to the server's default, has no line.
func Describe(settings *zoocfg.Settings, out io.Writer, log *slog.Logger) error {
	report(settings, log)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(set bool, name string, value any) {
		if set {
			fmt.Fprintf(table, "%s\t%v\n", name, value)
		}
	}
	list := func(name string, values ...string) {
		text := strings.Join(values, ", ")
		row(text != "", name, text)
	}
	c := settings.Server
	list("data", c.DataDir)
	list("clients", c.ClientAddress)
	list("clients with TLS", c.SecureAddress)
	list("HTTP", settings.HTTPAddresses...)
	list("words", c.Words...)
	row(true, "tick", c.TickTime)
	row(len(c.SASLUsers) > 0, "SASL users", len(c.SASLUsers))
	list("required schemes", c.RequireAuth...)
	row(len(c.Members) > 0, "myid", c.ID)
	for _, m := range c.Members {
		row(true, "member", m)
	}
	row(len(c.Members) > 0 && c.PeerTimeout > 0, "peer timeout", c.PeerTimeout)
	row(c.PeerTLS != nil, "peers prove", "a certificate")
	row(c.PeerSecret != "", "peers prove", "a shared secret")
	return table.Flush()
}
