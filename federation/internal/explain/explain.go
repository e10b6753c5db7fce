// Package explain puts into words why a job waits, when it should start, and what would let it start sooner.
//
// Reason reads only a finished round, so any goroutine may call it. Job borrows the Planner between two rounds, and searches
// its room on other terms. It leaves that room as it was, so later plans are the same as without it.
package explain

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/round"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// An explanation names this many of the jobs ahead, and a message this many of any jobs.
	namedJobs = 5
	// The searches for a forecast may spend this many units of package work together, and so may those for remedies.
	// Past that, the explanation has no expected start, or fewer remedies.
	inquiryWork = 1 << 22
)

// Job completes the explanation of a job that is pending in the Planner's latest round.
func Job(planner *round.Planner, record *state.Job, now state.Time, e *musterv1.Explanation) {
	if record.IsGated() {
		explainGate(planner.Latest().View, record, e)
		return
	}
	q := newInquiry(planner, record, now)
	if q.placed[record.ID] {
		e.ExpectedStart = timestamppb.New(q.now.Wall())
		return
	}
	var ahead jobsAhead
	if q.waitsForTurn() {
		ahead = q.findJobsAhead()
		e.JobsAhead = int32(ahead.count)
		e.Ahead = refsTo(q.view, ahead.first[:min(len(ahead.first), namedJobs)])
		e.Share = q.describeShare() + q.describePastUse() + q.describeOrder(ahead)
		e.Objections = q.objections()
	}
	start := q.expectedStart(ahead)
	if start != policy.Never {
		e.ExpectedStart = timestamppb.New(max(start, q.now).Wall())
	}
	for _, cluster := range q.view.Clusters.All() {
		if !cluster.Deleted {
			code, message := q.obstacle(cluster, start)
			e.Clusters = append(e.Clusters, &musterv1.Obstacle{Cluster: cluster.Name, Reason: code, Message: message})
		}
	}
	e.Remedies = q.remedies(ahead.count, start)
}

// An inquiry asks why one job waits. It searches the room as the latest round left it, and by the same policy. Only its
// budget for remedies changes once it is made.
type inquiry struct {
	round  *round.Round
	view   *state.View
	now    state.Time
	cache  *cache.Cache
	policy *policy.Policy

	// record has the hold that the round's plan leaves the job.
	record *state.Job
	job    *policy.Job
	// leastSizes has the least number of pods of each set, and hasRoom means that the fleet has room for those now.
	leastSizes []int
	hasRoom    bool
	// placed has the jobs that the plan starts. The View has them waiting, and the room has them charged.
	placed map[state.JobID]bool

	remedyBudget *work.Budget
}

func newInquiry(planner *round.Planner, record *state.Job, now state.Time) *inquiry {
	r := planner.Latest()
	c, rules := planner.Borrow()
	now = max(r.Now, r.View.TimeAt(now))
	q := &inquiry{
		round:        r,
		view:         r.View,
		now:          now,
		cache:        c,
		policy:       rules.At(now),
		record:       withPlannedHold(r, record),
		job:          policy.JobOf(r.Tree.Leaf(record.Queue), record),
		leastSizes:   record.Shape.Sizes(gang.Range.Least),
		placed:       map[state.JobID]bool{},
		remedyBudget: work.NewBudget(inquiryWork),
	}
	for _, placement := range r.Plan.GetPlacements() {
		q.placed[state.JobID(placement.GetJob())] = true
	}
	if q.record.Hold != nil {
		q.job.Hold = r.Holds[record.ID]
	}
	q.hasRoom = c.Room().Search(q.request()).CanFit(q.leastSizes)
	return q
}

// withPlannedHold returns a copy of a job that has the hold or the claim which the round's plan leaves it.
func withPlannedHold(r *round.Round, record *state.Job) *state.Job {
	job := *record
	if job.Reservation != "" {
		return &job
	}
	for _, decision := range r.Plan.GetHolds() {
		if state.JobID(decision.GetJob()) != job.ID {
			continue
		}
		job.Hold = nil
		if len(decision.GetSlots()) > 0 {
			job.Hold = &state.Hold{Assignments: decision.GetSlots(), Deadline: state.Time(decision.GetDeadline())}
		}
	}
	return &job
}

// request returns the job as it looks for room in its turn. With a hold, that turn comes before younger jobs get theirs.
func (q *inquiry) request() *place.Request {
	request := q.policy.Request(q.job, q.job.Needs.Least)
	if q.job.Hold == nil {
		return request
	}
	respects := request.Respects
	request.Respects = func(kept *place.Nomination) bool {
		comesFirst := kept.Slot != nil || kept.Job.ID < q.job.ID
		return comesFirst && respects(kept)
	}
	return request
}

func (q *inquiry) neverFits() bool { return q.job.Needs.NeverFits != nil }

// awaitsSlot reports whether it is its reservation that the job waits for. No slot helps a job that could never fit.
func (q *inquiry) awaitsSlot() bool { return q.job.Reservation != "" && !q.neverFits() }

// waitsForTurn reports whether the order of turns matters to the job.
func (q *inquiry) waitsForTurn() bool {
	return !q.neverFits() && q.job.Reservation == "" && !q.record.Hold.Claims() && !q.view.Paused
}

func refsTo(v *state.View, jobs []*state.Job) (refs []*musterv1.JobRef) {
	for _, job := range jobs {
		refs = append(refs, &musterv1.JobRef{Name: job.Name, Id: v.FormatID(job.ID)})
	}
	return refs
}
