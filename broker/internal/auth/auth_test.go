package auth

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

func TestOthersSeeNothingThatMayQuoteAJobsCommand(t *testing.T) {
	secret := &musterv1.Cause{Code: "Some", Args: map[string]string{"problem": "secret"}}
	job := &musterv1.Job{
		PodSets: []*musterv1.PodSet{{Command: []string{"secret"}, Env: map[string]string{"KEY": "secret"}}},
		Status: &musterv1.JobStatus{
			Owner: "ann", Reason: "Refused", Message: "secret; it keeps out of east for a while",
			Attempts: []*musterv1.Attempt{
				{Reason: "Preempted", Message: "job urgent took its room"},
				{Reason: "PodFailed", Message: "cannot run secret", Cause: secret},
				{Reason: "Refused", Message: "secret"},
			},
		},
	}
	shown := protojson.Format(Caller{&musterv1.Token{Name: "bob", Role: federation.Submitter}}.Redact(job))
	require.NotContains(t, shown, "secret")
	require.Contains(t, shown, "job urgent took its room")
}
