package harness

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience only keeps a test that has failed from hanging. No test measures time by it.
const Patience = 2 * time.Minute

// Eventually asks until the answer is yes. The words of what complete "gave up waiting until".
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for !holds() {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
		time.Sleep(20 * time.Millisecond)
	}
}

// A Gate holds pods up until it is opened, or its test ends.
type Gate struct {
	t    testing.TB
	path string
}

// NewGate returns a closed gate.
func NewGate(t testing.TB) Gate {
	t.Helper()
	return Gate{t: t, path: Write(t, "gate", "")}
}

// Wait returns a shell command that ends when the gate is open.
func (g Gate) Wait() string { return "while [ -e " + g.path + " ]; do sleep 0.05; done" }

// Open lets the pods go on.
func (g Gate) Open() { require.NoError(g.t, os.Remove(g.path)) }
