//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

func TestCommandsAndFlagsStay(t *testing.T) {
	forEachRelease(t, func(t *testing.T, old release) {
		released := commands(t, old.source)
		requireKept(t, surface(released), surface(commands(t, ".")))
		requireStepsCover(t, released)
	})
}

// A command is what testdata/describe.go prints of one.
type command struct {
	Path    string
	Aliases []string
	Flags   []struct {
		Name, Shorthand, Type, Default string
		// Bare is the value that the flag has when it is given without one.
		Bare string
	}
}

// commands asks the muster program of a source tree for all its commands.
func commands(t *testing.T, source string) []command {
	t.Helper()
	describe, err := filepath.Abs("test/compat/testdata/describe.go")
	require.NoError(t, err)
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{"cmd/muster/compat_describe.go": describe}})
	require.NoError(t, err)
	text, err := output(source, "go", "run", "-overlay", harness.Write(t, "overlay.json", string(overlay)), "./cmd/muster")
	require.NoError(t, err)
	var all []command
	require.NoError(t, json.Unmarshal([]byte(text), &all))
	return all
}

// surface returns a line for each thing that a script may rely on.
func surface(all []command) []string {
	var lines []string
	for _, cmd := range all {
		lines = append(lines, cmd.Path+" is a command")
		for _, alias := range cmd.Aliases {
			lines = append(lines, cmd.Path+" has the alias "+alias)
		}
		for _, flag := range cmd.Flags {
			name := cmd.Path + " --" + flag.Name
			lines = append(lines,
				fmt.Sprintf("%s has the type %s", name, flag.Type),
				fmt.Sprintf("%s has the default %q", name, flag.Default),
				fmt.Sprintf("%s means %q when it is given no value", name, flag.Bare),
			)
			if flag.Shorthand != "" {
				lines = append(lines, name+" has the shorthand -"+flag.Shorthand)
			}
		}
	}
	return lines
}
