package round

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
)

// The reasons for which a job waits, besides that for which its last attempt was given up.
const (
	Queued            = "Queued"
	QueueMax          = "QueueMax"
	UserMax           = "UserMax"
	NoFit             = "NoFit"
	RoomHeld          = "RoomHeld"
	Preempting        = "Preempting"
	NeverFits         = "NeverFits"
	Paused            = "Paused"
	Reserved          = "Reserved"
	RoomBooked        = "RoomBooked"
	ReservationBroken = "ReservationBroken"
)

// A block is why a line stopped. It is put into words only when somebody asks.
type block struct {
	from   state.Turn
	search *place.Search
	// spared names the jobs that it would evict, were preemption not only observed.
	spared []string
}

// blockOf returns what stopped a job of a line, or nil if nothing did.
func (r *Round) blockOf(job *state.Job, l line) *block {
	b, tried := r.blocked[l.turn.Line]
	switch {
	case job.Hold != nil:
		return r.holds[job.ID].block
	case !tried && r.leaves[job.Queue].sifted && job.Reservation == "" && r.noRoom[job.ShapeKey] != nil:
		return &block{search: r.noRoom[job.ShapeKey]}
	case b != nil && b.from.Compare(state.Turn{Priority: job.Priority, Job: job.ID}) > 0:
		return nil
	}
	return b
}

// Reason says why a job that is pending in the round's View waits.
func (r *Round) Reason(job *state.Job) (code, message string) {
	if r.View.Paused {
		return Paused, "the federation was restored from a backup, and starts nothing until `muster resume`"
	}
	if job.Hold.Claims() {
		return Preempting, "it waits for other jobs to leave its room in " + describeSlots(job.Hold.Assignments)
	}
	l, h := r.leaves[job.Queue].backlog.find(&job.LineKey), r.holds[job.ID]
	b := r.blockOf(job, l)
	switch {
	case l.never != nil:
		code, message = r.describe(job, l.never, NeverFits, "even when idle")
	case job.Reservation != "":
		code, message = r.describeBooking(job, b)
	case b == nil:
		code, message = Queued, "it is waiting for its turn"
	default:
		code, message = r.describe(job, b.search, NoFit, "now")
		if b.spared != nil && b.from.Job == job.ID {
			message += "; if preemption were not only observed, it would evict " + strings.Join(b.spared, ", ")
		}
	}
	if job.Hold != nil {
		if message += "; room is held for it in " + describeSlots(job.Hold.Assignments); h.endsAfter(r.now) {
			message += ", and should be free by " + state.FormatTime(h.start)
		}
	}
	if last := job.Latest(); last != nil && last.Outcome.GetReason() == logv1.Outcome_Preempted {
		return last.Outcome.GetReason().String(), cause.Message(last.Outcome) + "; " + message
	}
	return code, message
}

func (r *Round) describeBooking(job *state.Job, b *block) (code, message string) {
	reservation, a := r.View.Reservations.Get(job.Reservation), r.awaited[job.ID]
	series, next := reservation.Next(r.now)
	switch {
	case a != nil && a.evicts:
		return Preempting, fmt.Sprintf("other jobs are leaving the room that reservation %s has booked from %s", job.Reservation, state.FormatTime(a.Start))
	case a != nil && a.stuck && a.Start <= r.now:
		code, message = NoFit, "its slot has begun, but jobs that cannot be evicted hold what else it needs, on the nodes or under its limits"
	case a != nil:
		return Reserved, fmt.Sprintf("it starts with the slot of reservation %s, at %s", job.Reservation, state.FormatTime(a.Start))
	case series == nil:
		return Queued, "it is waiting for its turn"
	case series.IsBroken():
		code, message = ReservationBroken, fmt.Sprintf("reservation %s is broken, since %s", job.Reservation, cause.Message(series.Loss))
	case b != nil:
		code, message = NoFit, r.describeShortfall(job, b.search.Shortfall(), "in the slot of reservation "+job.Reservation)
	case next.Span().Start <= r.now:
		code, message = Reserved, fmt.Sprintf("reservation %s has no slot for its stage and its resources now", job.Reservation)
	default:
		return Reserved, fmt.Sprintf("it waits for reservation %s, which is booked from %s", job.Reservation, state.FormatTime(next.Span().Start))
	}
	return code, message + "; it is an ordinary job from " + state.FormatTime(next.Span().End)
}

// describe puts a search that failed into words.
func (r *Round) describe(job *state.Job, search *place.Search, short, when string) (code, message string) {
	switch over := search.Overrun; {
	case over != nil && over.PerOwner:
		return UserMax, r.describeOverrun(over)
	case over != nil:
		return QueueMax, r.describeOverrun(over)
	case len(job.Shape.Avoid) > 0:
		outcome := job.Latest().Outcome
		return outcome.GetReason().String(), fmt.Sprintf("%s; it keeps out of %s for a while, and finds no room elsewhere",
			outcome.GetMessage(), strings.Join(job.Shape.Avoid, ", "))
	}
	message = r.describeShortfall(job, search.Shortfall(), when)
	if held, why := r.describeHeld(search); held != "" {
		return held, message + "; " + why
	}
	return short, message
}

