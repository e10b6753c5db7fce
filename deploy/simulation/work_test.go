package simulation

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const nodeCPUs = 4

// A workload is what users and operators ask for. Every job fits the fleet and its queue, once the storm is over.
type workload struct {
	clusters []*musterv1.Cluster
	smallest int // of the clusters, in CPUs
	requests int
	// unanswered counts the requests that are yet to be sent, or to be sent again.
	unanswered int
}

func cpus(n int) map[string]string { return map[string]string{"cpu": fmt.Sprint(n)} }

func (w *world) planWork() {
	w.smallest = nodeCPUs * pick(w, 1, 2)
	for i := range pick(w, 2, 3) {
		nodes := &musterv1.NodeGroup{Count: new(int32(w.smallest/nodeCPUs + w.IntN(2))), Resources: cpus(nodeCPUs)}
		cluster := &musterv1.Cluster{Name: fmt.Sprint("c", i), Backend: "simulated", Nodes: []*musterv1.NodeGroup{nodes}}
		w.clusters = append(w.clusters, cluster)
		if w.addHost(cluster.GetName()+"-agent", cluster); w.IntN(4) == 0 {
			w.addHost(cluster.GetName()+"-standby", cluster)
		}
	}
	w.request(0, submit(w.queues(2*w.smallest)...), func([]*musterv1.Applied) {
		for i := range 4 + w.IntN(12) {
			w.planJob(w.job(fmt.Sprint("j", i)), w.between(0, storm*2/3))
		}
		for i := range pick(w, 0, 0, 1, 3) {
			w.planBooking(fmt.Sprint("r", i), w.between(0, storm), w.between(0, storm))
		}
		if w.IntN(5) == 0 {
			w.planReclaim()
		}
		for range w.IntN(3) {
			w.planOperation()
		}
	})
}

func submit(docs ...*musterv1.Document) *logv1.Command {
	// With rerun, only its key keeps a request that is sent again from making a second job.
	return &logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Rerun: true, Documents: docs}}}
}

func (w *world) queues(most int) (docs []*musterv1.Document) {
	guarantee := w.IntN(w.smallest + 1)
	local := &musterv1.LocalQuota{Guarantee: cpus(guarantee / 2), Max: cpus(w.smallest)}
	for _, queue := range []*musterv1.Queue{
		{Name: "lab", Max: cpus(most), UserMax: pick(w, nil, cpus(most))},
		{Name: "lab.a", Guarantee: cpus(min(most, w.IntN(w.smallest+1))), PreemptWithin: w.IntN(2) == 0},
		{Name: "lab.b", Max: cpus(most), Protected: new(w.IntN(4) == 0)},
		{Name: "shop", Guarantee: cpus(guarantee), Clusters: map[string]*musterv1.LocalQuota{"c0": pick(w, nil, local)}},
	} {
		docs = append(docs, &musterv1.Document{Kind: &musterv1.Document_Queue{Queue: queue}})
	}
	return docs
}

func (w *world) job(name string) *musterv1.Job {
	job := &musterv1.Job{
		Name: name, Queue: pick(w, "lab.a", "lab.b", "shop", "default"), Priority: w.Int32N(3), Retries: w.Int32N(3), MaxClusters: new(1 + w.Int32N(2)),
		GracePeriod: pick(w, "0s", "1s", "4s"), TimeLimit: pick(w, "", "", "20s", "50s"),
		OnClusterLost: pick(w, "wait", "retry", "retry", "fail"), LostAfter: pick(w, "3s", "8s"),
	}
	run, sets, size := w.between(0, pick(w, time.Second, 40*time.Second)), pick(w, 1, 1, 2), pick(w, 1, 2)
	for i := range sets {
		least := 1 + w.Int32N(int32(w.smallest/size/sets)*job.GetMaxClusters())
		job.PodSets = append(job.PodSets, &musterv1.PodSet{
			Name: fmt.Sprint("s", i), MinCount: &least, Count: new(least + pick[int32](w, 0, 0, 4)), Step: new(1 + w.Int32N(2)),
			Resources: cpus(size), Class: pick(w, "sheep", "rabbit", "devil"), Command: []string{"sleep", run.String()},
		})
	}
	return job
}

func (w *world) planJob(job *musterv1.Job, delay time.Duration) {
	command := submit(&musterv1.Document{Kind: &musterv1.Document_Job{Job: job}})
	command.Owner = pick(w, "one", "two")
	w.request(delay, command, func(applied []*musterv1.Applied) {
		if w.Acknowledged(applied[0]); w.strikes(0.1, "job cancelled") {
			selector := &musterv1.JobSelector{Jobs: []string{applied[0].GetId()}}
			w.request(w.outage(), &logv1.Command{Op: &logv1.Command_Cancel{Cancel: &logv1.Cancel{Selector: selector}}}, nil)
		}
	})
}

