package cli

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

func TestTheExamplesOfTheAPI(t *testing.T) {
	u, page := harness.NewDev(t), harness.Read("docs/api.md")
	_, code, _ := strings.Cut(harness.Read("deploy/examples/api/main.go"), "\nfunc run")
	require.Contains(t, page, code)
	run := func(args ...string) string {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = u.Command().Env
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return strings.ReplaceAll(string(out), " ", "")
	}
	require.Equal(t, "1succeeded\n", run("api"))
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	out := run("sh", "-ec", regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(page)[1])
	require.Regexp(t, `(?s)"name":"hello".*"name":"again".*"succeeded":2.*"nextPageToken":"\d+".*"data":"aGkK"`, out)
}
