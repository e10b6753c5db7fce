package explain

import (
	"fmt"
	"slices"

	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// jobsAhead are the jobs of a queue that have their turns before another.
type jobsAhead struct {
	// first has the first of them in their order, and count counts all.
	first []*state.Job
	count int
}

// findJobsAhead returns those with a hold, and then those that go first by priority and age.
func (q *inquiry) findJobsAhead() jobsAhead {
	holders := q.holdersAhead()
	ahead := jobsAhead{first: holders, count: len(holders)}
	if q.record.Hold != nil {
		return ahead
	}
	var turns []state.Turn
	for _, line := range q.job.Leaf.Backlog.Ready {
		first, count := q.turnsAheadIn(line)
		turns = append(turns, first...)
		ahead.count += count
	}
	slices.SortFunc(turns, state.Turn.Compare)
	for _, turn := range turns[:min(len(turns), forecastJobs)] {
		ahead.first = append(ahead.first, q.view.Job(turn.Job))
	}
	return ahead
}

func (q *inquiry) holdersAhead() (holders []*state.Job) {
	for id, other := range q.view.WithHolds.All() {
		if other.Queue != q.job.Queue || id == q.job.ID || other.Hold.Claims() || q.placed[id] {
			continue
		}
		if q.record.Hold == nil || id < q.job.ID {
			holders = append(holders, other)
		}
	}
	return holders
}

// turnsAheadIn counts the jobs of a line that go first and still wait, and returns the turns of the first of those.
func (q *inquiry) turnsAheadIn(line queues.Line) (first []state.Turn, count int) {
	own := q.job.Turn()
	for last, waiters := range q.view.Waiting.From(line.Turn) {
		turn := waiters.First(last)
		if turn.Line != line.Turn.Line || turn.Compare(own) >= 0 {
			break
		}
		if last.Compare(own) >= 0 { // The job is a task of this range.
			last.Job = own.Job - 1
		}
		// The plan starts only the first jobs of a line, so the rest of a range can be counted at once.
		for ; turn.Job <= last.Job && len(first) < forecastJobs; turn.Job++ {
			if !q.placed[turn.Job] {
				first = append(first, turn)
				count++
			}
		}
		count += int(last.Job + 1 - turn.Job)
	}
	return first, count
}

// describeShare says how the job's queue stands in the resources that the job asks for.
func (q *inquiry) describeShare() string {
	leaf, asked := q.job.Leaf, q.job.Needs.Least
	amounts := func(v resource.Vector) string {
		if v.Where(asked).IsZero() {
			return "none"
		}
		return q.view.Resources.Describe(v.Where(asked))
	}
	text := fmt.Sprintf("queue %s uses %s; its ideal is %s, and its guarantee %s",
		leaf.Name, amounts(leaf.Used), amounts(leaf.Ideal), amounts(leaf.Guarantee))
	has, needier := leaf.PartOfIdeal(leaf.Demand), 0
	for _, other := range q.round.Tree.Leaves {
		competes := !other.Demand.Where(asked).IsZero()
		if competes && other.PartOfIdeal(other.Demand).Compare(has) < 0 {
			needier++
		}
	}
	if needier > 0 {
		text += fmt.Sprintf("; it comes after %s further below the ideal", count(needier, "other queue"))
	}
	return text
}
