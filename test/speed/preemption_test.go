package speed

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// fillWithBorrowers returns when the examples' fleet is full of jobs that ignore SIGTERM.
func fillWithBorrowers(u harness.User, grace time.Duration) {
	var docs []string
	for i := range 7 {
		docs = append(docs, harness.Script(fmt.Sprint("b", i), 1, `trap "" TERM; echo up; sleep 600`, "gracePeriod: "+grace.String()))
	}
	u.Apply(docs...)
	for i := range docs {
		u.Await(fmt.Sprint("b", i), musterv1.JobStatus_Running)
		harness.Eventually(u.T, "it ignores SIGTERM", func() bool { return strings.Contains(u.Must("logs", fmt.Sprint("b", i)), "up") })
	}
}

// BenchmarkReclaim times an entitled job from its submission until it runs, beyond the grace period of borrowers that
// ignore SIGTERM.
func BenchmarkReclaim(b *testing.B) {
	const grace = time.Second
	u := harness.NewUser(b)
	u.Dev()
	var longest time.Duration
	for i := 0; b.Loop(); i++ {
		fillWithBorrowers(u, grace)
		name := fmt.Sprint("entitled", i)
		u.Apply(harness.Script(name, 4, "true", "queue: research, maxClusters: 3"))
		status := u.Await(name, musterv1.JobStatus_Succeeded)
		longest = max(longest, status.GetAttempts()[0].GetStartedAt().AsTime().Sub(status.GetSubmittedAt().AsTime())-grace)
	}
	b.ReportMetric(float64(longest.Milliseconds()), "max-ms-past-grace")
}

// BenchmarkSlot times a gang over two clusters from the start of its slot until it runs.
func BenchmarkSlot(b *testing.B) {
	u := harness.NewUser(b)
	u.Dev()
	var longest time.Duration
	for i := 0; b.Loop(); i++ {
		fillWithBorrowers(u, 2*time.Second)
		name := fmt.Sprint("booked", i)
		slot := u.Book(name, "research", 4)
		longest = max(longest, u.Await(name, musterv1.JobStatus_Succeeded).GetAttempts()[0].GetStartedAt().AsTime().Sub(slot))
		require.Len(b, u.Where(name), 2)
		u.Must("delete", "reservation", name)
	}
	b.ReportMetric(float64(longest.Milliseconds()), "max-ms-past-start")
}
