//go:build compat

package compat

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/muster-sched/muster"

// expectedChanges are those that apidiff calls incompatible, but that Muster cannot grow without.
var expectedChanges = []*regexp.Regexp{
	// This constant is there to rise.
	regexp.MustCompile(`^- \./federation\.SupportedLevel: value changed from \d+ to \d+$`),
	// A new call adds a method to the client interface that gRPC generates. That breaks only a type which implements the
	// interface without embedding it.
	regexp.MustCompile(`^- \./proto/\w+\.(Admin|Peer)Client\.\w+: added$`),
}

func TestExportedGoStays(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old release) {
		report, err := output(".", tool(t, "apidiff"), "-m", "-incompatible", exports(t, old.source), exports(t, "."))
		require.NoError(t, err)
		harmless := removalsOfUnimportablePackages(t, old.source)
		var broken []string
		for line := range strings.Lines(report) {
			change := strings.TrimSpace(line)
			expected := slices.ContainsFunc(expectedChanges, func(pattern *regexp.Regexp) bool { return pattern.MatchString(change) })
			if !expected && !slices.Contains(harmless, change) {
				broken = append(broken, change)
			}
		}
		require.Empty(t, broken, "what a release exports must stay, as a thin front if need be")
	})
}

// exports returns a file that describes all packages of a source tree. Of those, apidiff leaves out the internal ones.
func exports(t *testing.T, source string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "exports")
	_, err := output(source, tool(t, "apidiff"), "-m", "-w", file, module)
	require.NoError(t, err)
	return file
}

// removalsOfUnimportablePackages returns what apidiff would say if a program, or a package of tests alone, were removed.
func removalsOfUnimportablePackages(t *testing.T, source string) []string {
	t.Helper()
	const format = `{{if or (eq .Name "main") (not .GoFiles)}}- package {{.ImportPath}}: removed{{end}}`
	text, err := output(source, "go", "list", "-f", format, "./...")
	require.NoError(t, err)
	return strings.Split(text, "\n")
}
