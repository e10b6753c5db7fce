//go:build compose

package compose

import (
	"testing"

	"github.com/muster-sched/muster/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
