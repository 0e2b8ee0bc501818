package main

import (
	"strconv"
	"testing"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/operate"
	"github.com/conclave-go/conclave/test/backends"
)

func TestMoveAndOffset(t *testing.T) {
	source, _ := onBundledServer(t)
	target := newCLI(t, backends.New(t, backends.Embedded))
	source.ok("create", "/a", "x")
	source.fails(2, "required", "move")
	source.fails(1, "scheme", "move", "--to", "")
	source.fails(1, "--read-only", "move", "--to", target.url, "--read-only")
	source.fails(2, "--yes", "move", "--to", target.url, "--abandon")

	report := decoded[operate.MoveReport](t, source.ok("move", "--to", target.url, "--json"))
	check.Equal(t, report.Copied, 1)
	target.prints(strconv.FormatInt(report.Offset, 10)+"\n", "offset", "get", "--read-only")
	source.fails(1, "nothing was deleted", "move", "--to", target.url, "--abandon", "--yes")
	target.ok("set", "/a", "y", "-v", "0") // which compares a Get's position with a Stat's

	target.fails(2, "--yes", "offset", "set", "--above", "7")
	target.fails(2, "whole number", "offset", "set", "--above", "", "--yes")
	target.fails(2, "either", "offset", "set", "7", "--above", "7", "--yes")
	target.fails(1, "go back", "offset", "set", "7", "--yes")
	target.prints(`{"offset":"4000000000000000001"}`+"\n", "offset", "set", "4000000000000000001", "--yes", "--json")
}

func TestDoctorsExitStatus(t *testing.T) {
	c, _ := onBundledServer(t)
	check.Equal(t, decoded[operate.Diagnosis](t, c.ok("doctor", "--json")).Verdict, operate.Warn)
	c.start("doctor", "--read-only").exits(exitUnchecked, "could not be made")
	c.ok("create", "/closed", "", "world:anyone:r")
	c.start("doctor", "--dir", "/closed").exits(1, "not fit")
}
