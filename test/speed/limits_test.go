package speed

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// BenchmarkFlood times one token's submits while another's 64 callers submit and list as fast as they can, and its
// watchers read nothing.
func BenchmarkFlood(b *testing.B) {
	u := harness.NewUser(b)
	u.Dev()
	submit := func(ctx context.Context, api musterv1.AdminClient) error {
		_, err := api.Apply(ctx, harness.Applying(sleeper("", "999", 0)))
		return err
	}
	quiet, flooding := u.Connect(u.Config()), u.Connect(u.As("flood", "--role", "submitter").Config())
	ctx, stop := context.WithCancel(b.Context())
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	for i := range 64 {
		_, err := flooding.Watch(ctx, new(musterv1.WatchRequest))
		require.NoError(b, err)
		flood.Go(func() {
			for ctx.Err() == nil {
				if _ = submit(ctx, flooding); i%2 == 0 {
					_, _ = flooding.ListJobs(ctx, new(musterv1.ListJobsRequest))
				}
			}
		})
	}
	times := make([]time.Duration, 500)
	for i := range times {
		time.Sleep(10 * time.Millisecond)
		began := time.Now()
		require.NoError(b, submit(ctx, quiet))
		times[i] = time.Since(began)
	}
	reportSpread(b, "", times)
}

// BenchmarkMillion times one `muster apply` of a million jobs.
func BenchmarkMillion(b *testing.B) {
	u, path := harness.NewUser(b), harness.Write(b, "jobs.yaml", strings.ReplaceAll(harness.WaitingJobs(1_000_000, "default"), "- {", "--- {"))
	u.Dev()
	cmd := u.Command("apply", "-f", path)
	cmd.Stderr = os.Stderr
	b.ResetTimer()
	out, err := cmd.Output()
	require.NoError(b, err)
	require.Equal(b, 1_000_000, strings.Count(string(out), fmt.Sprintln(" created")))
}
