package testenv

import (
	"flag"
	"runtime"
	"strconv"
)

// MostlyWaiting is for the TestMain of tests that spend their time waiting, on
// session timeouts for one. It lets more of them run at once than there are
// cores, unless -parallel is given.
func MostlyWaiting() {
	const extra = 4
	if !flag.Parsed() {
		_ = flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+extra))
	}
}
