// Package policy says who may take what from whom. It searches no nodes and plans nothing.
//
//   - ground.go lists the grounds on which a job may evict others, right.go combines them into rights, and price.go says which
//     victims cost the least.
//   - guarantee.go says what a guarantee lets a job claim and what it keeps safe, and model.go which pod sets claim a GPU model.
//   - objection.go says why a claim fails.
//   - balance.go paces balancing, which evens out the shares of queues that borrow, and rest.go ends circles of evictions.
//   - hold.go and narrow.go say when a job gets a hold, and booking.go whom a reservation's job evicts, and when.
//   - slice.go says when an attempt has had its time slice.
//   - lending.go says who may use room that is held or booked for another job.
//
// A Policy lasts for one round. The round tells it of each decision, through the methods whose names begin with Note.
package policy

import (
	"math"
	"time"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// Never is a time that does not come, or that nobody can tell.
const Never = timeline.Forever

// Settings are an operator's choices.
type Settings struct {
	// ObserveOnly means that nobody is evicted.
	ObserveOnly bool
	// HoldAfter is the longest that a job is passed before it gets a hold.
	HoldAfter time.Duration
	// BalanceInterval is the least time between two rounds that evict to even out shares.
	BalanceInterval time.Duration
	Pace            share.Pace
}

// Inputs are all that a Policy reads.
type Inputs struct {
	Settings Settings
	View     *state.View
	Now      state.Time
	Tree     *queues.Tree
	// Holds has those of this round, by job. The round adds to it as it goes.
	Holds map[state.JobID]*Hold
	// Running returns the attempts that hold room.
	Running func() *preempt.Allocations
	// MayLackOnlyOthers reports whether a leaf's job might have a placement for which some resources are free, and others are not.
	MayLackOnlyOthers func(leaf string, shape *state.Shape, barred resource.Set) bool
}

// Policy answers the questions of one round.
type Policy struct {
	settings Settings
	view     *state.View
	now      state.Time
	tree     *queues.Tree
	holds    map[state.JobID]*Hold

	running           func() *preempt.Allocations
	mayLackOnlyOthers func(string, *state.Shape, resource.Set) bool

	narrowHolds map[state.JobID]*Hold
	blocked     []blockedJobs // by the leaf's number
	// oldestDisplaced is the oldest gang that has a narrow hold for being displaced, or the greatest id.
	oldestDisplaced state.JobID
	balance         balance
	nextRight       state.Time
	slices          sliceMemo
	// anyLingers means that a claim on its room would cut the grace period of some attempt that is stopping.
	anyLingers bool
}

// New returns the Policy of a round.
func New(in Inputs) *Policy {
	return &Policy{
		settings:          in.Settings,
		view:              in.View,
		now:               in.Now,
		tree:              in.Tree,
		holds:             in.Holds,
		running:           in.Running,
		slices:            newSliceMemo(),
		mayLackOnlyOthers: in.MayLackOnlyOthers,
		narrowHolds:       map[state.JobID]*Hold{},
		blocked:           make([]blockedJobs, len(in.Tree.Leaves)),
		oldestDisplaced:   math.MaxUint64,
		nextRight:         Never,
		anyLingers:        anyLingers(in.View, in.Now),
	}
}

// At returns the policy as it would answer at a later time. It is for questions about a round that is over.
func (p *Policy) At(now state.Time) *Policy {
	later := *p
	later.now, later.slices = now, newSliceMemo()
	return &later
}

func (p *Policy) leafOf(v preempt.Victim) *queues.Queue { return p.tree.Leaves[v.Leaf] }

// NextRight returns the earliest time at which a job would have a right that it was refused in this round, or Never. Each
// question about a job's rights notes such a time.
func (p *Policy) NextRight() state.Time { return p.nextRight }

// OnlyObserves reports whether jobs only say whom they would evict.
func (p *Policy) OnlyObserves() bool { return p.settings.ObserveOnly }

// Job is a job that waits.
type Job struct {
	*state.Terms
	ID       state.JobID
	Priority int32
	// Attempt is the number that its next attempt will have.
	Attempt int32
	Needs   *queues.Needs
	Leaf    *queues.Queue
	// Hold is set if the job has a hold or a claim, or is about to get a hold.
	Hold *Hold
}

// FirstOf returns the first job of a line.
func FirstOf(leaf *queues.Queue, line queues.Line) *Job {
	return &Job{
		Terms: line.Terms, ID: line.Turn.Job, Priority: line.Turn.Priority, Attempt: line.Attempt, Needs: line.Needs, Leaf: leaf,
	}
}

// JobOf returns the job of a record. Its Hold is the caller's to set.
func JobOf(leaf *queues.Queue, record *state.Job) *Job {
	line := leaf.Backlog.Find(&record.LineKey)
	return &Job{Terms: line.Terms, ID: record.ID, Priority: record.Priority, Attempt: record.NextAttempt(), Needs: line.Needs, Leaf: leaf}
}

// RunningJob is JobOf for one that holds room. It stands in no line, and so has no Needs.
func RunningJob(leaf *queues.Queue, record *state.Job) *Job {
	return &Job{Terms: record.Terms, ID: record.ID, Priority: record.Priority, Leaf: leaf}
}

// Turn returns the job's position in the order of its queue.
func (j *Job) Turn() state.Turn { return state.Turn{Priority: j.Priority, Job: j.ID} }

// Claimant is a job that asks for room at one size.
type Claimant struct {
	Job   *Job
	Total resource.Vector
	// Blocked means that the job has no free room at any size. Otherwise it only wants to start larger.
	Blocked bool
	// Sizes are those that Total stands for. If they are nil, those are its least.
	Sizes []int
	// Segment is set if the job asks under its queue's guarantee in that cluster or of that model, and so for room only there.
	Segment state.Segment

	// Rights finds its titles in the fleet, and in that segment.
	titles, localTitles []title
	slices              sliceClaim
}

// needsItToStart reports whether the claimant asks for the least with which it could start at all.
func (c *Claimant) needsItToStart() bool {
	return c.Blocked && resource.Compare(c.Total, c.Job.Needs.Least) == 0
}
