package state

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/musterv1"
)

// An array has a record of its own, which never runs, and is pending until all its tasks have finished. The records of its tasks
// follow it. This file has the rules of an array as a whole, and ranges.go how one record stands for many tasks.

// Array is what an array's document says of its tasks. They all share it.
type Array struct {
	ID   JobID
	Name string
	// Parallel is Count if the document has none, and FailAfter 0.
	Count, Parallel, FailAfter int32
	// matrix is in the order of the names. The last variable changes from each task to the next.
	matrix []variable
	// taskSpec is the document without all that is only the array's.
	taskSpec string
}

type variable struct {
	name   string
	values []string
}

// CountTasks returns how many a checked document has, or 1 if it is no array.
func CountTasks(doc *musterv1.Job) int {
	count := max(1, int(doc.GetArray().GetCount()))
	for _, row := range doc.GetArray().GetMatrix() {
		count *= len(row.GetValues())
	}
	return count
}

// setArray has the record of an array read its document, if it is one.
func (j *Job) setArray(doc *musterv1.Job) {
	if doc.GetArray() == nil {
		return
	}
	array := &Array{ID: j.ID, Name: j.Name, Count: int32(CountTasks(doc)), FailAfter: doc.GetArray().GetFailAfter()}
	array.Parallel = array.Count
	if doc.GetArray().Parallel != nil {
		array.Parallel = doc.GetArray().GetParallel()
	}
	for _, name := range slices.Sorted(maps.Keys(doc.GetArray().GetMatrix())) {
		row := variable{name: name}
		for _, value := range doc.GetArray().GetMatrix()[name].GetValues() {
			row.values = append(row.values, value.GetStringValue())
		}
		array.matrix = append(array.matrix, row)
	}
	task := j.Spec()
	task.Array, task.After, task.AfterAny, task.AfterFailure = nil, nil, nil, nil
	array.taskSpec = string(mustMarshal(task))
	j.Terms = new(*j.Terms)
	j.Array = array
}

// TaskID returns that of the task at an index.
func (a *Array) TaskID(index int32) JobID { return a.ID + 1 + JobID(index) }

// IsArray reports whether the record is an array's own. It may be nil.
func (j *Job) IsArray() bool { return j != nil && j.Array != nil && j.Array.ID == j.ID }

// IsTask reports whether the record is of one task or of a range. It may be nil.
func (j *Job) IsTask() bool { return j != nil && j.Array != nil && j.Array.ID != j.ID }

// Index returns a task's place in its array.
func (j *Job) Index() int32 { return int32(j.First() - j.Array.TaskID(0)) }

// taskSpec returns a task's document, which has its values of the matrix as variables.
func (j *Job) taskSpec() *musterv1.Job {
	doc := mustUnmarshal([]byte(j.Array.taskSpec), new(musterv1.Job))
	doc.Name, doc.Priority, doc.TimeLimit = j.Name, j.Priority, ""
	if j.TimeLimit > 0 {
		doc.TimeLimit = FormatDuration(j.TimeLimit)
	}
	rest := int(j.Index())
	for _, row := range slices.Backward(j.Array.matrix) {
		for _, set := range doc.GetPodSets() {
			if set.Env == nil {
				set.Env = map[string]string{}
			}
			set.Env[row.name] = row.values[rest%len(row.values)]
		}
		rest /= len(row.values)
	}
	return doc
}

func (a *Array) taskName(id JobID) string { return a.Name + ":" + strconv.Itoa(int(id-a.TaskID(0))) }

// TaskCounts are those of one array.
type TaskCounts struct {
	byState [Cancelled + 1]int32
	// active counts the tasks that count against parallel: those that hold room, and those that are not throttled.
	active int32
	// kept counts the finished tasks that have their attempts, by state.
	kept [Cancelled + 1]int32
}

// TaskCounts returns those of an array.
func (v *View) TaskCounts(array JobID) TaskCounts { return v.taskCounts.Get(array) }

// In counts the tasks in a state.
func (c TaskCounts) In(state musterv1.JobStatus_State) int32 { return c.byState[state] }

