package main

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// version is set by the Makefile and by deploy/dist.sh.
var version string

// currentVersion falls back on what Go records: the tag or the commit, or "(devel)" if it was built outside git.
func currentVersion() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = strings.Trim(info.Main.Version, "()")
	}
	return cmp.Or(version, recorded, "devel")
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: takes(0, 0),
		Example: "  muster version",
		Run:     func(*cobra.Command, []string) { fmt.Println("muster", currentVersion()) },
	}
}
