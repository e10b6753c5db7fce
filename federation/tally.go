package federation

import (
	"time"

	"github.com/muster-sched/muster/proto/logv1"
)

// Tally is what has happened to jobs between two Views.
type Tally struct {
	Submitted int
	// Waits has, for each attempt that was placed, how long its job had been waiting.
	Waits []time.Duration
	// Ended counts the attempts that have, by reason.
	Ended map[logv1.Outcome_Reason]int
}

// Tally is empty unless v follows the earlier View.
func (v *View) Tally(since *View) (t Tally) {
	if !v.follows(since) {
		return t
	}
	t.Ended = map[logv1.Outcome_Reason]int{}
	for change := range v.v.Since(since.v) {
		switch before, after := change.Before, change.After; {
		case before == nil:
			t.Submitted++
		case after == nil:
		case before.Pieces() == nil && after.Pieces() != nil:
			t.Waits = append(t.Waits, time.Duration(after.Latest().Placed-before.WaitingSince()))
		case before.Pieces() != nil && after.Pieces() == nil:
			t.Ended[after.Latest().Outcome.GetReason()]++
		}
	}
	return t
}

// Backlog counts a leaf queue's jobs that wait, and those that hold room.
func (v *View) Backlog(queue string) (waiting, placed int) {
	for line := range v.v.LinesOf(queue) {
		waiting += line.Jobs
	}
	if q := v.v.Queues.Get(queue); q != nil {
		placed = q.Jobs - waiting
	}
	return waiting, placed
}
