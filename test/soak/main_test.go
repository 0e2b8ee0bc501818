package soak

import (
	"testing"

	"github.com/conclave-go/conclave/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.MostlyWaiting()
	m.Run()
}
