package mutants

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../.."

var plant = flag.Bool("plant", false, "plant each mutant, and run the suite that must catch it")

// mutate returns the text of the mutant's file, with the line changed.
func (m mutant) mutate(t *testing.T) string {
	source, err := os.ReadFile(filepath.Join(root, m.file))
	require.NoError(t, err)
	lines, found := strings.Split(string(source), "\n"), 0
	for i, line := range lines {
		if strings.TrimSpace(line) == m.line {
			lines[i] = m.planted
			found++
		}
	}
	require.Equal(t, 1, found, "%s must have this line once; if it has changed, plant %q anew:\n%s", m.file, m.name, m.line)
	return strings.Join(lines, "\n")
}

// overlay returns the file that has the go command build the mutant.
func (m mutant) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join(root, m.file))
	require.NoError(t, err)
	mutated, overlay := filepath.Join(t.TempDir(), "mutated.go"), filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(mutated, []byte(m.mutate(t)), 0o600))
	text, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}

func TestEveryPlantedLineIsStillThere(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			require.NotContains(t, m.file, "_test.go")
			require.NotEqual(t, m.line, m.planted)
			m.mutate(t)
		})
	}
}

func TestASuiteCatchesEveryMutant(t *testing.T) {
	if !*plant {
		t.Skip("`make mutants` runs this")
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			suite := exec.Command("go", append([]string{"test", "-count=1", "-vet=off", "-timeout=0", "-overlay=" + m.overlay(t)}, m.args...)...)
			suite.Dir = root
			out, err := suite.CombinedOutput()
			require.Error(t, err, "the suite has passed")
			verdict := regexp.MustCompile(m.says + ".*").Find(out)
			require.NotNil(t, verdict, "the suite has failed, but does not say %q:\n%s", m.says, out)
			t.Logf("%s %s", verdict, regexp.MustCompile(`SEED=\d+`).Find(out))
		})
	}
}
