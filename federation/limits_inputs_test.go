package federation_test

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// heavyInputs are those of BenchmarkLimits. Where nothing limits a number, they take one that a large site might reach.
var heavyInputs = []struct {
	name  string
	apply func(*meter)
}{
	{"WidestGang", widestGang},
	{"WaitingGangs", func(m *meter) { waitingGangs(m, "") }},
	{"ElasticGangs", func(m *meter) { waitingGangs(m, "minCount: 300") }},
	{"SpreadGangs", func(m *meter) { waitingGangs(m, "spread: {key: host, maxSkew: 1}") }},
	{"PackedGangs", func(m *meter) { waitingGangs(m, "pack: {key: rack}") }},
	{"StarvingGangs", starvingGangs},
	{"PodsOfNothing", podsOfNothing},
	{"Selectors", longestSelectors},
	{"Tolerations", mostTolerations},
	{"Sidecars", mostSidecars},
	{"Shapes", func(m *meter) { distinctJobs(m, "resources: {cpu: 2, memory: %d}", "priority: %d") }},
	{"ShapesThatNeverFit", func(m *meter) { distinctJobs(m, "resources: {cpu: 99, memory: %d}", "priority: %d") }},
	{"TimeLimits", func(m *meter) { distinctJobs(m, "resources: {cpu: 2}, env: {N: x%d}", "timeLimit: 1%ds") }},
	{"Resources", mostResources},
	{"Queues", manyQueues},
	{"DeepQueues", deepestQueues},
	{"QueuesInClusters", queuesWithQuotasInEachCluster},
	{"Cancel", largestCancel},
	{"LostCluster", largestLoss},
	{"Victims", mostVictims},
	{"Waves", func(m *meter) { mostWaves(m, 1000, 160) }},
	{"Occurrences", func(m *meter) { mostWaves(m, 32, 5000) }},
	{"Stages", largestStages},
	{"Periods", unlikePeriods},
	{"Reservations", manyReservations},
	{"BookedJobs", manyBookedJobs},
}

// times returns the results of a function for the numbers from 0 to just below n.
func times(n int, f func(i int) string) (results []string) {
	for i := range n {
		results = append(results, f(i))
	}
	return results
}

// numbered fills a format in with each of those numbers, and puts commas between the results.
func numbered(n int, format string) string {
	return strings.Join(times(n, func(i int) string { return fmt.Sprintf(format, i) }), ", ")
}

// plainNode has 4 CPUs, a label of its own and one that it shares with 9 others.
func plainNode(i int) *musterv1.Node {
	return &musterv1.Node{
		Resources: map[string]string{"cpu": "4", "memory": "16Gi"},
		Labels:    map[string]string{"host": fmt.Sprint(i), "rack": fmt.Sprint(i / 10)},
	}
}

// ofMostSets returns a job with the most pod sets, all alike, that may span the most clusters.
func ofMostSets(name, set string) string {
	sets := numbered(musterv1.MaxPodSets, "{name: s%d, command: [work], "+set+"}")
	return fmt.Sprintf("kind: Job, name: %s, maxClusters: 1000, podSets: [%s]", name, sets)
}

// occupy runs a job that leaves one CPU of each of so many plain nodes.
func (m *meter) occupy(nodes int) {
	m.file(job("occupier", fmt.Sprintf("count: %d, %s", nodes, cpus(3)), "maxClusters: 1000"))
	m.settle()
}

func (m *meter) cancelAll(selector *musterv1.JobSelector) {
	m.mustCommit(&logv1.Command{Op: &logv1.Command_Cancel{Cancel: &logv1.Cancel{Selector: selector}}})
}

func (m *meter) cordon(node string, action musterv1.CordonRequest_Action) {
	m.mustCommit(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: "c0", Node: node, Action: action}}})
}

// widestGang runs the most pods in the most clusters, each pod on a node of its own.
func widestGang(m *meter) {
	m.join(1000, 100, plainNode)
	m.file(ofMostSets("gang", fmt.Sprintf("count: %d, %s", musterv1.MaxPods/musterv1.MaxPodSets, cpus(4))))
	m.settle()
	require.Equal(m.b, names{"gang"}, m.all(running))
}

// waitingGangs has 10 jobs of the most pod sets wait for a little more room than there is.
func waitingGangs(m *meter, more string) {
	m.join(100, 100, plainNode)
	m.occupy(10_000)
	m.file(times(10, func(i int) string {
		return ofMostSets(fmt.Sprint("gang", i), fmt.Sprintf("count: %d, resources: {cpu: 1}, %s", 320+i, more))
	})...)
}

// starvingGangs has those jobs wait for so long that the first gets a hold on a quarter of the fleet.
func starvingGangs(m *meter) {
	waitingGangs(m, "")
	m.now = m.now.Add(30 * 24 * time.Hour)
}

