package dashboard

import (
	"fmt"
	"iter"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A grid has no more cells than this, on an array's page and in its row. In a larger array each stands for several tasks.
const pageCells, rowCells = 1000, 60

// A segment is the part of a progress bar for the tasks in one state.
type segment struct {
	State        string
	Tasks        int
	Start, Width string
}

// Progress returns an array's bar. It has no segments for any other job.
func (j jobRow) Progress() (bar []segment) {
	tasks, before := j.GetStatus().GetTasks(), 0
	for _, s := range []segment{
		{State: "Succeeded", Tasks: int(tasks.GetSucceeded())},
		{State: "Failed", Tasks: int(tasks.GetFailed())},
		{State: "Cancelled", Tasks: int(tasks.GetCancelled())},
		{State: "Running", Tasks: int(tasks.GetRunning())},
		{State: "Pending", Tasks: int(tasks.GetPending())},
	} {
		if s.Tasks > 0 {
			s.Start, s.Width = percent(float64(before), float64(tasks.Total())), percent(float64(s.Tasks), float64(tasks.Total()))
			bar, before = append(bar, s), before+s.Tasks
		}
	}
	return bar
}

// Finished says how many of an array's tasks have.
func (j jobRow) Finished() string {
	tasks := j.GetStatus().GetTasks()
	return count(int(tasks.Total()-tasks.GetPending()-tasks.GetRunning())) + " of " + plural(int(tasks.Total()), "task")
}

// A taskCell is some tasks that follow each other. It shows the state that matters most among them, and Task is the first in that.
type taskCell struct {
	First, Last, Task int
	State             musterv1.JobStatus_State
}

// Title names the cell's tasks.
func (c taskCell) Title() string {
	if c.First == c.Last {
		return fmt.Sprintf("Task %d: %v", c.Task, c.State)
	}
	return fmt.Sprintf("Tasks %d to %d; task %d: %v", c.First, c.Last, c.Task, c.State)
}

var urgency = map[musterv1.JobStatus_State]int{
	musterv1.JobStatus_Succeeded: 1, musterv1.JobStatus_Cancelled: 2, musterv1.JobStatus_Pending: 3,
	musterv1.JobStatus_Stopping: 4, musterv1.JobStatus_Starting: 5, musterv1.JobStatus_Running: 6, musterv1.JobStatus_Failed: 7,
}

// row returns a job with the grid of its tasks, if it is an array.
func (d *dashboard) row(job *musterv1.Job, mostCells int) jobRow {
	tasks := int(job.GetStatus().GetTasks().Total())
	if tasks == 0 {
		return jobRow{Job: job}
	}
	view := d.door.Replica.View.Get()
	id, _ := view.Find("", job.GetStatus().GetId()) // One that has just gone has no tasks.
	return jobRow{Job: job, Grid: grid(view.TaskRanges(id), (tasks+mostCells-1)/mostCells)}
}

func grid(ranges iter.Seq[federation.TaskRange], tasksPerCell int) (cells []taskCell) {
	for r := range ranges {
		last := r.First + r.Count - 1
		for i := r.First / tasksPerCell; i <= last/tasksPerCell; i++ {
			if i == len(cells) {
				cells = append(cells, taskCell{First: i * tasksPerCell})
			}
			c := &cells[i]
			c.Last = min(last, c.First+tasksPerCell-1)
			if urgency[r.State] > urgency[c.State] {
				c.Task, c.State = max(r.First, c.First), r.State
			}
		}
	}
	return cells
}
