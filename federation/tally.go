package federation

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// Tally is what has happened to jobs between two Views.
type Tally struct {
	Submitted int
	// Waits has, for each attempt that was placed, how long its job had been waiting.
	Waits []time.Duration
	// Ended counts the attempts that have ended, by reason.
	Ended map[logv1.Outcome_Reason]int
}

// Tally is empty unless v follows the earlier View.
func (v *View) Tally(since *View) Tally {
	if !v.follows(since) {
		return Tally{}
	}
	tally := Tally{Ended: map[logv1.Outcome_Reason]int{}}
	for change := range v.v.Since(since.v) {
		tally.count(change.Before, change.After)
	}
	return tally
}

// count takes two versions of a job, of which the first is nil if it is new, and the second if it was removed.
func (t *Tally) count(before, after *state.Job) {
	if before == nil {
		t.Submitted += after.Size()
		return
	}
	if after == nil {
		return
	}
	heldRoom, holdsRoom := before.Pieces() != nil, after.Pieces() != nil
	switch {
	case holdsRoom && !heldRoom:
		t.Waits = append(t.Waits, time.Duration(after.Latest().Placed-before.WaitingSince()))
	case heldRoom && !holdsRoom:
		t.Ended[after.Latest().Outcome.GetReason()]++
	}
}

// Backlog counts a leaf queue's jobs that wait, and those that hold room.
func (v *View) Backlog(queue string) (waiting, placed int) {
	q := v.v.Queues.Get(queue)
	if q == nil {
		return 0, 0
	}
	waiting = q.Gated
	for line := range v.v.LinesOf(queue) {
		waiting += line.Jobs
	}
	return waiting, q.Jobs - waiting
}
