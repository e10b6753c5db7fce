package brokers

import (
	"syscall"
	"testing"

	"github.com/muster-sched/muster/test/internal/harness"
	"github.com/muster-sched/muster/test/internal/load"
)

func TestThePromisesHoldUnderLoadAcrossTheDeathOfALeader(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	for _, cluster := range []string{"east", "west", "north"} {
		r.Site.Agent(cluster, t.TempDir()).Ready()
	}
	l := load.Start(load.Config{Admin: r.User, Name: "load"})
	l.AwaitProgress()

	leader := r.ByRole()[0]
	leader.Stop(syscall.SIGKILL)
	l.AwaitProgress()
	r.Start(leader).Ready()
	l.AwaitProgress()
	l.Judge()
}
