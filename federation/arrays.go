package federation

import (
	"fmt"
	"iter"
	"strings"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The reason of an array that has failed, and of a failed task whose attempts are no longer kept.
const taskFailed = "TaskFailed"

func (v *View) taskCounts(array *state.Job) *musterv1.TaskCounts {
	counts := v.v.TaskCounts(array.ID)
	return &musterv1.TaskCounts{
		Pending:   counts.In(state.Pending),
		Running:   counts.Placed(),
		Succeeded: counts.In(state.Succeeded),
		Failed:    counts.In(state.Failed),
		Cancelled: counts.In(state.Cancelled),
	}
}

// describeTasks says how many of an array's are in each state.
func (v *View) describeTasks(array *state.Job) string {
	counts := v.taskCounts(array)
	var parts []string
	for _, part := range []struct {
		tasks int32
		state string
	}{
		{counts.GetPending(), "pending"},
		{counts.GetRunning(), "running"},
		{counts.GetSucceeded(), "succeeded"},
		{counts.GetFailed(), "failed"},
		{counts.GetCancelled(), "cancelled"},
	} {
		if part.tasks > 0 {
			parts = append(parts, fmt.Sprint(part.tasks, " ", part.state))
		}
	}
	return fmt.Sprintf("it has %d tasks: %s", array.Array.Count, strings.Join(parts, ", "))
}

// arrayReason says how an array has ended. Why one waits is for a Round to say.
func (v *View) arrayReason(array *state.Job) (reason, message string) {
	switch array.State {
	case state.Succeeded:
		return logv1.Outcome_Completed.String(), ""
	case state.Cancelled:
		return logv1.Outcome_Cancelled.String(), v.describeTasks(array)
	case state.Failed:
		message = v.describeTasks(array)
		if array.CancelledFor != nil {
			message += "; " + cause.Words(array.CancelledFor)
		}
		first := v.firstTask(array, isFailed)
		message += "; the first that failed is " + first.Name
		if latest := first.Latest(); latest != nil && latest.Outcome != nil {
			message += ": " + cause.Message(latest.Outcome)
		}
		return taskFailed, message
	default:
		return "", ""
	}
}

func isFailed(tasks *state.Job) bool { return tasks.State == state.Failed }

func foldedReason(task *state.Job) (reason, message string) {
	const folded = "its attempts are no longer kept"
	if task.State == state.Failed {
		return taskFailed, folded
	}
	return logv1.Outcome_Completed.String(), folded
}

// firstTask returns the first of an array's tasks of which something holds, or nil.
func (v *View) firstTask(array *state.Job, holds func(*state.Job) bool) *state.Job {
	for tasks := range v.v.TasksOf(array.Array, 0) {
		if holds(tasks) {
			return v.v.Job(tasks.First())
		}
	}
	return nil
}

// waiter returns the job whose wait explains that of a job: itself, or the next task of an array. It returns nil if none waits.
func (v *View) waiter(job *state.Job) *state.Job {
	switch {
	case job.State != state.Pending:
		return nil
	case !job.IsArray():
		return job
	}
	isNotSuspended := func(tasks *state.Job) bool { return tasks.State == state.Pending && !tasks.Suspended }
	isPending := func(tasks *state.Job) bool { return tasks.State == state.Pending }
	for _, holds := range []func(*state.Job) bool{(*state.Job).IsInLine, isNotSuspended, isPending} {
		if task := v.firstTask(job, holds); task != nil {
			return task
		}
	}
	return nil
}

// TaskRange is some tasks that follow each other, and are in one state.
type TaskRange struct {
	First, Count int
	State        musterv1.JobStatus_State
}

// TaskRanges yields all tasks of an array, in order. It yields nothing for any other job.
func (v *View) TaskRanges(id JobID) iter.Seq[TaskRange] {
	return func(yield func(TaskRange) bool) {
		array := v.v.Job(id)
		if !array.IsArray() {
			return
		}
		for tasks := range v.v.TasksOf(array.Array, 0) {
			if !yield(TaskRange{First: int(tasks.Index()), Count: tasks.Size(), State: tasks.State}) {
				return
			}
		}
	}
}

// FoldedAttempts returns how many attempts a finished task may have had, if its array no longer keeps them, and otherwise 0.
func (v *View) FoldedAttempts(id JobID) int32 {
	task := v.v.Job(id)
	if !task.IsTask() || !task.State.Finished() || len(task.Attempts) > 0 {
		return 0
	}
	return task.FoldedAttempts()
}
