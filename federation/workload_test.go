package federation_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A workload is a world with a source of jobs, and agents that do at once what they are told. docs/performance.md
// describes those that are timed.
type workload struct {
	*world
	random *rand.Rand
	next   func(i int) *musterv1.Job
	// submitted counts jobs, and running holds their placements.
	submitted, evicted int
	running            []*logv1.Placement
}

// uniform has nodes of 32 CPUs, 1,000 to a cluster, and single pods that are dealt evenly to queues of equal guarantees.
func uniform(t require.TestingT, nodes, jobs, queues int, cpu string) *workload {
	var fleet []string
	for i := 0; i*1000 < nodes; i++ {
		fleet = append(fleet, cluster(fmt.Sprint("c", i), min(nodes, 1000), "cpu: 32, memory: 256Gi"))
	}
	for i := range queues {
		fleet = append(fleet, queue(fmt.Sprint("q", i), fmt.Sprintf("guarantee: {cpu: %d}", 32*nodes/queues)))
	}
	w := &workload{world: newWorld(t, fleet...), random: rand.New(rand.NewPCG(1, 0)), next: func(i int) *musterv1.Job {
		return &musterv1.Job{Queue: fmt.Sprint("q", i%queues), PodSets: []*musterv1.PodSet{{Resources: map[string]string{"cpu": cpu, "memory": "4Gi"}}}}
	}}
	w.add(jobs)
	return w
}

// motley has every feature on, and asks for twice the CPUs that there are. Each job draws its shape and its queue apart.
//
// If there are GPU models, each zone of each cluster has some nodes of each. A third of the shapes with GPUs then name one or two.
func motley(t require.TestingT, nodes int, models ...string) *workload {
	return motleyWith(t, nodes, models, false)
}

// motleyWith may also have half of each queue's GPUs guaranteed as one model.
func motleyWith(t require.TestingT, nodes int, models []string, guaranteesModels bool) *workload {
	const clusters, leaves, shapes, reservations = 10, 100, 1000, 100
	var fleet []string
	for c := range clusters {
		groups := ""
		for zone := range 3 {
			all := (nodes/clusters + zone) / 3
			for i, model := range orNone(models) {
				const group = "{count: %d, labels: {zone: z%d}, gpuModel: %q, resources: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 8}}, "
				groups += fmt.Sprintf(group, (all/3+i)/len(orNone(models)), zone, model)
			}
			groups += fmt.Sprintf("{count: %d, labels: {zone: z%d}, resources: {cpu: 32, memory: 256Gi}}, ", all-all/3, zone)
		}
		fleet = append(fleet, fmt.Sprintf("kind: Cluster, name: c%d, backend: simulated, nodes: [%s]", c, groups))
	}
	leaf := func(i int) string { return fmt.Sprintf("org%d.lab%d.team%d", i/25, i/5%5, i%5) }
	for i := range leaves {
		gpus := nodes / 3 * 8 * 8 / 10 / leaves
		terms := fmt.Sprintf("guarantee: {cpu: %d, nvidia.com/gpu: %d}", 32*nodes*8/10/leaves, gpus)
		if guaranteesModels {
			terms += fmt.Sprintf(", gpuModels: {%s: {guarantee: {nvidia.com/gpu: %d}}}", models[i%len(models)], gpus/2)
		}
		fleet = append(fleet, queue(leaf(i), terms))
	}
	w := &workload{world: newWorld(t, fleet...), random: rand.New(rand.NewPCG(1, 0))}
	var millicores int
	w.next = func(int) *musterv1.Job {
		shape := w.random.IntN(shapes)
		job, asks := motleyShape(shape)
		if set := job.GetPodSets()[0]; models != nil && set.GetResources()["nvidia.com/gpu"] != "" && shape%3 == 0 {
			first := shape / 3
			set.GpuModels = slices.Compact([]string{models[first%len(models)], models[(first+first/4%2)%len(models)]})
		}
		job.Queue, millicores = leaf(w.random.IntN(leaves)), millicores+asks
		return job
	}
	for millicores < 2*32_000*nodes {
		w.add(100)
	}
	for i := range reservations {
		const node = "resources: {cpu: 32, nvidia.com/gpu: 8}"
		count, arrival := 1+w.random.IntN(max(1, nodes/400)), 10+w.random.IntN(24*60)
		w.apply(fmt.Sprintf("kind: Reservation, name: r%d, queue: %s, arrival: +%dm, deadline: +%dm, stages: [{count: %d, duration: 2h, %s}]", i, leaf(i), arrival, arrival+240, count, node),
			job(fmt.Sprint("booked", i), fmt.Sprintf("count: %d, %s", count, node), fmt.Sprintf("queue: %s, reservation: r%d", leaf(i), i)))
	}
	return w
}

