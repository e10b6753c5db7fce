package access

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

func TestAProgressBarShowsAsItIsDrawn(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("j", 2, `printf '\r10%%'; printf '\r20%%'; sleep 600`))
	logs := harness.Start(t, u.Command("logs", "-f", "j"))
	logs.Says(`\r\[0\] 20%`)
	logs.Says(`\r\[1\] 20%`)
}

func TestPythonHoldsNoOutputBackUnlessItIsToldTo(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
	u := harness.NewDev(t)
	harness.Start(t, u.Command("run", "--", "python3", "-c", "print('a line'); import time; time.sleep(600)")).Says("a line\n")
	require.Equal(t, "False\n", u.Must("run", "-e", "PYTHONUNBUFFERED=", "--", "python3", "-c", "import sys; print(sys.stdout.write_through)"))
}
