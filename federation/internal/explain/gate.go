package explain

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The reasons for which a job is not in its line.
const (
	suspended  = "Suspended"
	dependency = "Dependency"
	backoff    = "Backoff"
	parallel   = "Parallel"
)

// describeGate says what keeps a pending job out of its line.
func describeGate(v *state.View, job *state.Job) (code, message string) {
	switch awaited := awaitedBy(v, job); {
	case job.Suspended:
		return suspended, "it is suspended until `muster unsuspend`"
	case len(awaited) > 0:
		return dependency, "it waits for " + listJobs(awaited)
	case job.BackingOff && job.Failures == 0:
		return backoff, "the pods that it left in a lost cluster may still be stopping; it starts again at " + state.FormatTime(job.Eligible)
	case job.BackingOff:
		lastOn := ""
		if node := job.Latest().Outcome.GetNode(); node != "" {
			lastOn = ", last on node " + node
		}
		return backoff, fmt.Sprintf("it has failed quickly several times in a row%s; it tries again at %s", lastOn, state.FormatTime(job.Eligible))
	}
	return parallel, fmt.Sprintf("its array has at most %s at once that run, wait for room or back off", count(int(job.Array.Parallel), "task"))
}

// awaitedBy returns the jobs for which a job waits, or a task's array.
func awaitedBy(v *state.View, job *state.Job) (jobs []*state.Job) {
	id := job.ID
	if job.IsTask() {
		id = job.Array.ID
	}
	for d, status := range v.DependenciesOf(id) {
		if !status.Met {
			jobs = append(jobs, v.Job(d.On))
		}
	}
	return jobs
}

// explainGate says what would open the gate that describeGate names.
func explainGate(v *state.View, job *state.Job, e *musterv1.Explanation) {
	switch code, _ := describeGate(v, job); code {
	case suspended:
		e.Remedies = []*musterv1.Remedy{{Message: "run `muster unsuspend " + e.GetId() + "`", Command: []string{"unsuspend", e.GetId()}}}
	case dependency:
		awaited := awaitedBy(v, job)
		e.Remedies = []*musterv1.Remedy{{Message: "wait for the end of " + listJobs(awaited), Jobs: refsTo(v, awaited)}}
	case backoff:
		e.Remedies = advise("wait until it tries again; `muster logs " + v.FormatID(job.ID) + "` shows why it has failed")
		e.ExpectedStart = timestamppb.New(job.Eligible.Wall())
	default:
		message := fmt.Sprintf("wait for the end of other tasks, or run `muster update %s --parallel N`", v.FormatID(job.Array.ID))
		e.Remedies = advise(message)
	}
}
