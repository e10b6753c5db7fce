package round

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// An explanation names this many of the jobs ahead, and a message this many of any.
const namedJobs = 5

// An inquiry asks why one job waits. It searches the room as the latest round left it, and so by the same rules.
type inquiry struct {
	*planning
	// job has the hold that the round's plan leaves it.
	job   *state.Job
	c     *candidate
	sizes []int // its least
	// bouncer is it, or else the job that stopped its line, if that has bounced; or nil.
	bouncer *state.Job
	// hasRoom means that the fleet has room for those now.
	hasRoom bool
	// placed has the jobs that the plan starts. The View has them waiting, and the room has them charged.
	placed map[state.JobID]bool
	// ahead has the first of the jobs that go before it in its queue, and nAhead counts all.
	ahead  []*state.Job
	nAhead int
	start  state.Time // as expected, or unknown
}

// Latest returns the last round that was made, or nil.
func (planner *Planner) Latest() *Round {
	if planner.last == nil {
		return nil
	}
	return planner.last.Round
}

// Explain completes the explanation of a job that is pending in the latest round.
func (planner *Planner) Explain(job *state.Job, now state.Time, e *musterv1.Explanation) {
	p := new(*planner.last)
	p.Round = new(*p.Round) // others may be reading that one
	p.now = max(p.now, p.View.TimeAt(now))
	q := p.inquire(job)
	if q.placed[job.ID] {
		e.ExpectedStart = timestamppb.New(p.now.Wall())
		return
	}
	if q.c.never == nil && job.Reservation == "" && !q.job.Hold.Claims() && !p.View.Paused {
		q.lookAhead()
		e.JobsAhead, e.Ahead, e.Share = int32(q.nAhead), q.refs(q.ahead[:min(len(q.ahead), namedJobs)]), q.share()
	}
	if q.start = q.expectedStart(); q.start != unknown {
		e.ExpectedStart = timestamppb.New(max(q.start, p.now).Wall())
	}
	for _, cluster := range p.View.Clusters.All() {
		if !cluster.Deleted {
			code, message := q.obstacle(cluster)
			e.Clusters = append(e.Clusters, &musterv1.Obstacle{Cluster: cluster.Name, Reason: code, Message: message})
		}
	}
	e.Remedies = q.remedies()
}

func (p *planning) inquire(job *state.Job) *inquiry {
	q := &inquiry{planning: p, job: new(*job), c: p.candidateOf(job), sizes: job.Shape.Sizes(gang.Range.Least), placed: map[state.JobID]bool{}}
	for _, placement := range p.Plan.GetPlacements() {
		q.placed[state.JobID(placement.GetJob())] = true
	}
	for _, h := range p.Plan.GetHolds() {
		if state.JobID(h.GetJob()) != job.ID || job.Reservation != "" {
			continue
		}
		if q.job.Hold = nil; len(h.GetSlots()) > 0 {
			q.job.Hold = &state.Hold{Assignments: h.GetSlots(), Deadline: state.Time(h.GetDeadline())}
		}
	}
	if q.job.Hold != nil {
		q.c.hold = p.holds[job.ID]
	}
	if p.bounced(q.c) {
		q.bouncer = job
	} else if b := p.blocked[q.c.leaf.backlog.find(&job.LineKey).turn.Line]; b != nil && q.job.Hold == nil && b.from.Compare(q.c.turn) < 0 {
		if first := p.View.Jobs.Get(b.from.Job); p.bounced(p.candidateOf(first)) {
			q.bouncer = first
		}
	}
	q.hasRoom = p.room.Search(q.asItIs()).Fit(q.sizes) != nil
	return q
}

// asItIs is the job as it looks for room in its turn. With a hold, that comes before younger jobs get theirs.
func (q *inquiry) asItIs() *place.Request {
	g := q.guest(q.c, q.c.least)
	if q.bouncer != nil {
		g.Booked = q.booked(q.candidateOf(q.bouncer))
	}
	if yields := g.Respects; q.c.hold != nil {
		g.Respects = func(p *place.Nomination) bool { return (p.Slot != nil || p.Job.ID < q.job.ID) && yields(p) }
	}
	return g
}

// awaitsSlot reports whether it is its reservation that the job waits for. No slot helps one that could never fit.
func (q *inquiry) awaitsSlot() bool { return q.job.Reservation != "" && q.c.never == nil }

func (q *inquiry) refs(jobs []*state.Job) (refs []*musterv1.JobRef) {
	for _, job := range jobs {
		refs = append(refs, &musterv1.JobRef{Name: job.Name, Id: q.View.FormatID(job.ID)})
	}
	return refs
}

// lookAhead finds the jobs of its queue that have their turns first: those with a hold, and then by priority and age.
func (q *inquiry) lookAhead() {
	for _, job := range q.View.WithHolds.All() {
		if job.Queue == q.job.Queue && !job.Hold.Claims() && !q.placed[job.ID] && job.ID != q.job.ID && (q.job.Hold == nil || job.ID < q.job.ID) {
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
			if q.placed[turn.Job] {
				continue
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
		text += fmt.Sprintf("; it comes after %s further below the ideal", count(needier, "other queue"))
	}
	return text
}
