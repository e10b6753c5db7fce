package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/proto/musterv1"
)

// rivals has a job that has run for a minute, and one that waits. Both are of a queue with slices of a minute.
func rivals() State {
	s := fleet(time.Minute).with("guest", "n0").with("owner", "")
	s.Jobs[0].Status.Attempts[0].StartedAt = timestamppb.New(start)
	s.Jobs[1].Queue, s.queue("guest").TimeSlice = "guest", "1m"
	return s
}

// slicing has the second job end the slice of the first.
func (s State) slicing() State {
	attempt := latest(s.evicting().Jobs[0])
	attempt.Message, attempt.Cause = "", &musterv1.Cause{Args: map[string]string{"job": s.Jobs[1].GetName(), "ground": "TimeSlice"}}
	return s
}

func TestASliceIsJudgedByTheStateOfItsPlan(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*State)
		says string
	}{
		"too early":        {func(s *State) { s.Now = s.Now.Add(-time.Second) }, "early"},
		"another queue":    {func(s *State) { s.Jobs[1].Queue = "owner" }, "another queue"},
		"another priority": {func(s *State) { s.Jobs[1].Priority = 1 }, "another priority"},
		"no slices":        {func(s *State) { s.queue("guest").TimeSlice = "0s" }, "has none"},
		"still starting":   {func(s *State) { s.Jobs[0].Status.State = musterv1.JobStatus_Starting }, "before it ran"},
	} {
		judge := func(planned, edited State) error {
			checker := new(Checker)
			checker.Step(planned)
			checker.Planning(planned.Now)
			checker.Step(edited)
			checker.Step(rivals().slicing())
			return checker.Err()
		}
		before, after := rivals(), rivals()
		c.edit(&before)
		c.edit(&after)
		require.ErrorContains(t, judge(before, rivals()), c.says, name)
		require.NoError(t, judge(rivals(), after), "%s, after the plan", name)
	}
}

func TestAPreemptionMustCostNoRetry(t *testing.T) {
	for retries, promise := range []int{0, 5} {
		checker, s := new(Checker), fleet(0).with("guest", "")
		doc := s.Jobs[0]
		doc.Retries, doc.Status.State = int32(retries), musterv1.JobStatus_Failed
		doc.Status.Attempts = []*musterv1.Attempt{{Attempt: 1, Reason: "Preempted"}, {Attempt: 2, Reason: "PodFailed"}}
		checker.Step(s)
		require.Equal(t, promise, brokenPromise(checker), "with %d retries: %v", retries, checker.Err())
	}
}
