package harness

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Write makes a file in a new temporary directory, and returns its path.
func Write(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Read returns a file's text. It takes a file that is not there for an empty one.
func Read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
