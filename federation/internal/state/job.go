package state

import (
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// JobID numbers jobs in the order of their submission, from 1. An array's tasks have the numbers after its own.
type JobID uint64

// The states of a job.
const (
	Pending   = musterv1.JobStatus_Pending
	Starting  = musterv1.JobStatus_Starting
	Running   = musterv1.JobStatus_Running
	Stopping  = musterv1.JobStatus_Stopping
	Succeeded = musterv1.JobStatus_Succeeded
	Failed    = musterv1.JobStatus_Failed
	Cancelled = musterv1.JobStatus_Cancelled
)

// Job is one version of a job, an array, a task or a range of tasks. It never changes once it is in a table.
type Job struct {
	ID JobID
	*Terms
	// The document stays encoded, at a tenth of the size. Name is a part of that. A task has its array's document.
	spec, Name string
	Priority   int32
	// Program is a hash of its images and commands.
	Program uint32

	State     musterv1.JobStatus_State
	Cancelled bool
	// gotDefaultLimit means that its document gave no time limit, and got its queue's default.
	gotDefaultLimit    bool
	Failures, Refusals int16
	Gates
	// more counts the tasks before ID that are in its range, and foldedAttempts is the most attempts that any of them has had.
	more, foldedAttempts int32
	Submitted, Finished  Time
	// Eligible is when a gate last opened, or when it is to stop backing off.
	Eligible   Time
	AvoidUntil Time // when it forgets Shape.Avoid
	// CancelledFor says why it was cancelled, unless a user did that. An array has it too once its tasks are cancelled for failures.
	CancelledFor *musterv1.Cause
	Attempts     []Attempt
	Hold         *Hold        // only while it is pending, or stops to be resized
	BookedPlace  *BookedPlace // only while it is pending, and waits for its reservation
}

// Gates keep a pending job out of its line. Rounds do not see it then, so it has no turn, no hold and no part in any share.
type Gates struct {
	// Awaits counts its dependencies that are not met.
	Awaits    int16
	Suspended bool
	// Throttled is for a task that its array's parallel, or its array's dependencies, hold back.
	Throttled bool
	// BackingOff is for a job that has failed again and again.
	BackingOff bool
}

// IsGated reports whether any gate is closed.
func (g Gates) IsGated() bool { return g != Gates{} }

// IsInLine reports whether the job waits for room. It may be nil.
func (j *Job) IsInLine() bool { return j.is(Pending) && !j.IsGated() && !j.IsArray() }

// Assignment is some pods of one pod set on one node. The log calls it a Slot; here, a slot is a booked time.
type Assignment = logv1.Slot

// Attempt is one try at running a job.
type Attempt struct {
	Number int32
	Why    logv1.Placement_Why
	// Held means that room was held for it, so that no other hold may evict it.
	Held bool
	// Lent means that a job which it has passed may evict it for that. It is set at the start, or when a new time limit ends its
	// standing as backfill.
	Lent bool
	// Launched means that every piece was prepared and told to start. Until then an attempt can be given up without
	// hearing from any cluster.
	Launched                        bool
	Assignments                     []*Assignment // in rank order
	Pieces                          []Piece
	Placed, Started, Stopped, Ended Time
	// BookedUntil is the end of the slot that it runs in, and 0 if that has passed or there is none.
	BookedUntil Time
	// GraceCut shortens its grace period.
	GraceCut time.Duration
	// Outcome is set when the attempt must stop, or has completed.
	Outcome *logv1.Outcome
}

// Piece is the part of an attempt in one cluster. It holds room until it is gone.
type Piece struct {
	Cluster  string
	Progress logv1.Progress
	// Completed means that it is gone because all its pods exited 0 before they were told to stop.
	Completed bool
	// Abandoned means that it was given up while its pods may have run on, as they do under `onClusterLost: fail`.
	Abandoned bool
	// CompletedSets has a bit for each set with endsJob whose pods here have all done so.
	CompletedSets uint32
	// PreparedBy answers for it, also after another agent has taken over.
	PreparedBy *logv1.Agent
	Endpoints  []*logv1.Endpoint
	// Hosts has its pods' addresses by rank, while the attempt lasts.
	Hosts []string
}

// Spec returns a copy of the job's document.
func (j *Job) Spec() *musterv1.Job {
	if j.IsTask() {
		return j.taskSpec()
	}
	return mustUnmarshal([]byte(j.spec), new(musterv1.Job))
}

// setSpec takes a document and its encoding. The name is cut from the encoding, so that it takes no memory of its own.
func (j *Job) setSpec(doc *musterv1.Job, encoded []byte) {
	j.spec, j.Priority = string(encoded), doc.GetPriority()
	before, after, _ := strings.Cut(j.spec, doc.GetName())
	j.Name = j.spec[len(before) : len(j.spec)-len(after)]
	program := fnv.New32a()
	for _, set := range doc.GetPodSets() {
		_, _ = program.Write([]byte(set.GetImage() + "\x00" + strings.Join(set.GetCommand(), "\x00"))) // A hash takes all that it is given.
	}
	j.Program = program.Sum32()
}

// Latest returns the latest attempt, or nil. The job may be nil.
func (j *Job) Latest() *Attempt {
	if j == nil || len(j.Attempts) == 0 {
		return nil
	}
	return &j.Attempts[len(j.Attempts)-1]
}

// WaitingSince returns since when a pending job has stood in its line.
func (j *Job) WaitingSince() Time {
	if a := j.Latest(); a != nil {
		return max(a.Ended, j.Eligible)
	}
	return max(j.Submitted, j.Eligible)
}

// NextAttempt returns the number that its next attempt will have.
func (j *Job) NextAttempt() int32 {
	if a := j.Latest(); a != nil {
		return a.Number + 1
	}
	return j.foldedAttempts + 1
}

// LivePiece returns the job's piece in a cluster if that still holds room, or nil. The job may be nil.
func (j *Job) LivePiece(cluster string) *Piece {
	pieces := j.Pieces()
	for i := range pieces {
		if pieces[i].Cluster == cluster && pieces[i].Progress != logv1.Progress_Gone {
			return &pieces[i]
		}
	}
	return nil
}

// livePieceAt is LivePiece by the position among the job's pieces.
func (j *Job) livePieceAt(i int) *Piece {
	pieces := j.Pieces()
	if pieces == nil || pieces[i].Progress == logv1.Progress_Gone {
		return nil
	}
	return &pieces[i]
}

// livePieces counts the pieces that hold room.
func (j *Job) livePieces() (n int) {
	for _, piece := range j.Pieces() {
		if piece.Progress != logv1.Progress_Gone {
			n++
		}
	}
	return n
}

// Pieces returns the pieces of the attempt that is under way, if one is. The job may be nil.
func (j *Job) Pieces() []Piece {
	if j == nil || j.State == Pending || j.State.Finished() {
		return nil
	}
	return j.Latest().Pieces
}

// Assignments returns those that hold room.
func (j *Job) Assignments() []*Assignment {
	if j.Pieces() == nil {
		return nil
	}
	all := j.Latest().Assignments
	if j.livePieces() == len(j.Pieces()) {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), func(a *Assignment) bool { return j.LivePiece(a.GetCluster()) == nil })
}

// edit returns a copy whose fields, latest attempt and pieces may be changed.
func (j *Job) edit() *Job {
	next := *j
	next.Attempts = slices.Clone(j.Attempts)
	if a := next.Latest(); a != nil {
		a.Pieces = slices.Clone(a.Pieces)
	}
	return &next
}
