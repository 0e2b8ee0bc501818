// Package testenv fits tests to the machine: what they do when it lacks something
// that they need, and how many run at once.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Strict reports whether a missing prerequisite fails a test. CI sets it so
// that nothing is skipped unnoticed.
func Strict() bool { return os.Getenv("CONCLAVE_TEST_STRICT") == "1" }

// Missing skips the test, or fails it when [Strict]. The advice says what is
// missing and how to get it.
func Missing(t testing.TB, advice string) {
	t.Helper()
	if Strict() {
		t.Fatalf("CONCLAVE_TEST_STRICT forbids skipping: %s", advice)
	}
	t.Skip(advice)
}

// Program returns the path of a program that the Debian package provides.
func Program(t testing.TB, name, debianPackage string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "needs "+name+": apt-get install "+debianPackage)
	}
	return path
}

// File returns path if the Debian package that provides it is installed.
func File(t testing.TB, path, debianPackage string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		Missing(t, "needs "+path+": apt-get install "+debianPackage)
	}
	return path
}

// Address returns the host:port of the running server that the variable names.
func Address(t testing.TB, variable string) string {
	t.Helper()
	address := os.Getenv(variable)
	if address == "" {
		Missing(t, "needs a server at "+variable+": go run ./test/withservices go test ...")
	}
	return address
}