// podsOfNothing runs jobs whose pods ask for no resources, so that no room limits them.
func podsOfNothing(m *meter) {
	m.join(1, 1000, plainNode)
	m.file(times(100, func(i int) string {
		return job(fmt.Sprint("j", i), fmt.Sprintf("count: %d, spread: {key: host}", musterv1.MaxPods-i))
	})...)
}

// longestSelectors has 100 jobs of the most pod sets select by the most labels. Every node has all but one of those.
func longestSelectors(m *meter) {
	m.join(10, 1000, func(i int) *musterv1.Node {
		node := plainNode(i)
		for label := range musterv1.MaxLabels {
			node.Labels[fmt.Sprint("l", label)] = "x"
		}
		return node
	})
	common := numbered(musterv1.MaxLabels-1, "l%d: x")
	m.file(times(100, func(i int) string {
		return ofMostSets(fmt.Sprint("j", i), fmt.Sprintf("%s, nodeSelector: {%s, host: %d}", cpus(1), common, i))
	})...)
}

// mostTolerations has 10 jobs fill their documents with tolerations, of which only the last few matter.
func mostTolerations(m *meter) {
	const taints = 8
	m.join(10, 1000, func(i int) *musterv1.Node {
		node := plainNode(i)
		for t := range taints {
			node.Taints = append(node.Taints, &musterv1.Taint{Key: fmt.Sprint("z", t), Value: fmt.Sprint(i), Effect: "NoSchedule"})
		}
		return node
	})
	tolerations := numbered(2500, "{key: k%d, operator: Exists}") + ", " + numbered(taints, "{key: z%d, operator: Exists}")
	m.file(times(10, func(i int) string {
		return job(fmt.Sprint("j", i), fmt.Sprintf("count: %d, %s, image: x, kubernetes: {tolerations: [%s]}", 6000+i, cpus(4), tolerations), "maxClusters: 10")
	})...)
}

func mostSidecars(m *meter) {
	m.join(100, 1, plainNode)
	sidecars := numbered(1000, "{name: c%d, image: x, restartPolicy: Always, resources: {requests: {cpu: 1m}}}")
	m.file(times(10, func(i int) string {
		return job(fmt.Sprint("j", i), fmt.Sprintf("count: 100, %s, image: x, kubernetes: {initContainers: [%s]}", cpus(2), sidecars), "maxClusters: 100")
	})...)
}

// distinctJobs has 50,000 jobs wait. Each has its number in its pod set and in its other fields.
func distinctJobs(m *meter, set, more string) {
	m.join(10, 1000, plainNode)
	m.occupy(10_000)
	m.file(times(50_000, func(i int) string { return job(fmt.Sprint("j", i), fmt.Sprintf(set, 1+i), fmt.Sprintf(more, i)) })...)
}

// mostResources has nodes offer the most kinds of resource, and twice as many jobs as fit ask for all of those.
func mostResources(m *meter) {
	const kinds = 254
	offered := map[string]string{"cpu": "4"}
	for i := range kinds {
		offered[fmt.Sprint("example.com/r", i)] = "2"
	}
	m.join(1, 1000, func(int) *musterv1.Node { return &musterv1.Node{Resources: maps.Clone(offered)} })
	m.file(times(100, func(i int) string { return queue(fmt.Sprint("q", i), "guarantee: {cpu: 40}") })...)
	asked := numbered(kinds, "example.com/r%d: 1")
	m.file(times(4000, func(i int) string {
		return job(fmt.Sprint("j", i), fmt.Sprintf("resources: {cpu: %dm, %s}", 1000+i%500, asked), fmt.Sprint("queue: q", i%100))
	})...)
}

// useQueues applies queues, gives each one more job than it has room for, and then edits one of them.
func (m *meter) useQueues(n int, name func(int) string, fields string) {
	m.file(times(n, func(i int) string { return queue(name(i), fields) })...)
	m.file(times(2*n, func(i int) string { return job(fmt.Sprint("j", i), cpus(4), "queue: "+name(i%n)) })...)
	m.settle()
	m.file(queue(name(0), fields, "priority: 1"))
}

func flatName(i int) string { return fmt.Sprint("q", i) }

func manyQueues(m *meter) {
	m.join(100, 100, plainNode)
	m.useQueues(10_000, flatName, "guarantee: {cpu: 4}")
}

func deepestQueues(m *meter) {
	m.join(10, 100, plainNode)
	m.useQueues(1000, func(i int) string { return flatName(i) + strings.Repeat(".below", musterv1.MaxQueueLevels-1) }, "guarantee: {cpu: 4}")
}

func queuesWithQuotasInEachCluster(m *meter) {
	m.join(1000, 1, plainNode)
	m.useQueues(200, flatName, "guarantee: {cpu: 20}, clusters: {"+numbered(1000, "c%d: {guarantee: {cpu: 20m}, max: {cpu: 4}}")+"}")
}