// planReclaim has a borrower take all that it can for minutes, and an entitled job or a booking come when all is calm.
func (w *world) planReclaim() {
	hog, late := w.job("hog"), w.job("late")
	hog.Queue, hog.TimeLimit, hog.MaxClusters = "default", "", new(int32(len(w.clusters)))
	hog.PodSets = []*musterv1.PodSet{{MinCount: new(int32(1)), Count: new(int32(100)), Resources: cpus(1), Command: []string{"sleep", "1m"}}}
	late.Queue, late.PodSets = "shop", []*musterv1.PodSet{{Resources: cpus(1), Command: []string{"sleep", "1s"}}}
	w.planJob(hog, storm+mending)
	if w.IntN(2) == 0 {
		w.planBooking("late", storm+mending, w.between(0, 20*time.Second))
	} else {
		w.planJob(late, storm+mending+w.between(0, 20*time.Second))
	}
}

// planBooking asks for a reservation, and submits a job that fills it if that is accepted.
func (w *world) planBooking(name string, delay, arrival time.Duration) {
	job := w.job(name)
	stage := &musterv1.Stage{Resources: cpus(pick(w, 1, 2)), Count: new(1 + w.Int32N(4)), Duration: "30s"}
	job.PodSets = []*musterv1.PodSet{{Count: new(min(stage.GetCount(), int32(w.smallest/2))), Resources: stage.GetResources(), Command: []string{"sleep", "10s"}}}
	r := &musterv1.Reservation{
		Name: name, Queue: job.GetQueue(), MaxClusters: job.MaxClusters, Stages: []*musterv1.Stage{stage}, Prefer: pick(w, "early", "late", "quiet"),
		Arrival: "+" + arrival.String(), Deadline: "+" + (arrival + w.between(32*time.Second, time.Minute)).String(),
	}
	if w.IntN(3) == 0 {
		r.Period, r.Until = "1m", "+4m"
	}
	w.request(delay, submit(&musterv1.Document{Kind: &musterv1.Document_Reservation{Reservation: r}}), func(applied []*musterv1.Applied) {
		if applied != nil {
			job.Reservation = name
			w.planJob(job, w.between(0, 10*time.Second))
		}
	})
}

// planOperation has an operator change something, and later undo that.
func (w *world) planOperation() {
	cluster := pick(w, w.clusters...).GetName()
	cordon := func(node string, action musterv1.CordonRequest_Action) *logv1.Command {
		return &logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: cluster, Node: node, Action: action}}}
	}
	var do, undo *logv1.Command
	switch node := pick(w, "", cluster+"-0"); w.IntN(3) {
	case 0:
		w.count("cluster or node drained")
		do, undo = cordon(node, musterv1.CordonRequest_Drain), cordon(node, musterv1.CordonRequest_Uncordon)
	case 1:
		w.count("queue's max lowered")
		do, undo = submit(w.queues(1)...), submit(w.queues(2*w.smallest)...)
	default:
		w.count("cluster removed by force")
		do = &logv1.Command{Op: &logv1.Command_Delete{Delete: &logv1.Delete{Kind: &logv1.Delete_Cluster{Cluster: cluster}, Force: true}}}
		undo = submit(&musterv1.Document{Kind: &musterv1.Document_Cluster{Cluster: &musterv1.Cluster{Name: cluster}}})
	}
	w.request(w.between(0, storm), do, func([]*musterv1.Applied) { w.request(w.outage(), undo, nil) })
}

// request sends a command to one broker after another until it is answered.
func (w *world) request(delay time.Duration, command *logv1.Command, then func([]*musterv1.Applied)) {
	w.unanswered++
	if w.requests++; w.broken != requestKeys {
		command.Request = fmt.Append(nil, w.requests)
	}
	answered := false
	answer := func(t *term, applied []*musterv1.Applied) {
		if t.turn(); !answered && !w.strikes(0.1, "answer to a request lost") {
			if answered, w.unanswered = true, w.unanswered-1; then != nil {
				then(applied)
			}
		}
	}
	var try func()
	try = func() {
		if t := w.latest; !answered {
			if t != nil && t.term == t && t.agents != nil {
				t.propose(func(applied []*musterv1.Applied) { answer(t, applied) }, proto.CloneOf(command))
			}
			w.after(w.between(0, 3*time.Second), try)
		}
	}
	w.after(delay, try)
}

// finished reports whether nothing more is to happen: no request, no job, no pod, and no result left in a journal.
func (w *world) finished() bool {
	return w.unanswered == 0 &&
		!slices.ContainsFunc(w.seen.Jobs, func(job *musterv1.Job) bool { return !job.GetStatus().GetState().Finished() }) &&
		!slices.ContainsFunc(w.hosts, func(h *host) bool { return len(h.journal) > 0 })
}
