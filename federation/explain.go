package federation

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/explain"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Explain says why a job waited in the Planner's latest round, and what would let it start. It returns nil if that round
// had no such job. Later plans are the same as without it.
func (p *Planner) Explain(id JobID, now time.Time) *musterv1.Explanation {
	latest := p.p.Latest()
	if latest == nil {
		return nil
	}
	view := &View{latest.View}
	doc := (&Round{view: view, r: latest}).Job(id)
	if doc == nil {
		return nil
	}
	s := doc.GetStatus()
	e := &musterv1.Explanation{Name: doc.GetName(), Id: s.GetId(), State: s.GetState(), Reason: s.GetReason(), Message: s.GetMessage(), Placement: s.GetPlacement()}
	for _, a := range slices.Backward(s.GetAttempts()) {
		if a.GetReason() == logv1.Outcome_Preempted.String() {
			e.Preemption = a.GetMessage()
			break
		}
	}
	job := latest.View.Job(id)
	e.Dependencies, e.Dependants = view.dependenciesOf(job), view.dependantsOf(job)
	waiter := view.waiter(job)
	if job.IsArray() {
		e.Tasks = view.describeTasks(job)
	}
	if waiter != nil && s.GetState() != state.Pending {
		reason, _ := explain.Reason(latest, waiter)
		e.Tasks += fmt.Sprintf("; the next is %s, which waits with the reason %s", waiter.Name, reason)
	}
	if waiter != nil {
		explain.Job(p.p, waiter, state.Time(now.UnixNano()), e)
	} else if job.State == state.Running {
		e.Growth = explain.Growth(p.p, job)
	}
	return e
}

// An explanation lists this many of the jobs that come after its own.
const listedDependants = 100

func (v *View) dependenciesOf(job *state.Job) (all []*musterv1.Dependency) {
	for d := range v.v.DependenciesOf(job.ID) {
		all = append(all, v.dependency(d, d.On))
	}
	return all
}

func (v *View) dependantsOf(job *state.Job) (all []*musterv1.Dependency) {
	for d := range v.v.DependantsOf(job) {
		if len(all) == listedDependants {
			break
		}
		all = append(all, v.dependency(d, d.Job))
	}
	return all
}

// dependency describes one to the job at its one end, given that at the other.
func (v *View) dependency(d state.Dependency, other JobID) *musterv1.Dependency {
	described := &musterv1.Dependency{Job: &musterv1.JobRef{Id: v.v.FormatID(other)}, Field: d.Field(), Met: v.v.StatusOf(d).Met}
	if job := v.v.Job(other); job != nil {
		described.Job.Name, described.State = job.Name, v.v.StateOf(job)
	}
	return described
}
