package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/round"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/unmet"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
)

// The reasons for which a job waits, besides that for which its last attempt was given up.
const (
	queued            = "Queued"
	queueMax          = "QueueMax"
	userMax           = "UserMax"
	noFit             = "NoFit"
	putOff            = "PutOff"
	roomHeld          = "RoomHeld"
	preempting        = "Preempting"
	neverFits         = "NeverFits"
	paused            = "Paused"
	reserved          = "Reserved"
	roomBooked        = "RoomBooked"
	reservationBroken = "ReservationBroken"
)

const waitsForItsTurn = "it is waiting for its turn"

// Reason says why a job or a task that is pending in a round's View waits.
func Reason(r *round.Round, job *state.Job) (code, message string) {
	if r.View.Paused {
		return paused, "the federation was restored from a backup, and starts nothing until `muster resume`"
	}
	if job.IsGated() {
		return describeGate(r.View, job)
	}
	if job.Hold.Resizes() {
		last := job.Latest().Outcome
		return last.GetReason().String(), fmt.Sprintf("%s; room for %s is kept for it in %s",
			cause.Message(last), count(state.CountPods(job.Hold.Assignments), "pod"), describeClusters(job.Hold.Assignments))
	}
	if job.Hold.Claims() {
		return preempting, "it waits for other jobs to leave its room in " + describeClusters(job.Hold.Assignments)
	}
	line := r.Tree.Leaf(job.Queue).Backlog.Find(&job.LineKey)
	failedWhenIdle := line.Needs.NeverFits
	switch {
	case failedWhenIdle != nil:
		code, message = describeNeverFits(r, job, failedWhenIdle)
	case job.Reservation != "":
		code, message = describeBooking(r, job)
	default:
		code, message = describeBlock(r, job)
	}
	if nodes := badNodes(job, line.Shape); len(nodes) > 0 {
		message += "; it keeps off " + listNames(nodes, "node") + ", where it or other jobs have failed"
	}
	if job.Hold != nil {
		message += describeHold(r, job)
	}
	if last := job.Latest(); last != nil && last.Outcome.GetReason() == logv1.Outcome_Preempted {
		message = cause.Message(last.Outcome) + "; " + message
		if failedWhenIdle == nil { // A job that cannot start again must not seem only to wait.
			code = logv1.Outcome_Preempted.String()
		}
	}
	return code, message
}

// badNodes returns those that a job avoids in its line's shape, and not for having been refused there.
func badNodes(job *state.Job, inLine *state.Shape) []string {
	return slices.DeleteFunc(slices.Clone(inLine.Avoid), func(name string) bool { return slices.Contains(job.Shape.Avoid, name) })
}

func describeHold(r *round.Round, job *state.Job) string {
	text := "; room is held for it in " + describeClusters(job.Hold.Assignments)
	if h := r.Holds[job.ID]; h.IsFreeLater(r.Now) {
		text += ", and should be free by " + state.FormatTime(h.Start)
	}
	return text
}

func describeNeverFits(r *round.Round, job *state.Job, search *place.Search) (code, message string) {
	for i := range job.Shape.Sets {
		if missing := unofferedOf(r.View, &job.Shape.Sets[i]); len(missing) > 0 {
			return neverFits, fmt.Sprintf("pod set %s asks for %s, which no node offers; correct the name, or add nodes that offer it",
				podSetName(job, i), missing)
		}
		if why := unmet.AllModels(r.View, job.Shape.Sets[i].Models); why != "" {
			return neverFits, fmt.Sprintf("for pod set %s, %s; correct the name, or add nodes of that model", podSetName(job, i), why)
		}
		if set := &job.Shape.Sets[i]; set.Needs&(ability.PodOptions|ability.AnyBackend|ability.Workdirs|ability.Exec) != 0 {
			if needs, isUnmet := unmet.Anywhere(r.View, job.Shape, set); isUnmet {
				return neverFits, fmt.Sprintf("for pod set %s, %s", podSetName(job, i), needs.Everywhere())
			}
		}
	}
	return describeSearch(r, job, search, neverFits, "even when idle")
}

// describeBlock says why an ordinary job did not start in its turn.
func describeBlock(r *round.Round, job *state.Job) (code, message string) {
	block := r.BlockOf(job)
	switch {
	case block == nil:
		return queued, waitsForItsTurn
	case block.PutOff != round.NotPutOff:
		return putOff, describePutOff(block.PutOff)
	case block.Search != nil:
		code, message = describeSearch(r, job, block.Search, noFit, "now")
	case len(job.Shape.Avoid) > 0:
		code, message = describeAvoidance(job)
	default:
		code, message = noFit, describeShortage(r, job, block.Shortage)
	}
	if block.WouldEvict != nil && block.From.Job == job.ID {
		message += "; if preemption were not only observed, it would evict " + strings.Join(block.WouldEvict, ", ")
	}
	return code, message
}

