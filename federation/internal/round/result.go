package round

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// Round is the outcome of one round. It does not change once it is returned.
type Round struct {
	View *state.View
	Now  state.Time
	Plan *logv1.Plan
	// Next is when the plan could differ although nothing else has changed, or 0.
	Next state.Time
	// Work is what the jobs' turns have spent on searches, in units of package work.
	Work int

	// The rest is for package explain.

	Tree *queues.Tree
	// Holds has the jobs that have a hold or a claim in the View, and those for which the round has sought a hold.
	Holds map[state.JobID]*policy.Hold
	// Places has the jobs that have a place in a booked slot, and cannot start there yet.
	Places map[state.JobID]*Place
	// NotGrown has the attempts that are due to grow and do not, unless that is for NoIdleRoom.
	NotGrown map[state.JobID]NoGrowth

	lineBlocks map[state.LineID]*Block // A line that had turns and was not blocked has a nil entry.
	holdBlocks map[state.JobID]*Block
	noRoom     *noRoom
}

func newRound(v *state.View, now state.Time, tree *queues.Tree) *Round {
	return &Round{
		View:       v,
		Now:        now,
		Tree:       tree,
		Holds:      map[state.JobID]*policy.Hold{},
		Places:     map[state.JobID]*Place{},
		NotGrown:   map[state.JobID]NoGrowth{},
		lineBlocks: map[state.LineID]*Block{},
		holdBlocks: map[state.JobID]*Block{},
	}
}

// Place is a job's place in a booked slot.
type Place struct {
	Slot *state.Slot
	// Evicting means that attempts are leaving the place.
	Evicting bool
	// Obstructed means that evicting all that the job may evict would not make room there.
	Obstructed bool
}

// Block is why a job did not start. The same goes for the rest of the job's line. It is put into words only when somebody
// asks, and is never logged.
type Block struct {
	// From is the turn of the job that was blocked.
	From   state.Turn
	PutOff PutOff
	// Search is the search for free room that failed, or nil if none was made.
	Search *place.Search
	// Shortage is set if no search was needed to tell that there is too little free room.
	Shortage *Shortage
	// WouldEvict names the jobs that it would evict, were preemption not only observed.
	WouldEvict []string
}

// PutOff says why a job was not searched for to the end. Nobody knows whether such a job would fit.
type PutOff int

const (
	// NotPutOff means that the job is known not to fit.
	NotPutOff PutOff = iota
	// SearchTooLong means that a search for the job used up the job's part of the budget.
	SearchTooLong
	// OwnerOverBudget means that the searches for other jobs of its owner and queue had wasted too much. A job whose line was
	// retried, but not as far as that job, has this too.
	OwnerOverBudget
)

// Shortage says that all nodes together have room for no more than so many pods of a pod set, which are too few.
type Shortage struct{ Set, Pods int }

// BlockOf returns what kept a job that is pending in the View from starting, or nil if nothing did.
func (r *Round) BlockOf(job *state.Job) *Block {
	if job.Hold != nil {
		return r.holdBlocks[job.ID]
	}
	line := r.Tree.Leaf(job.Queue).Backlog.Find(&job.LineKey)
	block, hadTurn := r.lineBlocks[line.Turn.Line]
	if !hadTurn && job.Reservation == "" {
		return r.noRoom.blockOf(line.Shape) // Its line may have been blocked without a turn.
	}
	if block != nil && block.From.Compare(state.Turn{Priority: job.Priority, Job: job.ID}) > 0 {
		return nil // The plan starts it, or claims room for it.
	}
	return block
}
