package harness

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/musterv1"
)

// waiting is jobs that never start.
func waiting(n int, queue string) string {
	return strings.Repeat("- {kind: Job, queue: "+queue+", podSets: [{resources: {cpu: 999}, command: [true]}]}\n", n)
}

func TestSettingsComeFromFlagsThenTheEnvironmentThenAFile(t *testing.T) {
	t.Parallel()
	u := user{t, t.TempDir()}
	u.refused(1, `"max-docs" is not a setting`, "dev", "--settings", write(t, "bad.yaml", "max-docs: 1"))
	dev := u.command("dev", "--data", u.dir, "--max-documents", "6", "--settings", write(t, "dev.yaml", "\ufeffmax-documents: 1\r\nmax-owner-jobs: 1\r\nmax-queue-jobs: 7\r\n"))
	dev.Env = append(dev.Env, "MUSTER_MAX_DOCUMENTS=1", "MUSTER_MAX_OWNER_JOBS=8")
	start(t, dev).ready()

	refused := func(who user, docs, words string) { who.refused(1, words, "apply", "-f", write(t, "jobs.yaml", docs)) }
	refused(u, waiting(7, "default"), "has 7 documents, and the limit is 6")
	u.apply(waiting(6, "default"))
	refused(u, waiting(2, "default"), "queue default would have more than the limit of 7 unfinished jobs")
	u.apply(waiting(1, "default"), waiting(1, "research"))
	refused(u, waiting(1, "research"), "admin would have more than the limit of 8 unfinished jobs")
	u.as("other", "--role", "submitter").apply(waiting(1, "research"))
	u.must("cancel", "-q", "research")
	u.apply(waiting(1, "research"))
}

func TestWatchersAndRequestsAreLimitedForEachToken(t *testing.T) {
	u := newDev(t, "--max-watchers", "2", "--max-rate", "10")
	api := u.connect(u.as("greedy", "--role", "viewer").config())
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
	eventually(t, "there is room for another", func() bool { return watch(t.Context()) == nil })

	api, served := u.connect(u.as("hasty", "--role", "viewer").config()), 0
	for ; ; served++ {
		if _, err := api.ListClusters(t.Context(), new(musterv1.ListRequest)); err != nil {
			require.Equal(t, codes.ResourceExhausted, status.Code(err))
			break
		}
		require.Less(t, served, 100_000)
	}
	require.GreaterOrEqual(t, served, 20)
	u.must("get", "clusters")
}

func TestARequestsSizeIsLimited(t *testing.T) {
	cfg := newDev(t).config()
	for size, want := range map[int]int{4 << 20: http.StatusOK, 4<<20 + 1: http.StatusTooManyRequests} {
		code, _ := probe{route: "POST /v1/wait", body: strings.Repeat(" ", size-2) + "{}"}.overJSON(t, cfg.Address, cfg.Token)
		require.Equal(t, want, code)
	}
}

func TestTheExamplesOfTheAPI(t *testing.T) {
	u, page := newDev(t), read("docs/api.md")
	_, code, _ := strings.Cut(read("deploy/examples/api/main.go"), "\nfunc run")
	require.Contains(t, page, code)
	run := func(args ...string) string {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = u.command().Env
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

// BenchmarkFlood times one token's submits while another's 64 callers submit and list as fast as they can, and its
// watchers read nothing.
func BenchmarkFlood(b *testing.B) {
	u := user{b, b.TempDir()}
	u.dev()
	submit := func(ctx context.Context, api musterv1.AdminClient) error {
		_, err := api.Apply(ctx, applying(sleeper("", "999", 0)))
		return err
	}
	quiet, flooding := u.connect(u.config()), u.connect(u.as("flood", "--role", "submitter").config())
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
	u, path := user{b, b.TempDir()}, write(b, "jobs.yaml", strings.ReplaceAll(waiting(1_000_000, "default"), "- {", "--- {"))
	u.dev()
	cmd := u.command("apply", "-f", path)
	cmd.Stderr = os.Stderr
	b.ResetTimer()
	out, err := cmd.Output()
	require.NoError(b, err)
	require.Equal(b, 1_000_000, strings.Count(string(out), fmt.Sprintln(" created")))
}