func describePutOff(why round.PutOff) string {
	if why == round.SearchTooLong {
		return "the search for its room took more work than a round allows for one job, and found none until then; " +
			"it is tried again every few seconds, with more"
	}
	return "the searches for its owner's other blocked jobs in this queue took all the work that a round allows for them; " +
		"such jobs are tried in rotation, every few seconds"
}

func describeBooking(r *round.Round, job *state.Job) (code, message string) {
	name, p, block := job.Reservation, r.Places[job.ID], r.BlockOf(job)
	series, next := r.View.Reservations.Get(name).Next(r.Now)
	switch {
	case p != nil && p.Evicting:
		return preempting, fmt.Sprintf("other jobs are leaving the room that reservation %s has booked from %s",
			name, state.FormatTime(p.Slot.Start))
	case p != nil && p.Obstructed && p.Slot.Start <= r.Now:
		code = noFit
		message = "its slot has begun, but jobs that cannot be evicted hold what else it needs, on the nodes or under its limits; " +
			"a booking is a right only to what it booked and what comes along with that, and leaves no queue short of its guarantee"
	case p != nil:
		return reserved, fmt.Sprintf("it starts with the slot of reservation %s, at %s", name, state.FormatTime(p.Slot.Start))
	case series == nil:
		return queued, waitsForItsTurn
	case series.IsBroken():
		code, message = reservationBroken, fmt.Sprintf("reservation %s is broken, since %s", name, cause.Message(series.Loss))
	case series.IsMoving():
		return reserved, fmt.Sprintf("reservation %s is being moved, since %s", name, cause.Message(series.Loss))
	case block != nil && block.PutOff != round.NotPutOff:
		code, message = putOff, describePutOff(block.PutOff)
	case block != nil:
		code, message = noFit, describeShortfall(r, job, block.Search.Shortfall(), "in the slot of reservation "+name)
	case next.Span().Start <= r.Now:
		code, message = reserved, fmt.Sprintf("reservation %s has no slot for its stage and its resources now", name)
	default:
		return reserved, fmt.Sprintf("it waits for reservation %s, which is booked from %s", name, state.FormatTime(next.Span().Start))
	}
	return code, message + "; it is an ordinary job from " + state.FormatTime(next.Span().End)
}

// describeSearch puts a search that failed into words. If it was the nodes that had too little room, the code is
// shortCode, and the message says when they had.
func describeSearch(r *round.Round, job *state.Job, search *place.Search, shortCode, when string) (code, message string) {
	if search.Overrun != nil {
		return describeOverrun(r.View, search.Overrun)
	}
	if len(job.Shape.Avoid) > 0 {
		return describeAvoidance(job)
	}
	message = describeShortfall(r, job, search.Shortfall(), when)
	if keptCode, why := describeKeptRoom(r.View, search); keptCode != "" {
		return keptCode, message + "; " + why
	}
	return shortCode, message
}

// describeAvoidance is for a job that keeps out of the clusters, or off the nodes, that failed to start it.
func describeAvoidance(job *state.Job) (code, message string) {
	outcome := job.Latest().Outcome
	return outcome.GetReason().String(), fmt.Sprintf("%s; it keeps out of %s for a while, and finds no room elsewhere",
		cause.Message(outcome), strings.Join(job.Shape.Avoid, ", "))
}

// describeKeptRoom returns nothing unless a search had to leave free room alone.
func describeKeptRoom(v *state.View, search *place.Search) (code, message string) {
	holder := search.HeldFor
	switch {
	case holder != nil && holder.Reservation != "":
		return roomBooked, fmt.Sprintf("more is booked by reservation %s, and lent only to jobs that will be gone in time",
			holder.Reservation)
	case search.Booked:
		return roomBooked, "more is booked for later, and a job that is protected gets that only with a timeLimit that ends before"
	case holder != nil:
		return roomHeld, fmt.Sprintf("more is held for job %s (%s), and lent only to jobs that end in time or can be evicted",
			holder.Name, v.FormatID(holder.ID))
	}
	return "", ""
}

func describeOverrun(v *state.View, o *place.Overrun) (code, message string) {
	code = queueMax
	limit, user := "max", "queue "+o.Queue
	switch {
	case o.PerOwner:
		code, limit, user = userMax, "userMax", "in queue "+o.Queue+" its owner"
	case o.Cluster != "":
		limit = "max in cluster " + o.Cluster
	case o.Model != "":
		limit = o.Model + " max"
	}
	amount := func(n int64) string { return v.Resources.Format(o.Resource, n) }
	needs := fmt.Sprintf("it needs %s %s", amount(o.Needed), v.Resources[o.Resource])
	if o.Needed > o.Limit {
		return code, fmt.Sprintf("%s, more than the %s of queue %s, which is %s; raise that, or make the job smaller",
			needs, limit, o.Queue, amount(o.Limit))
	}
	message = fmt.Sprintf("%s, and %s uses %s of its %s of %s", needs, user, amount(o.Used), limit, amount(o.Limit))
	if o.Nominated > 0 {
		message += ", with " + amount(o.Nominated) + " kept for jobs before it"
	}
	return code, message
}
