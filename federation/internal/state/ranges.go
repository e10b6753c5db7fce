package state

import (
	"cmp"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Tasks that follow each other, are alike and have no attempts share one record, a range. Its ID is that of its last task. So a
// million waiting tasks are one record, and whatever changes a record can change them all at once.
//
// To change only some of them, make their record with part, and give that to putJob. To cut a range or to join two changes no
// task's state, so neither is a Change. A join may make a requeued task skip some numbers of attempts.

// An array keeps the attempts of this many tasks in each of the finished states. Earlier ones are folded into ranges.
const keptTasks = 1000

// First returns the id of the first task of a range, and otherwise the record's own.
func (j *Job) First() JobID { return j.ID - JobID(j.more) }

// Size counts the jobs or tasks that the record stands for. An array's own record stands for none, and so does nil.
func (j *Job) Size() int {
	if j == nil || j.IsArray() {
		return 0
	}
	return 1 + int(j.more)
}

// FoldedAttempts returns the most attempts that a task without any in its record may have had.
func (j *Job) FoldedAttempts() int32 { return j.foldedAttempts }

// record returns the one that stands for an id, or nil.
func (v *View) record(id JobID) *Job {
	if _, job := v.Jobs.Ceiling(id); job != nil && job.First() <= id {
		return job
	}
	return nil
}

// Job returns a job, an array or one task, or nil. For a task of a range it makes a record.
func (v *View) Job(id JobID) *Job {
	record := v.record(id)
	if record == nil || record.more == 0 {
		return record
	}
	return record.part(id, id)
}

// part returns the record of some tasks of a range.
func (j *Job) part(first, last JobID) *Job {
	tasks := *j
	tasks.ID, tasks.more, tasks.Name = last, int32(last-first), j.Array.taskName(first)
	return &tasks
}

// newTasks returns a record of some of an array's tasks, as they are when it is submitted.
func (j *Job) newTasks(first, last JobID) *Job {
	tasks := j.part(first, last)
	tasks.State, tasks.Gates = Pending, Gates{Throttled: true}
	tasks.Cancelled, tasks.CancelledFor, tasks.Finished = false, nil, 0
	return tasks
}

// TasksOf yields the records of an array's tasks, from that which has an id on.
func (v *View) TasksOf(array *Array, from JobID) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for id, tasks := range v.Jobs.From(max(from, array.TaskID(0))) {
			if id >= array.TaskID(array.Count) || !yield(tasks) {
				return
			}
		}
	}
}

// recordsOf returns those of an array's tasks, or else the job itself. The caller may write to the table as it goes through them.
func (v *View) recordsOf(job *Job) []*Job {
	if !job.IsArray() {
		return []*Job{job}
	}
	return slices.Collect(v.TasksOf(job.Array, 0))
}

// cutOut takes some tasks out of their range. It returns their record in the table, which they have only if they were the whole range.
func (s *State) cutOut(tasks *Job) (stored *Job) {
	whole := s.record(tasks.ID)
	if whole.more == tasks.more {
		return whole
	}
	var later *Job
	if tasks.ID < whole.ID {
		later = whole.part(tasks.ID+1, whole.ID)
	}
	s.store(whole, later)
	if whole.First() < tasks.First() {
		s.store(nil, whole.part(whole.First(), tasks.First()-1))
	}
	return nil
}

// compactTasks follows a change to some tasks. It folds the oldest that are too many to keep, and joins the ranges that are alike.
func (s *State) compactTasks(changed *Job) {
	array := s.Jobs.Get(changed.Array.ID)
	if array == nil {
		return
	}
	if len(changed.Attempts) == 0 {
		s.joinNeighbours(s.record(changed.ID))
	}
	for s.TaskCounts(array.ID).kept[changed.State] > keptTasks {
		oldest, _ := s.kept.Ceiling(keptTask{array: array.ID, state: changed.State})
		s.joinNeighbours(s.fold(array, s.Jobs.Get(oldest.task)))
	}
}

// fold replaces a finished task's record by one that has only how it ended, and returns that.
func (s *State) fold(array, task *Job) *Job {
	folded := array.newTasks(task.ID, task.ID)
	folded.finish(task.State, task.Finished)
	folded.Cancelled, folded.CancelledFor = task.Cancelled, task.CancelledFor
	folded.foldedAttempts = task.Latest().Number
	s.store(task, folded)
	return folded
}

func (s *State) joinNeighbours(tasks *Job) {
	if before := s.record(tasks.First() - 1); mayShareARecord(before, tasks) {
		tasks = s.joinRanges(before, tasks)
	}
	if after := s.record(tasks.ID + 1); mayShareARecord(tasks, after) {
		s.joinRanges(tasks, after)
	}
}

// mayShareARecord is for two that follow each other. Either may be nil.
func mayShareARecord(a, b *Job) bool {
	isBare := func(j *Job) bool { return j.IsTask() && len(j.Attempts) == 0 && j.Hold == nil && j.BookedPlace == nil }
	if !isBare(a) || !isBare(b) {
		return false
	}
	sameStanding := a.State == b.State && a.Gates == b.Gates && proto.Equal(a.CancelledFor, b.CancelledFor)
	return sameStanding && a.Priority == b.Priority && a.LineKey == b.LineKey
}

func (s *State) joinRanges(first, second *Job) *Job {
	both := first.part(first.First(), second.ID)
	both.Finished = max(first.Finished, second.Finished)
	both.foldedAttempts = max(first.foldedAttempts, second.foldedAttempts)
	s.store(first, nil)
	s.store(second, both)
	return both
}

// A keptTask names one that has finished, and still has its attempts.
type keptTask struct {
	array    JobID
	state    musterv1.JobStatus_State
	finished Time
	task     JobID
}

func (a keptTask) compare(b keptTask) int {
	return cmp.Or(cmp.Compare(a.array, b.array), cmp.Compare(a.state, b.state), cmp.Compare(a.finished, b.finished), cmp.Compare(a.task, b.task))
}

// countTasks adds a record of tasks to its array's counts and indexes. With sign -1 it takes it out.
func (s *State) countTasks(tasks *Job, sign int32) {
	counts, size := s.taskCounts.at(tasks.Array.ID), sign*int32(tasks.Size())
	counts.byState[tasks.State] += size
	if !tasks.State.Finished() && !tasks.Throttled {
		counts.active += size
	}
	// A task whose pods may run on is never folded, since a requeue must know of them.
	if !tasks.State.Finished() || len(tasks.Attempts) == 0 || tasks.abandonedIn() != nil {
		return
	}
	counts.kept[tasks.State] += size
	if key := (keptTask{tasks.Array.ID, tasks.State, tasks.Finished, tasks.ID}); sign > 0 {
		s.kept.put(key, struct{}{})
	} else {
		s.kept.remove(key)
	}
}
