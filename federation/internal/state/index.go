package state

import (
	"cmp"
	"iter"

	"github.com/muster-sched/muster/proto/musterv1"
)

// putJob replaces one version of a job by the next; either may be nil. They may be of some tasks of a range.
func (s *State) putJob(before, after *Job) {
	s.changes = append(s.changes, Change{before, after})
	if before.IsTask() {
		before = s.cutOut(before)
	}
	s.store(before, after)
}

// store replaces one record by another of the same ID; either may be nil. It alone writes the ledgers and the indexes of
// jobs, for commands and for a restored snapshot alike, so they cannot drift from the jobs.
func (s *State) store(before, after *Job) {
	job := cmp.Or(after, before)
	if after == nil {
		s.Jobs.remove(job.ID)
	} else {
		s.Jobs.put(job.ID, job)
	}
	switch {
	case job.IsTask():
		s.keepThrottled(before, after)
	case after == nil:
		s.Names.remove(Pair{job.Owner, job.Name})
		s.countUse(job, -1)
	case before == nil:
		s.Names.put(Pair{job.Owner, job.Name}, job.ID)
		s.countUse(job, 1)
	}
	if before.IsTask() {
		s.countTasks(before, -1)
	}
	if after.IsTask() {
		s.countTasks(after, 1)
	}

	if before.Pieces() != nil || after.Pieces() != nil {
		s.protected = nil
	}
	if before.IsInLine() {
		s.leaveLine(before)
	}
	if after.IsInLine() {
		s.joinLine(after)
	}
	keepList(&s.Stopping, job, before.is(Stopping), after.is(Stopping))
	keepList(&s.Displaced, job, before.isDisplaced(), after.isDisplaced())
	keepList(&s.Growing, job, before.mayGrow(), after.mayGrow())
	if before.isLent() {
		s.loans.remove(loanOf(before))
	}
	if after.isLent() {
		s.loans.put(loanOf(after), struct{}{})
	}
	if before != nil && before.Reservation != "" {
		s.booked.remove(JobKey{before.Reservation, job.ID})
	}
	if after != nil && after.Reservation != "" {
		s.booked.put(JobKey{after.Reservation, job.ID}, struct{}{})
	}
	if timer := before.timer(); timer.At != 0 {
		s.Timers.remove(timer)
	}
	if timer := after.timer(); timer.At != 0 {
		s.Timers.put(timer, struct{}{})
	}
	if before != nil && after != nil && before.Queue != after.Queue {
		s.countJobs(before, nil)
		s.countJobs(nil, after)
	} else {
		s.countJobs(before, after)
	}
	if change := after.documentBytes() - before.documentBytes(); change != 0 {
		s.owned.at(job.Owner).jobBytes += change
	}
	s.putPieces(before, after)
}

// countJobs has a queue and an owner count one version of a record in place of another.
func (s *State) countJobs(before, after *Job) {
	job := cmp.Or(after, before)
	if change := after.unfinished() - before.unfinished(); change != 0 {
		s.editQueue(job.Queue).Jobs += change
		s.owned.at(job.Owner).unfinishedJobs += change
	}
	if change := after.gated() - before.gated(); change != 0 {
		s.editQueue(job.Queue).Gated += change
	}
	s.countServed(before, -1)
	s.countServed(after, 1)
}

// keepList has a table hold the latest version of a job for as long as that belongs there.
func keepList(list *Table[JobID, *Job], job *Job, belonged, belongs bool) {
	if belongs {
		list.put(job.ID, job)
	} else if belonged {
		list.remove(job.ID)
	}
}

// putPieces follows the pieces of a job that have come, gone or changed.
func (s *State) putPieces(before, after *Job) {
	const usual = 4 // Lists of this many stay on the stack.
	come, gone := make([]string, 0, usual), make([]string, 0, usual)
	for cluster := range (Change{before, after}).Clusters() {
		s.revise(cluster)
		switch {
		case before.LivePiece(cluster) == nil:
			s.Pieces.put(JobKey{cluster, after.ID}, struct{}{})
			come = append(come, cluster)
		case after.LivePiece(cluster) == nil:
			s.Pieces.remove(JobKey{cluster, before.ID})
			gone = append(gone, cluster)
		}
	}
	s.chargePieces(after, come, 1)
	s.chargePieces(before, gone, -1)
}

func (j *Job) is(state musterv1.JobStatus_State) bool { return j != nil && j.State == state }

func (j *Job) unfinished() int {
	if j == nil || j.State.Finished() {
		return 0
	}
	return j.Size()
}

func (j *Job) gated() int {
	if !j.is(Pending) || !j.IsGated() {
		return 0
	}
	return j.Size()
}

// Clusters yields the clusters in whose set of pieces the change shows.
func (c Change) Clusters() iter.Seq[string] {
	return func(yield func(string) bool) {
		pieces := c.After.Pieces()
		if pieces == nil {
			pieces = c.Before.Pieces()
		}
		bothHavePieces := c.Before.Pieces() != nil && c.After.Pieces() != nil
		orderChanged := bothHavePieces && (c.Before.Latest().Order() != c.After.Latest().Order() || c.Before.Grace() != c.After.Grace())
		for i, piece := range pieces {
			// No one change leads from one attempt to another, so a piece has the same position in both versions.
			before, after := c.Before.livePieceAt(i), c.After.livePieceAt(i)
			changed := before != after
			if before != nil && after != nil {
				changed = orderChanged || before.Progress != after.Progress || before.CompletedSets != after.CompletedSets
			}
			if changed && !yield(piece.Cluster) {
				return
			}
		}
	}
}

// JobKey finds the jobs that have a cluster or a reservation in common.
type JobKey struct {
	Group string
	Job   JobID
}

func (a JobKey) compare(b JobKey) int {
	if a.Group != b.Group {
		return cmp.Compare(a.Group, b.Group)
	}
	return cmp.Compare(a.Job, b.Job)
}

// JobsIn yields the jobs that hold room in a cluster.
func (v *View) JobsIn(cluster string) iter.Seq[*Job] { return v.jobsOf(v.Pieces, cluster) }

func (v *View) jobsOf(index Table[JobKey, struct{}], group string) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for key := range index.From(JobKey{Group: group}) {
			if key.Group != group || !yield(v.Jobs.Get(key.Job)) {
				return
			}
		}
	}
}
