package access

import (
	"os"
	"testing"

	"github.com/muster-sched/muster/test/internal/harness"
)

func TestMain(m *testing.M) {
	if os.Getenv(echoVariable) != "" {
		serveEcho()
	}
	harness.Main(m)
}
