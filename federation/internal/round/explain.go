package round

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// An explanation names this many jobs of any list.
const namedJobs = 5

// An inquiry asks why one job waits. It searches the room as the latest round left it, and so by the same rules.
type inquiry struct {
	*planning
	job *state.Job
	// c has no hold, even if the job has one: what is advised is for a new job.
	c     *candidate
	sizes []int // its least
	// ahead has the first of the jobs that go before it in its queue, and nAhead counts all.
	ahead  []*state.Job
	nAhead int
}

// Latest returns the last round that was made.
func (planner *Planner) Latest() *Round { return planner.last.Round }

// Explain completes the explanation of a job that is pending in the latest round.
func (planner *Planner) Explain(job *state.Job, now state.Time, e *musterv1.Explanation) {
	p := new(*planner.last)
	p.Round = new(*p.Round) // others may be reading that one
	p.now = max(p.now, p.View.TimeAt(now))
	if p.places(job.ID) {
		e.ExpectedStart = timestamppb.New(p.now.Wall())
		return
	}
	q := &inquiry{planning: p, job: job, c: p.candidateOf(job), sizes: job.Shape.Sizes(gang.Range.Least)}
	for _, cluster := range p.View.Clusters.All() {
		if !cluster.Deleted {
			code, message := q.obstacle(cluster)
			e.Clusters = append(e.Clusters, &musterv1.Obstacle{Cluster: cluster.Name, Reason: code, Message: message})
		}
	}
	if q.c.never == nil && job.Reservation == "" && !job.Hold.Claims() && !p.View.Paused {
		q.lookAhead()
		e.JobsAhead, e.Ahead, e.Share = int32(q.nAhead), q.refs(q.ahead[:min(len(q.ahead), namedJobs)]), q.share()
	}
	if start := q.expectedStart(); start != unknown {
		e.ExpectedStart = timestamppb.New(max(start, p.now).Wall())
	}
	e.Remedies = q.remedies()
}

func (p *planning) places(id state.JobID) bool {
	return slices.ContainsFunc(p.Plan.GetPlacements(), func(p *logv1.Placement) bool { return p.GetJob() == uint64(id) })
}

func (q *inquiry) refs(jobs []*state.Job) (refs []*musterv1.JobRef) {
	for _, job := range jobs {
		refs = append(refs, &musterv1.JobRef{Name: job.Name, Id: q.View.FormatID(job.ID)})
	}
	return refs
}

// lookAhead finds the jobs of its queue that have their turns first: those with a hold, and then by priority and age.
func (q *inquiry) lookAhead() {
	for _, job := range q.View.Holders.All() {
		if job.Queue == q.job.Queue && !job.Hold.Claims() && (q.job.Hold == nil || job.ID < q.job.ID) {
			q.ahead = append(q.ahead, job)
		}
	}
	if q.nAhead = len(q.ahead); q.job.Hold != nil {
		return
	}
	var turns []state.Turn
	for _, l := range q.c.leaf.backlog.lines {
		before := q.nAhead
		for turn := range q.View.Waiting.From(l.turn) {
			if turn.Line != l.turn.Line || turn.Compare(q.c.turn) >= 0 {
				break
			}
			if q.nAhead++; q.nAhead-before <= forecastJobs {
				turns = append(turns, turn)
			}
		}
	}
	slices.SortFunc(turns, state.Turn.Compare)
	for _, turn := range turns[:min(len(turns), forecastJobs)] {
		q.ahead = append(q.ahead, q.View.Jobs.Get(turn.Job))
	}
}

// share says how its queue stands in the resources that the job asks for.
func (q *inquiry) share() string {
	leaf, needier := q.c.leaf, 0
	has := func(l *queue) resource.Ratio { return resource.Dominant(l.used, l.ideal, l.demand) }
	for _, other := range q.leaves {
		if !other.demand.Where(q.c.least).IsZero() && has(other).Compare(has(leaf)) < 0 {
			needier++
		}
	}
	amount := func(v resource.Vector) string {
		if v = v.Where(q.c.least); v.IsZero() {
			return "none"
		}
		return q.View.Resources.Describe(v)
	}
	text := fmt.Sprintf("queue %s uses %s; its ideal is %s, and its guarantee %s", leaf.Name, amount(leaf.used), amount(leaf.ideal), amount(leaf.guarantee))
	if needier > 0 {
		text += fmt.Sprintf("; waiting, and further below the ideal: %s", count(needier, "other queue"))
	}
	return text
}