// tinyJobs returns so many jobs of a tenth of a CPU.
func tinyJobs(n int) []string {
	return times(n, func(i int) string { return job(fmt.Sprint("j", i), "resources: {cpu: 100m}") })
}

// largestCancel cancels by a label that no job has, and then cancels 200,000 jobs at once, of which half run.
func largestCancel(m *meter) {
	m.join(1, 2500, plainNode)
	m.file(tinyJobs(200_000)...)
	m.settle()
	m.cancelAll(&musterv1.JobSelector{Labels: map[string]string{"absent": ""}})
	m.cancelAll(&musterv1.JobSelector{Queue: "default"})
}

// largestLoss drains a cluster that runs 100,000 jobs, lets it fill again, and removes it by force.
func largestLoss(m *meter) {
	m.join(1, 2500, plainNode)
	m.file(tinyJobs(100_000)...)
	m.settle()
	m.cordon("", musterv1.CordonRequest_Drain)
	m.answer()
	m.cordon("", musterv1.CordonRequest_Uncordon)
	m.settle()
	m.mustCommit(&logv1.Command{Op: &logv1.Command_Delete{Delete: &logv1.Delete{Kind: &logv1.Delete_Cluster{Cluster: "c0"}, Force: true}}})
}

// mostVictims has one gang take back its guarantee from 100,000 jobs.
func mostVictims(m *meter) {
	m.join(10, 250, plainNode)
	m.file(queue("owner", "guarantee: {cpu: 10000}"))
	m.file(tinyJobs(100_000)...)
	m.settle()
	m.file(job("gang", "count: 2500, "+cpus(4), "queue: owner, maxClusters: 10"))
	m.settle()
	require.Equal(m.b, names{"gang"}, m.all(running))
}

// disturbBookings does what has bookings checked or read again: a protected job without a time limit, an edit of a
// queue, and the loss of a node.
func (m *meter) disturbBookings() {
	m.file(queue("safe", "protected: true, max: {cpu: 4}"), job("protected", oneCPU, "queue: safe"))
	m.settle()
	m.file(queue("default", "max: {cpu: 1000000}"))
	m.cordon("n0", musterv1.CordonRequest_Cordon)
}

// mostWaves books 8 reservations that have the most waves in all. They take turns on one node.
func mostWaves(m *meter, waves, occurrences int) {
	const reservations, turn = 8, 20 // in minutes
	m.join(1, 2, plainNode)
	stage := fmt.Sprintf("count: %d, gang: 1, duration: 1s, nodeSelector: {host: 0}, %s", waves, cpus(4))
	for i := range reservations {
		arrival := 60 + i*turn
		repeat := fmt.Sprintf("period: %dm, until: +%dm", reservations*turn, arrival+occurrences*reservations*turn)
		m.file(reservation(fmt.Sprint("r", i), arrival, arrival+turn, stage, repeat))
	}
	m.disturbBookings()
}

// largestStages books the most stages in the most occurrences, each over nearly all of 10,000 nodes.
func largestStages(m *meter) {
	m.join(100, 100, plainNode)
	stages := strings.Join(times(32, func(i int) string { return fmt.Sprintf("count: %d, duration: 1m, %s", 9900+i, cpus(4)) }), "}, {")
	m.file(reservation("r", 60, 120, stages, "combine: order, maxClusters: 1000, period: 2h, until: +10000h"))
	m.disturbBookings()
}

// unlikePeriods books 50 reservations of the most occurrences on a few nodes. No two have the same period.
func unlikePeriods(m *meter) {
	m.join(1, 20, plainNode)
	for i := range 50 {
		repeat := fmt.Sprintf("prefer: quiet, period: %dm, until: +%dm", 60+i, 5000*(60+i))
		m.file(reservation(fmt.Sprint("r", i), 10, 60, "count: 1, duration: 10m, "+oneCPU, repeat))
	}
	m.disturbBookings()
}

// manyReservations books one file of 5,000 small reservations, and has the room of all of them moved.
func manyReservations(m *meter) {
	m.join(1, 2, plainNode)
	m.file(times(5000, func(i int) string { return reservation(fmt.Sprint("r", i), 60+i, 62+i, gang(1, 1)) })...)
	m.disturbBookings()
}

// manyBookedJobs has 10,000 jobs of 1,000 shapes wait for a slot that holds a tenth of them, and lets the slot begin.
func manyBookedJobs(m *meter) {
	m.join(1, 1000, plainNode)
	m.occupy(1000)
	m.file(reservation("r", 10, 70, gang(1000, 60)))
	m.file(times(10_000, func(i int) string {
		return job(fmt.Sprint("j", i), fmt.Sprintf("resources: {cpu: %dm}", 1001+i%1000), "reservation: r")
	})...)
	m.settle()
	m.now = m.now.Add(10 * time.Minute)
}