// describeHeld returns nothing unless a search had to leave free room alone.
func (r *Round) describeHeld(search *place.Search) (code, message string) {
	switch holder := search.HeldFor; {
	case holder != nil && holder.Reservation != "":
		return RoomBooked, fmt.Sprintf("more is booked by reservation %s, and lent only to jobs that will be gone in time", holder.Reservation)
	case search.Booked:
		return RoomBooked, "more is booked for later, and a job that is protected, or has just been evicted, gets that only with a timeLimit that ends before"
	case holder != nil:
		return RoomHeld, fmt.Sprintf("more is held for job %s (%s), and lent only to jobs that end in time or can be evicted", holder.Name, r.View.FormatID(holder.ID))
	}
	return "", ""
}

func (r *Round) describeOverrun(o *place.Overrun) string {
	amount := func(n int64) string { return r.View.Resources.Format(o.Resource, n) }
	needs, limit, user := fmt.Sprintf("it needs %s %s", amount(o.Needed), r.View.Resources[o.Resource]), "max", "queue "+o.Queue
	switch {
	case o.PerOwner:
		limit, user = "userMax", "in queue "+o.Queue+" its owner"
	case o.Cluster != "":
		limit = "max in cluster " + o.Cluster
	}
	if o.Needed > o.Limit {
		return fmt.Sprintf("%s, more than the %s of queue %s, which is %s; raise that, or make the job smaller", needs, limit, o.Queue, amount(o.Limit))
	}
	message := fmt.Sprintf("%s, and %s uses %s of its %s of %s", needs, user, amount(o.Used), limit, amount(o.Limit))
	if o.Nominated > 0 {
		message += ", with " + amount(o.Nominated) + " kept for jobs before it"
	}
	return message
}

func describeSlots(slots []*state.Assignment) string {
	return strings.Join(state.ClustersOf(slots), ", ")
}

func (r *Round) describeShortfall(job *state.Job, short place.Shortfall, when string) string {
	shape := job.Shape
	switch {
	case len(r.fleet.clusters) == 0:
		return "no cluster takes work; `muster get clusters` shows their states"
	case short.NoCluster:
		return "no cluster that takes work matches its clusterSelector " + describeSelector(shape.ClusterSelector)
	case short.Label != "":
		return fmt.Sprintf("no node that it may use has the label %q, by which pod set %s is to be spread or packed", short.Label, job.Spec().GetPodSets()[short.Set].GetName())
	case short.Set < 0 && shape.Spreads() >= 0 && shape.Sets[shape.Spreads()].Spread.MaxSkew > 0:
		spread := shape.Sets[shape.Spreads()].Spread
		together := ""
		if len(shape.Sets) > 1 {
			together = "for all its pod sets together, or not "
		}
		return fmt.Sprintf("there is room for its pods, but not %sin enough domains of %s to keep within maxSkew %d, %s", together, spread.Key, spread.MaxSkew, when)
	case short.Set < 0:
		return "there is room for each of its pod sets, but not for all together, " + when
	}
	set := shape.Sets[short.Set]
	needs := fmt.Sprintf("pod set %s needs %s of %s", job.Spec().GetPodSets()[short.Set].GetName(), count(set.Min, "pod"), r.View.Resources.Describe(set.Request))
	if len(set.NodeSelector) > 0 {
		needs += " on nodes with " + describeSelector(set.NodeSelector)
	}
	hasImage := set.Needs.Has(ability.Images)
	switch containers := r.hasImageOnlyCluster(); {
	case hasImage && containers:
		needs += " in clusters that run images, with a free pod slot and no taint against it"
	case hasImage:
		needs += " in clusters that run images"
	case containers:
		needs += " in clusters that need no image"
	}
	if set.Spread.Key != "" {
		needs += " spread by " + set.Spread.Key
	}
	if set.Pack.Required {
		needs += " within one " + set.Pack.Key
	} else if set.Pack.Key != "" {
		needs += " packed by " + set.Pack.Key
	}
	if short.Room == short.Anywhere || set.Pack.Required {
		return fmt.Sprintf("%s, and there is room for %d %s", needs, short.Room, when)
	}
	advice := "a higher maxClusters would reach"
	if short.Networks > 1 {
		advice = "only a higher maxClusters and a common network, with the same sameClusterLabel if it has one, would reach"
	}
	return fmt.Sprintf("%s, and the clusters that it may span have room for %d %s; %s room for %d", needs, short.Room, when, advice, short.Anywhere)
}

func (r *Round) hasImageOnlyCluster() bool {
	return slices.ContainsFunc(r.fleet.clusters, func(c place.Cluster) bool { return !r.View.Clusters.Get(c.Name).Abilities.Has(ability.HostCommands) })
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

func describeSelector(s state.Selector) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", key, s[key]))
	}
	return strings.Join(pairs, ", ")
}
