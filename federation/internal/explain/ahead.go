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
		ahead.first = append(ahead.first, q.view.Jobs.Get(turn.Job))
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
	for turn := range q.view.Waiting.From(line.Turn) {
		if turn.Line != line.Turn.Line || turn.Compare(q.job.Turn()) >= 0 {
			break
		}
		if q.placed[turn.Job] {
			continue
		}
		count++
		if count <= forecastJobs {
			first = append(first, turn)
		}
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