func orNone(models []string) []string {
	if models == nil {
		return []string{""}
	}
	return models
}

// motleyShape returns a job of shape i, and the millicores that it asks for.
func motleyShape(i int) (*musterv1.Job, int) {
	random := rand.New(rand.NewPCG(uint64(i), 0))
	cpu, count := 500*(1+random.IntN(12)), int32(1)
	set := &musterv1.PodSet{Resources: map[string]string{"cpu": fmt.Sprint(cpu, "m"), "memory": fmt.Sprint(cpu*(1+random.IntN(8))+i, "Mi")}}
	job := &musterv1.Job{PodSets: []*musterv1.PodSet{set}}
	if random.IntN(8) == 0 {
		set.Resources["nvidia.com/gpu"] = fmt.Sprint([]int{1, 1, 1, 2, 2, 4, 8}[random.IntN(7)])
	}
	if i/10%10 == i%10 {
		set.Class = []string{"turtle", "rabbit", "devil"}[random.IntN(3)]
	}
	if i%10 == 0 {
		count = int32(math.Round(2 * math.Pow(32, random.Float64())))
		switch set.Count = &count; i / 10 % 4 {
		case 0:
			set.MinCount = new(count / 2)
		case 1:
			job.MaxClusters = new(int32(3))
		case 2:
			set.Spread = &musterv1.Spread{Key: "zone", MaxSkew: new(int32(1))}
		}
	}
	return job, cpu * int(count)
}

// add submits jobs, each with a command of its own.
func (w *workload) add(jobs int) {
	for ; jobs > 0; jobs -= 1000 {
		docs := make([]*musterv1.Document, min(jobs, 1000))
		for i := range docs {
			job := w.next(w.submitted)
			job.Name, job.PodSets[0].Command = fmt.Sprint("j", w.submitted), []string{"work", fmt.Sprint(w.submitted)}
			docs[i], w.submitted = &musterv1.Document{Kind: &musterv1.Document_Job{Job: job}}, w.submitted+1
		}
		w.must(submission(docs...))
	}
}

// clog submits jobs that can never fit, of 1,000 shapes, at a high priority.
func (w *workload) clog(jobs int) *workload {
	usual := w.next
	w.next = func(i int) *musterv1.Job {
		job := usual(i)
		job.Priority, job.PodSets[0].Resources["cpu"] = 1, fmt.Sprint(33+i%1000)
		return job
	}
	w.add(jobs)
	w.next = usual
	return w
}

// round makes a plan and applies it. The plan is nil if there was nothing to do.
func (w *workload) round() *logv1.Plan {
	plan := w.planner.Round(w.state.View(), w.now).Plan()
	if plan != nil {
		w.must(planned(plan))
	}
	return plan
}

// follow has the agents start a plan's placements, and stop its victims.
func (w *workload) follow(plan *logv1.Plan) {
	w.tell(plan.GetPlacements(), logv1.Progress_Prepared, nil)
	w.tell(plan.GetPlacements(), logv1.Progress_Running, nil)
	w.running = append(w.running, plan.GetPlacements()...)
	for _, hold := range plan.GetHolds() {
		for _, victim := range hold.GetVictims() {
			if i := slices.IndexFunc(w.running, func(p *logv1.Placement) bool { return p.GetJob() == victim.GetJob() }); i >= 0 {
				w.finish(i, logv1.Outcome_Stopped)
				w.evicted++
			}
		}
	}
}

func (w *workload) tell(placements []*logv1.Placement, progress logv1.Progress, outcome *logv1.Outcome) {
	for _, p := range placements {
		for _, cluster := range state.ClustersOf(p.GetSlots()) {
			report := &logv1.Report{Job: p.GetJob(), Attempt: p.GetAttempt(), Progress: progress, Outcome: outcome}
			w.must(&logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: cluster, Agent: agent, Reports: []*logv1.Report{report}}}})
		}
	}
}

func (w *workload) finish(i int, reason logv1.Outcome_Reason) {
	last := len(w.running) - 1
	w.tell(w.running[i:i+1], logv1.Progress_Gone, &logv1.Outcome{Reason: reason})
	w.running[i], w.running = w.running[last], w.running[:last]
}

// fill runs rounds until one has nothing to do.
func (w *workload) fill() *workload {
	for plan := w.round(); plan != nil; plan = w.round() {
		w.follow(plan)
	}
	return w
}

// churn lets a second pass, in which some jobs end at random and as many come.
func (w *workload) churn(jobs int) {
	w.now = w.now.Add(time.Second)
	for range jobs {
		w.finish(w.random.IntN(len(w.running)), logv1.Outcome_Completed)
	}
	w.add(jobs)
}
