package speed

import (
	"flag"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

var program = flag.String("muster", "", "for BenchmarkNeighbour, the muster `PROGRAM` to measure in place of this tree's")

const (
	// A broker is killed after this long, so that one that has stalled does not keep the machine busy.
	brokerLifetime = 2 * time.Minute
	// The cost of an instant job is the mean of this many.
	instantJobs = 20
	// While the heavy user's command runs, the other user submits a job this often.
	probeInterval = 100 * time.Millisecond
)

// A neighbourhood is one broker process with two users. The heavy one, in queue heavy, asks for what costs the broker
// most. The other, in queue other, has a job that runs throughout, and submits small ones. The agents are not in the
// broker's process, so its CPU time is the broker's alone.
type neighbourhood struct {
	b       *testing.B
	site    harness.Site
	address string
	broker  *harness.Daemon
	admin   harness.User
	heavy   harness.User
	other   musterv1.AdminClient
	// longestStart is the longest that one of the other user's jobs has taken from its submission until it ran.
	longestStart time.Duration
}

func newNeighbourhood(b *testing.B, clusters int, nodes int32, resources map[string]string) *neighbourhood {
	n := &neighbourhood{
		b:       b,
		site:    harness.NewSite(b),
		address: fmt.Sprint("127.0.0.1:", harness.FreePort(b)),
		admin:   harness.NewUser(b).Using(harness.Program(*program)),
	}
	n.startBroker()
	simulate(n.site, clusters, nodes, resources)
	n.admin.Apply("{kind: Queue, name: heavy}", "{kind: Queue, name: other}")
	n.heavy = n.admin.As("heavy", "--role", "submitter")
	n.other = n.admin.Connect(n.admin.As("other", "--role", "submitter").Config())

	// The agent stops this job unless a leader has answered its heartbeats within 10 s.
	leased := sleeper("other", "100m", time.Hour)
	leased.Name, leased.OnClusterLost, leased.LostAfter = "leased", "retry", "10s"
	timeToRunning(b, n.other, leased)
	b.ReportMetric(0, "ns/op")
	return n
}

func (n *neighbourhood) startBroker() {
	broker := n.site.Broker(n.admin, "--listen", n.address)
	killer := time.AfterFunc(brokerLifetime, func() { _ = broker.Cmd.Process.Kill() })
	n.b.Cleanup(func() { killer.Stop() })
	n.broker = broker.Ready()
}

func (n *neighbourhood) metric(name string) float64 { return metric(n.admin, n.address, name) }

// cpu returns the CPU-seconds that the broker's process has used.
func (n *neighbourhood) cpu() float64 { return n.metric("process_cpu_seconds_total") }

// runInstantJob submits a job of the other user's that ends at once, and waits until it has.
func (n *neighbourhood) runInstantJob() {
	n.longestStart = max(n.longestStart, timeToRunning(n.b, n.other, sleeper("other", "100m", 0)))
	time.Sleep(probeInterval) // Its end comes in this time, and is then a round of its own.
}

// reportInstantJobs reports what one of the other user's jobs costs the broker, in all and for each round.
func (n *neighbourhood) reportInstantJobs(name string) {
	const roundsMetric = "muster_round_duration_seconds_count"
	cpu, rounds := n.cpu(), n.metric(roundsMetric)
	for range instantJobs {
		n.runInstantJob()
	}
	cpu, rounds = n.cpu()-cpu, n.metric(roundsMetric)-rounds
	n.b.ReportMetric(1000*cpu/instantJobs, name+"-job-cpu-ms")
	n.b.ReportMetric(1000*cpu/rounds, name+"-round-cpu-ms")
}

// reportCommand runs a command of the heavy user's, which must exit with the code, and reports its time and the
// broker's CPU time. The other user's jobs go on meanwhile, and are part of that CPU time.
func (n *neighbourhood) reportCommand(name string, code int, args ...string) (output string) {
	cpu, began := n.cpu(), time.Now()
	command := harness.Start(n.b, n.heavy.Command(args...))
	took := make(chan time.Duration, 1)
	go func() {
		<-command.Exited
		took <- time.Since(began)
	}()
	for !command.HasExited() {
		n.runInstantJob()
	}
	output = harness.Read(command.Log)
	require.Equal(n.b, code, command.Cmd.ProcessState.ExitCode(), output)
	n.b.ReportMetric((<-took).Seconds(), name+"-s")
	n.b.ReportMetric(n.cpu()-cpu, name+"-cpu-s")
	return output
}

func (n *neighbourhood) reportApply(name string, code int, docs ...string) (output string) {
	return n.reportCommand(name, code, "apply", "-f", harness.Write(n.b, "heavy.yaml", strings.Join(docs, "\n---\n")))
}

// reportHarm reports what the other user has suffered so far.
func (n *neighbourhood) reportHarm() {
	jobs, err := n.other.ListJobs(n.b.Context(), &musterv1.ListJobsRequest{Selector: &musterv1.JobSelector{Jobs: []string{"leased"}}})
	require.NoError(n.b, err)
	stops := 0
	for _, attempt := range jobs.GetItems()[0].GetStatus().GetAttempts() {
		if attempt.GetReason() != "" {
			stops++
		}
	}
	n.b.ReportMetric(float64(stops), "leased-job-stops")
	n.b.ReportMetric(1000*n.longestStart.Seconds(), "longest-start-ms")
}

// reportRestart kills the broker, so that it has only its log to start from. It reports the time until the next one is
// ready, and that one's CPU time until it has run a job. That job's start includes the wait for its agent to connect again.
func (n *neighbourhood) reportRestart() {
	n.broker.Stop(syscall.SIGKILL)
	began := time.Now()
	n.startBroker()
	n.b.ReportMetric(time.Since(began).Seconds(), "restart-s")
	n.longestStart = 0
	n.runInstantJob()
	n.b.ReportMetric(n.cpu(), "restart-cpu-s")
	n.b.ReportMetric(1000*n.longestStart.Seconds(), "restarted-start-ms")
}

// fill runs a gang of the heavy user's in each cluster, with a pod of so many CPUs on each node.
func (n *neighbourhood) fill(clusters, nodes, cpus int) {
	const gang = "{kind: Job, name: fill%d, queue: heavy, podSets: [{count: %d, resources: {cpu: %d}, command: [work]}]}"
	for i := range clusters {
		n.heavy.Apply(fmt.Sprintf(gang, i, nodes, cpus))
		n.heavy.Await(fmt.Sprint("fill", i), musterv1.JobStatus_Running)
	}
}

// BenchmarkNeighbour measures what one user's costliest requests do to another user. docs/performance.md describes them.
func BenchmarkNeighbour(b *testing.B) {
	for _, sets := range []int{4, 32} {
		b.Run(fmt.Sprint("Gang", sets), func(b *testing.B) { besideAWaitingGang(b, sets) })
	}
	for _, reservations := range []int{100, 300} {
		b.Run(fmt.Sprint("Nightly", reservations), func(b *testing.B) { besideNightlyReservations(b, reservations) })
	}
	b.Run("Sizes", besideBlockedJobsOfAllSizes)
	b.Run("UsageOfWaves", func(b *testing.B) { besideAListOfUsage(b, 1000, 160) })
	b.Run("UsageOfOccurrences", func(b *testing.B) { besideAListOfUsage(b, 32, 5000) })
}

// besideAWaitingGang has a gang of 1,200 pods wait in a fleet that has room for 1,000 of them.
func besideAWaitingGang(b *testing.B, sets int) {
	const clusters, nodes, pods = 10, 100, 1200
	n := newNeighbourhood(b, clusters, nodes, map[string]string{"cpu": "12"})
	n.fill(clusters, nodes, 8)
	n.reportInstantJobs("before")

	podSets := make([]string, sets)
	for i := range podSets {
		podSets[i] = fmt.Sprintf("{name: s%d, count: %d, resources: {cpu: 4}, command: [work]}", i, (pods+i)/sets)
	}
	n.reportApply("apply", 0, "{kind: Job, name: gang, queue: heavy, maxClusters: 10, podSets: ["+strings.Join(podSets, ", ")+"]}")
	n.reportInstantJobs("beside")
	require.Equal(b, musterv1.JobStatus_Pending, n.heavy.Status("gang").GetState())
	n.reportHarm()
	n.reportRestart()
	n.reportInstantJobs("restarted")
}

// besideNightlyReservations applies a file that is refused at its last document, and then the file without that.
func besideNightlyReservations(b *testing.B, reservations int) {
	n := newNeighbourhood(b, 1, 400, map[string]string{"cpu": "64", "nvidia.com/gpu": "8"})
	nightly := func(name string, nodes, hours int) string {
		return fmt.Sprintf("{kind: Reservation, name: %s, queue: heavy, arrival: +2h, deadline: +12h, period: 24h, prefer: quiet, "+
			"stages: [{count: %d, resources: {nvidia.com/gpu: 8}, duration: %dh}]}", name, nodes, hours)
	}
	var docs []string
	for i := range reservations {
		docs = append(docs, nightly(fmt.Sprint("r", i), 2, 1+i%3))
	}
	n.reportApply("refused", 1, append(docs, nightly("all", 400, 10))...)
	require.Equal(b, reservations, strings.Count(n.reportApply("apply", 0, docs...), " created"))
	n.reportHarm()
	n.reportRestart()
}

// besideBlockedJobsOfAllSizes has 10,000 jobs wait in a queue whose jobs may evict each other. No two ask for the same.
func besideBlockedJobsOfAllSizes(b *testing.B) {
	const nodes, blocked = 100, 10_000
	n := newNeighbourhood(b, 1, nodes, map[string]string{"cpu": "32"})
	n.admin.Apply("{kind: Queue, name: heavy, preemptWithin: true}")
	n.heavy.Apply(strings.Repeat("- {kind: Job, queue: heavy, podSets: [{resources: {cpu: 31}, command: [work]}]}\n", nodes))
	n.reportInstantJobs("before")

	docs := make([]string, blocked)
	for i := range docs {
		docs[i] = fmt.Sprintf("{kind: Job, queue: heavy, podSets: [{resources: {cpu: %dm}, command: [work]}]}", 2000+i)
	}
	n.reportApply("apply", 0, docs...)
	n.reportInstantJobs("beside")
	n.reportHarm()
	n.reportRestart()
}

// besideAListOfUsage lists the usage of 8 reservations that have the most waves allowed. They take turns on one node.
func besideAListOfUsage(b *testing.B, waves, occurrences int) {
	const reservations, turn = 8, 20 // in minutes
	n := newNeighbourhood(b, 1, 1, map[string]string{"cpu": "8", "nvidia.com/gpu": "8"})
	for i := range reservations {
		arrival := 60 + i*turn
		n.heavy.Apply(fmt.Sprintf("{kind: Reservation, name: r%d, queue: heavy, arrival: +%dm, deadline: +%dm, period: %dm, until: +%dm, "+
			"stages: [{count: %d, gang: 1, resources: {nvidia.com/gpu: 8}, duration: 1s}]}",
			i, arrival, arrival+turn, reservations*turn, arrival+occurrences*reservations*turn, waves))
	}
	before := n.broker.Memory("VmHWM")
	table := n.reportCommand("usage", 0, "get", "usage")
	require.Equal(b, 1+reservations*occurrences, strings.Count(table, "\n"))
	b.ReportMetric(n.broker.Memory("VmHWM")-before, "peak-growth-MiB")
	n.reportHarm()
}
