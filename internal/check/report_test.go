package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// afterAnHour has seen two pods of 1 CPU hold room for an hour. They say that they ran for 58 minutes of it, for some queue.
func afterAnHour(queue string) *Checker {
	at := func(d time.Duration) State {
		s := fleet(d).with("guest", "n0")
		s.Seen, s.Level = d, level.Accounting
		return s
	}
	checker := new(Checker)
	checker.Step(at(0))
	for rank := range int32(2) {
		pod := Pod{Job: "guest", Attempt: 1, Rank: rank}
		checker.Uses(pod, Use{Group{Queue: queue, Cluster: "c"}, cpu("1")}, time.Minute)
		checker.Releases(pod, 59*time.Minute)
	}
	checker.Step(at(time.Hour))
	return checker
}

func TestAReportMustAgreeWithThePodsAndWithThePieces(t *testing.T) {
	for name, c := range map[string]struct {
		podsSay     string
		hours, lost float64
		says        string
	}{
		"the exact sum":            {"guest", 2, 0, ""},
		"less than the pods ran":   {"guest", 1.9, 0, "not the pods' own"},
		"more than starts explain": {"guest", 2.001, 0, "not the pods' own"},
		"pods of another queue":    {"owner", 2, 0, "not the pods' own"},
		"between the two":          {"guest", 1.99, 0, "not those of the pieces"},
		"lost to no preemption":    {"guest", 2, 2, "lost hours"},
	} {
		checker := afterAnHour(c.podsSay)
		item := &musterv1.ReportItem{Queue: new("guest"), Hours: map[string]float64{"cpu": c.hours}, LostHours: map[string]float64{"cpu": c.lost}}
		checker.Report(&musterv1.Report{Items: []*musterv1.ReportItem{item}}, []string{"queue"}, 0)
		if c.says == "" {
			require.NoError(t, checker.Err(), name)
		} else {
			require.ErrorContains(t, checker.Err(), c.says, name)
		}
	}
}

func TestTheGapIsWhatStartsAndStopsTake(t *testing.T) {
	require.Equal(t, Gap{Ran: 2 * 58 * time.Minute, Starting: 2 * time.Minute, Stopping: 2 * time.Minute}, afterAnHour("guest").GapIn("cpu"))
}
