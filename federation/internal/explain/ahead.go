package explain

import (
	"cmp"
	"fmt"
	"math"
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
	// someByOwner means that some are of owners who have used less, in a queue whose order is fair.
	someByOwner bool
}

// A rank is what orders the jobs of one priority in a queue, before their age does.
type rank struct {
	service  queues.Service
	ownerUse int64
}

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(a.service, b.service), cmp.Compare(a.ownerUse, b.ownerUse))
}

func (q *inquiry) rankOf(line queues.Line) rank {
	r := rank{service: line.Service}
	if q.job.Leaf.Backlog.Policy.IsFair {
		r.ownerUse = q.round.Tree.Fleet.OwnerUse(q.view, q.now, line.Queue, line.Owner)
	}
	return r
}

// findJobsAhead returns those with a hold, and then those that go first in the queue's order as it is now.
func (q *inquiry) findJobsAhead() jobsAhead {
	holders := q.holdersAhead()
	ahead := jobsAhead{first: holders, count: len(holders)}
	if q.record.Hold != nil {
		return ahead
	}
	var turns []state.Turn
	own, ranks := q.rankOf(q.job.Leaf.Backlog.Find(&q.record.LineKey)), map[state.LineID]rank{}
	for _, line := range q.job.Leaf.Backlog.Ready {
		other, until := q.rankOf(line), q.job.Turn()
		switch order := other.compare(own); {
		case order < 0:
			until.Job = math.MaxUint64
		case order > 0:
			until.Job = 0
		}
		first, count := q.turnsBefore(line, until)
		turns, ranks[line.Turn.Line] = append(turns, first...), other
		ahead.count += count
		if count > 0 && other.service == own.service && other.ownerUse < own.ownerUse {
			ahead.someByOwner = true
		}
	}
	slices.SortFunc(turns, func(a, b state.Turn) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), ranks[a.Line].compare(ranks[b.Line]), a.Compare(b))
	})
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

// turnsBefore counts the jobs of a line that come before a turn and still wait, and returns the turns of the first of those.
func (q *inquiry) turnsBefore(line queues.Line, own state.Turn) (first []state.Turn, count int) {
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
	text := fmt.Sprintf("queue %s uses %s; its ideal is %s, and its guarantee %s",
		leaf.Name, q.describeAsked(leaf.Used), q.describeAsked(leaf.Ideal), q.describeAsked(leaf.Guarantee))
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

// describeAsked puts into words a vector's amounts of the resources that the job asks for.
func (q *inquiry) describeAsked(v resource.Vector) string {
	v = v.Where(q.job.Needs.Least)
	if v.IsZero() {
		return "none"
	}
	return q.view.Resources.Describe(v)
}