// Placed counts the tasks that hold room.
func (c TaskCounts) Placed() int32 { return c.In(Starting) + c.In(Running) + c.In(Stopping) }

// StateOf returns the state that users see. An array runs while any of its tasks has pods.
func (v *View) StateOf(job *Job) musterv1.JobStatus_State {
	if !job.IsArray() || job.State.Finished() {
		return job.State
	}
	switch counts := v.TaskCounts(job.ID); {
	case counts.In(Running)+counts.In(Starting) > 0:
		return Running
	case counts.In(Stopping) > 0:
		return Stopping
	}
	return Pending
}

// advanceArray has an array follow a change to itself or to some of its tasks.
func (s *State) advanceArray(change Change) {
	array := s.Jobs.Get(change.Job().Array.ID)
	if array == nil || array.State.Finished() {
		return
	}
	counts, limit := s.TaskCounts(array.ID), array.Array.FailAfter
	hasFailed := change.HasFinished() && change.After.State == Failed
	switch {
	case counts.In(Pending)+counts.Placed() == 0:
		finished := array.edit()
		finished.finish(resultOf(array, counts), s.Now)
		s.putJob(array, finished)
	case array.isEnding():
	case hasFailed && limit > 0 && counts.In(Failed) >= limit:
		ending := array.edit()
		ending.CancelledFor = cause.TooManyTasksFailed.With(cause.Args{"failAfter": limit})
		s.putJob(array, ending)
		s.cancelTasks(ending, false)
	case array.Awaits == 0:
		s.releaseTasks(array, array.Array.Parallel-counts.active)
	}
}

func resultOf(array *Job, counts TaskCounts) musterv1.JobStatus_State {
	switch {
	case array.Cancelled:
		return Cancelled
	case counts.In(Failed) > 0:
		return Failed
	case counts.In(Cancelled) > 0:
		return Cancelled
	}
	return Succeeded
}

// isEnding reports whether all tasks of an array have been cancelled, though some may not have stopped yet.
func (j *Job) isEnding() bool { return j.Cancelled || j.CancelledFor != nil }

// releaseTasks lets so many of an array's throttled tasks into their line, by priority and then by index.
func (s *State) releaseTasks(array *Job, count int32) {
	for count > 0 {
		_, next := s.throttled.Ceiling(throttledTasks{array: array.ID, priority: math.MaxInt32})
		if next == nil || next.Array.ID != array.ID {
			return
		}
		old := next.part(next.First(), min(next.ID, next.First()+JobID(count)-1))
		tasks := old.edit()
		tasks.Throttled = false
		tasks.Eligible = max(tasks.Eligible, s.Now)
		s.putJob(old, tasks)
		count -= int32(tasks.Size())
	}
}

// throttledTasks names a record of tasks that wait for their array to release them, in the order in which it does.
type throttledTasks struct {
	array    JobID
	priority int32
	last     JobID
}

func (a throttledTasks) compare(b throttledTasks) int {
	return cmp.Or(cmp.Compare(a.array, b.array), cmp.Compare(b.priority, a.priority), cmp.Compare(a.last, b.last))
}

// keepThrottled follows a change to a record of tasks. Either version may be nil.
func (s *State) keepThrottled(before, after *Job) {
	if before.isThrottled() {
		s.throttled.remove(throttledTasks{before.Array.ID, before.Priority, before.ID})
	}
	if after.isThrottled() {
		s.throttled.put(throttledTasks{after.Array.ID, after.Priority, after.ID}, after)
	}
}

// isThrottled reports whether the record is of tasks that wait for their array to release them. It may be nil.
func (j *Job) isThrottled() bool { return j.is(Pending) && j.Throttled && !j.Suspended }

// throttleIfDue is for a job that is pending. A task stops counting against parallel if it is suspended, or if more count than
// that allows, as they do after an update. So a task that is in its line can always start.
func (v *View) throttleIfDue(job *Job) {
	if job.IsTask() && (job.Suspended || v.TaskCounts(job.Array.ID).active > job.Array.Parallel) {
		job.Throttled = true
		job.Hold, job.BookedPlace = nil, nil
	}
}
