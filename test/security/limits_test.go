package security

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestSettingsComeFromFlagsThenTheEnvironmentThenAFile(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	u.Refused(1, `"max-docs" is not a setting`, "dev", "--settings", harness.Write(t, "bad.yaml", "max-docs: 1"))
	dev := u.Command("dev", "--data", u.Dir, "--max-documents", "6", "--settings", harness.Write(t, "dev.yaml", "\ufeffmax-documents: 1\r\nmax-owner-jobs: 1\r\nmax-queue-jobs: 7\r\n"))
	dev.Env = append(dev.Env, "MUSTER_MAX_DOCUMENTS=1", "MUSTER_MAX_OWNER_JOBS=8")
	harness.Start(t, dev).Ready()

	refused := func(who harness.User, docs, words string) {
		who.Refused(1, words, "apply", "-f", harness.Write(t, "jobs.yaml", docs))
	}
	refused(u, harness.WaitingJobs(7, "default"), "has 7 documents, and the limit is 6")
	u.Apply(harness.WaitingJobs(6, "default"))
	refused(u, harness.WaitingJobs(2, "default"), "queue default would have more than the limit of 7 unfinished jobs")
	u.Apply(harness.WaitingJobs(1, "default"), harness.WaitingJobs(1, "research"))
	refused(u, harness.WaitingJobs(1, "research"), "admin would have more than the limit of 8 unfinished jobs")
	u.As("other", "--role", "submitter").Apply(harness.WaitingJobs(1, "research"))
	u.Must("cancel", "-q", "research")
	u.Apply(harness.WaitingJobs(1, "research"))
}

func TestOneOwnerCannotFillTheBrokersMemory(t *testing.T) {
	u := harness.NewDev(t, "--max-owner-mib", "1", "--max-owner-reservations", "2")
	other := u.As("other", "--role", "submitter")
	file := func(format string, numbers ...int) string {
		var docs []string
		for _, n := range numbers {
			docs = append(docs, fmt.Sprintf(format, n))
		}
		return harness.Write(t, "docs.yaml", strings.Join(docs, "\n---\n"))
	}

	// Ten of these are just under 1 MiB.
	large := "{kind: Job, name: j%d, podSets: [{command: [x], resources: {cpu: 9999}, env: {PAD: " + strings.Repeat("x", 100<<10) + "}}]}"
	u.Must("apply", "-f", file(large, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9))
	u.Must("cancel", "j0")
	u.Refused(1, "the jobs of admin would reach the limit of 1 MiB", "apply", "-f", file(large, 10))
	u.Must("apply", "--rerun", "-f", file(large, 0))
	other.Must("apply", "-f", file(large, 10))
	u.Must("delete", "job", "j1", "--force")
	u.Must("apply", "-f", file(large, 10))

	small := "{kind: Reservation, name: r%d, deadline: +1h, stages: [{resources: {cpu: 1m}, duration: 1m}]}"
	u.Refused(1, "admin would have more than the limit of 2 reservations", "apply", "-f", file(small, 0, 1, 2))
	u.Must("apply", "-f", file(small, 0, 1))
	u.Must("apply", "-f", file(strings.Replace(small, "+1h", "+2h", 1), 1))
	other.Must("apply", "-f", file(small, 2))
	u.Must("delete", "reservation", "r0")
	u.Must("apply", "-f", file(small, 3))
}

func TestWatchersAndRequestsAreLimitedForEachToken(t *testing.T) {
	u := harness.NewDev(t, "--max-watchers", "2", "--max-rate", "10")
	api := u.Connect(u.As("greedy", "--role", "viewer").Config())
	watch := func(ctx context.Context) error {
		stream, err := api.Watch(ctx, new(musterv1.WatchRequest))
		require.NoError(t, err)
		_, err = stream.Recv()
		return err
	}
	first, end := context.WithCancel(t.Context())
	require.NoError(t, watch(first))
	require.NoError(t, watch(t.Context()))
	require.ErrorContains(t, watch(t.Context()), "the limit of 2 calls")
	end()
	harness.Eventually(t, "there is room for another", func() bool { return watch(t.Context()) == nil })

	api, served := u.Connect(u.As("hasty", "--role", "viewer").Config()), 0
	for ; ; served++ {
		if _, err := api.ListClusters(t.Context(), new(musterv1.ListRequest)); err != nil {
			require.Equal(t, codes.ResourceExhausted, status.Code(err))
			break
		}
		require.Less(t, served, 100_000)
	}
	require.GreaterOrEqual(t, served, 20)
	u.Must("get", "clusters")
}

func TestARequestsSizeIsLimited(t *testing.T) {
	cfg := harness.NewDev(t).Config()
	for size, want := range map[int]int{4 << 20: http.StatusOK, 4<<20 + 1: http.StatusTooManyRequests} {
		code, _ := probe{route: "POST /v1/wait", body: strings.Repeat(" ", size-2) + "{}"}.overJSON(t, cfg.Address, cfg.Token)
		require.Equal(t, want, code)
	}
}
