package placetest

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Job describes one. All but its Sets may be left out.
type Job struct {
	Name, Queue, Owner     string
	TimeLimit, Reservation string
	Priority, MaxClusters  int
	Sets                   []Set
}

// Set describes a pod set. A Count of 0 means 1.
type Set struct {
	Count, MinCount            int
	Resources, Selector, Class string
	Spread, Pack               string
	MaxSkew                    int
	Required                   bool
}

// Pods returns a job of one plain pod set.
func Pods(count int, resources string) Job {
	return Job{Sets: []Set{{Count: count, Resources: resources}}}
}

// In returns the job for a queue.
func (j Job) In(queue string) Job {
	j.Queue = queue
	return j
}

func optional(n int) *int32 {
	if n == 0 {
		return nil
	}
	return new(int32(n))
}

func (s Set) document(name string) *musterv1.PodSet {
	doc := &musterv1.PodSet{
		Name: name, Command: []string{"work"}, Count: optional(s.Count), MinCount: optional(s.MinCount),
		Resources: Pairs(s.Resources), NodeSelector: Pairs(s.Selector), Class: s.Class,
	}
	if s.Spread != "" {
		doc.Spread = &musterv1.Spread{Key: s.Spread, MaxSkew: optional(s.MaxSkew)}
	}
	if s.Pack != "" {
		doc.Pack = &musterv1.Pack{Key: s.Pack, Required: s.Required}
	}
	return doc
}

// Submit adds a job, which waits.
func (f *Fleet) Submit(job Job) *state.Job {
	f.jobs++
	name := cmp.Or(job.Name, fmt.Sprint("job", f.jobs))
	doc := &musterv1.Job{
		Name: name, Queue: job.Queue, Priority: int32(job.Priority), MaxClusters: optional(job.MaxClusters),
		TimeLimit: job.TimeLimit, Reservation: job.Reservation,
	}
	for i, set := range job.Sets {
		doc.PodSets = append(doc.PodSets, set.document(fmt.Sprint("set", i)))
	}
	f.submitAs(job.Owner, &musterv1.Document{Kind: &musterv1.Document_Job{Job: doc}})
	return f.state.Jobs.Get(f.state.LastJob)
}

// Start begins an attempt of a waiting job, and returns the job as it then is.
func (f *Fleet) Start(job *state.Job, assignments []*state.Assignment) *state.Job {
	f.t.Helper()
	placement := &logv1.Placement{Job: uint64(job.ID), Attempt: job.NextAttempt(), Slots: assignments}
	f.apply(&logv1.Command{Op: &logv1.Command_Plan{Plan: &logv1.Plan{Placements: []*logv1.Placement{placement}}}})
	started := f.state.Jobs.Get(job.ID)
	if started.Pieces() == nil {
		f.t.Fatalf("job %s cannot start on %s", job.Name, Describe(assignments))
	}
	return started
}

// Run submits a job of one pod set, and starts it with a pod on each of the nodes.
func (f *Fleet) Run(job Job, nodes ...string) *state.Job {
	f.t.Helper()
	return f.Start(f.Submit(job), On(nodes...))
}

// End has all of a running job's pods complete.
func (f *Fleet) End(job *state.Job) {
	for _, progress := range []logv1.Progress{logv1.Progress_Prepared, logv1.Progress_Running, logv1.Progress_Gone} {
		for _, piece := range job.Pieces() {
			report := &logv1.Report{Job: uint64(job.ID), Attempt: job.Latest().Number, Progress: progress}
			if progress == logv1.Progress_Gone {
				report.Outcome = &logv1.Outcome{Reason: logv1.Outcome_Completed}
			}
			reports := &logv1.Reports{Cluster: piece.Cluster, Agent: agent, Reports: []*logv1.Report{report}}
			f.apply(&logv1.Command{Op: &logv1.Command_Reports{Reports: reports}})
		}
	}
}

// On returns assignments of one pod of the first set to each of the nodes.
func On(nodes ...string) (assignments []*state.Assignment) {
	for _, node := range nodes {
		assignments = append(assignments, &state.Assignment{Cluster: Key(node).Group, Node: node, Pods: 1})
	}
	return assignments
}

// Describe writes assignments as in "east0*2 east1 | west0", with a bar between pod sets.
func Describe(assignments []*state.Assignment) string {
	var words []string
	for i, a := range assignments {
		if i > 0 && a.GetPodSet() != assignments[i-1].GetPodSet() {
			words = append(words, "|")
		}
		if a.GetPods() == 1 {
			words = append(words, a.GetNode())
		} else {
			words = append(words, fmt.Sprint(a.GetNode(), "*", a.GetPods()))
		}
	}
	return strings.Join(words, " ")
}
