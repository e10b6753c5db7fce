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

// BenchmarkDashboard times each page, and Explain, with 10,000 full nodes and 100,000 jobs, of which 80,000 wait.
func BenchmarkDashboard(b *testing.B) {
	const jobs, queues, tries = 100_000, 50, 20
	u := harness.NewUser(b)
	u.Dev("--fleet", simulatedFleet(b, 10, 1000))
	var docs []string
	for i := range queues {
		docs = append(docs, fmt.Sprintf("{kind: Queue, name: g%d.q%d, guarantee: {cpu: 4000}}", i%5, i),
			fmt.Sprintf("{kind: Reservation, name: r%d, queue: g%d.q%[1]d, arrival: +%dh, deadline: +%dh, period: 24h, until: +720h, stages: [{count: 8, resources: {cpu: 32}, duration: 1h}]}", i, i%5, 5+i%12, 7+i%12))
	}
	u.Apply(docs...)
	request := harness.Applying()
	for i := range jobs {
		job := sleeper(fmt.Sprintf("g%d.q%d", i%5, i%queues), "16", 2*time.Hour)
		job.Name, job.TimeLimit, job.Labels = fmt.Sprint("job-", i), "3h", map[string]string{"sweep": fmt.Sprint("s", i/100)}
		request.Documents = append(request.Documents, harness.Applying(job).GetDocuments()...)
	}
	api, v := u.Connect(u.Config()), u.Visitor()
	_, err := api.Apply(b.Context(), request)
	require.NoError(b, err)
	harness.Eventually(b, "the fleet is full", func() bool { return strings.Contains(v.Page("/"), "<b>20,000</b> running") })

	measure := func(name string, call func()) {
		b.Run(name, func(b *testing.B) {
			times := make([]time.Duration, tries)
			for i := range times {
				began := time.Now()
				call()
				times[i] = time.Since(began)
			}
			reportSpread(b, "", times)
		})
	}
	for _, page := range [][2]string{
		{"Fleet", "/"},
		{"Queues", "/queues"},
		{"Calendar", "/calendar"},
		{"Usage", "/usage"},
		{"Jobs", "/jobs"},
		{"JobsByState", "/jobs?state=Running"},
		{"JobsByName", "/jobs?search=job-0"},
		{"JobsByLabel", "/jobs?search=sweep%3Ds0"},
		{"RunningJob", "/jobs/job-0"},
		{"WaitingJob", "/jobs/job-99999"},
	} {
		measure(page[0], func() { v.Page(page[1]) })
	}
	measure("Explain", func() {
		_, err := api.Explain(b.Context(), &musterv1.ExplainRequest{Job: "job-99999"})
		require.NoError(b, err)
	})
}
