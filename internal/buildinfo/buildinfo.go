// Package buildinfo names the running build, from what the go command stamped
// into it.
package buildinfo

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version overrides the module's version. Release builds set it with -X.
var version string

// A Build says what a binary was made from.
type Build struct {
	// Version is a tag, a pseudo-version, or "(devel)".
	Version string `json:"version"`
	// Commit is empty unless the binary was built in a checkout.
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Read describes the running binary.
func Read() Build {
	build := Build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		build.Version = cmp.Or(build.Version, info.Main.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				build.Commit = setting.Value
			}
		}
	}
	build.Version = cmp.Or(build.Version, "(devel)")
	return build
}

func (b Build) String() string {
	text := fmt.Sprintf("conclave %s %s %s", b.Version, b.Go, b.Platform)
	if b.Commit != "" {
		text += fmt.Sprintf(" commit %.12s", b.Commit)
	}
	return text
}
