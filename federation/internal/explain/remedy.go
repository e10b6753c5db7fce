package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/round"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/unmet"
	"github.com/muster-sched/muster/proto/musterv1"
)

// advise returns a list of one remedy, which has only words.
func advise(message string) []*musterv1.Remedy { return []*musterv1.Remedy{{Message: message}} }

// remedies returns what would let the job start. So many jobs are ahead of it, and it is expected to start at a time.
func (q *inquiry) remedies(ahead int, start state.Time) []*musterv1.Remedy {
	booked := q.round.Places[q.job.ID]
	switch {
	case q.view.Paused:
		return []*musterv1.Remedy{{Message: "run `muster resume`, as an admin", Command: []string{"resume"}}}
	case q.record.Hold.Claims():
		return q.claimRemedies()
	case booked != nil && booked.Evicting:
		return advise("wait: the jobs in its room have been told to stop")
	case q.awaitsSlot():
		return q.slotRemedies(booked != nil, start)
	case q.hasRoom:
		return advise("wait: there is room for it, and its turn is coming")
	}
	all := slices.Concat(
		q.jobEdits(), q.resourceNames(), q.modelNames(), q.ablerClusters(), q.higherLimits(ahead), q.departures(ahead), q.repairs(),
		q.endOfAvoidance(), q.trustedNodes(), q.cheaperSearches(),
	)
	switch {
	case len(all) > 0:
		return all
	case !q.neverFits() && len(q.placed) > 0: // Those jobs are no attempts yet, which departures could name.
		return advise("wait for the end of jobs that are starting just now")
	}
	return advise("add nodes that it can use, or change more than one thing in the job")
}

// claimRemedies names the jobs that have yet to leave the nodes of the job's claim.
func (q *inquiry) claimRemedies() []*musterv1.Remedy {
	leaving := map[state.JobID]*state.Job{}
	for _, assignment := range q.record.Hold.Assignments {
		if node := q.cache.Room().Node(state.NodeOf(assignment)); node != nil {
			for a := range q.cache.Running().On(node) {
				if a.IsStopping() {
					leaving[a.ID] = a.Job
				}
			}
		}
	}
	message := "wait: the jobs in its room have been told to stop"
	if len(leaving) == 0 {
		return advise(message)
	}
	jobs := slices.SortedFunc(maps.Values(leaving), byAge)
	message += fmt.Sprintf(", and are killed at %s; to end them sooner and for good, their owners can use `muster cancel --now` on %s",
		state.FormatTime(q.record.Hold.Deadline), listJobs(jobs))
	return []*musterv1.Remedy{{Message: message, Jobs: refsTo(q.view, jobs)}}
}

func byAge(a, b *state.Job) int { return cmp.Compare(a.ID, b.ID) }

// listJobs names the first few of some jobs.
func listJobs(jobs []*state.Job) string {
	names := make([]string, len(jobs))
	for i, job := range jobs {
		names[i] = job.Name
	}
	return listNames(names, "job")
}

func listNames(names []string, noun string) string {
	if more := len(names) - namedJobs; more > 0 {
		names = append(names[:namedJobs:namedJobs], "and "+count(more, "other "+noun))
	}
	return strings.Join(names, ", ")
}

func (q *inquiry) slotRemedies(hasPlace bool, start state.Time) (all []*musterv1.Remedy) {
	if series, _ := q.view.Reservations.Get(q.job.Reservation).Next(q.now); series != nil && series.IsMoving() {
		return advise("wait until reservation " + q.job.Reservation + " has been moved")
	}
	if start != policy.Never {
		all = advise("wait for the slot of reservation " + q.job.Reservation)
	}
	// Others may take the room that a place in a slot gives up.
	atOnce := !hasPlace && q.fitsWith(q.cache.Room(), func(t *state.Terms) { t.Reservation = "" })
	return append(all, &musterv1.Remedy{
		Message: "remove reservation, so that it runs as an ordinary job", Edits: q.unbooking(), AtOnce: atOnce,
	})
}

func (q *inquiry) endOfAvoidance() []*musterv1.Remedy {
	if q.record.AvoidUntil == 0 {
		return nil
	}
	message := fmt.Sprintf("wait until it tries %s again, at %s", strings.Join(q.record.Shape.Avoid, ", "), state.FormatTime(q.record.AvoidUntil))
	return advise(message + "; if the cause will last, as a missing secret or service account does, mend that there first")
}

// trustedNodes is for a job that would have room on a node which is set aside.
func (q *inquiry) trustedNodes() (all []*musterv1.Remedy) {
	setAside := q.cache.SetAsideFor(q.job.Owner)
	for _, node := range setAside[:min(len(setAside), namedJobs)] {
		others := slices.DeleteFunc(slices.Clone(q.job.Shape.Avoid), func(name string) bool { return name == node })
		mayUseIt := !slices.Contains(q.job.FailedNodes(), node) && !slices.Contains(q.record.Shape.Avoid, node)
		if mayUseIt && len(others) < len(q.job.Shape.Avoid) && q.fitsWith(q.cache.Room(), func(t *state.Terms) { *t.Shape = *t.Shape.Avoiding(others) }) {
			message := fmt.Sprintf("if node %s works, have an admin run `muster uncordon %[1]s`, so that it is no longer set aside", node)
			all = append(all, &musterv1.Remedy{Message: message, Command: []string{"uncordon", node}})
		}
	}
	return all
}

// cheaperSearches is for a job that the round has put off.
func (q *inquiry) cheaperSearches() []*musterv1.Remedy {
	block := q.round.BlockOf(q.view.Job(q.job.ID))
	switch {
	case block == nil || block.PutOff == round.NotPutOff:
		return nil
	case block.PutOff == round.SearchTooLong:
		return advise("give it fewer pod sets, a lower maxClusters or fewer sizes, so that its room is found with less work")
	}
	return advise("have fewer of its owner's jobs wait in this queue, or give more of them the same size, so that they share one search")
}

// ablerClusters says what would let a pod set run, if no cluster can run it or allows it.
func (q *inquiry) ablerClusters() []*musterv1.Remedy {
	hasAgent := false
	for _, c := range q.view.Clusters.All() {
		hasAgent = hasAgent || c.Agent != nil && !c.Deleted && q.job.Shape.Selects(c)
	}
	for i := range q.job.Shape.Sets {
		if needs, isUnmet := unmet.Anywhere(q.view, q.job.Shape, &q.job.Shape.Sets[i]); isUnmet && hasAgent {
			return advise(needs.Remedy())
		}
	}
	return nil
}

// higherLimits raises every limit that the job would break, unless the job could not fit even then.
func (q *inquiry) higherLimits(ahead int) []*musterv1.Remedy {
	assignments, fitsNow := q.placeWithoutLimits()
	if assignments == nil {
		return nil
	}
	// A higher limit also lets in the older jobs that could never fit under the present one.
	own := q.rankOf(q.job.Leaf.Backlog.Find(&q.record.LineKey))
	isOlder := func(line queues.Line) bool {
		return line.Turn.Compare(q.job.Turn()) < 0 || q.rankOf(line).compare(own) < 0
	}
	goesFirst := ahead == 0 && !slices.ContainsFunc(q.job.Leaf.Backlog.All, isOlder)
	remedy := &musterv1.Remedy{AtOnce: fitsNow && goesFirst && q.record.Hold == nil && q.job.Reservation == ""}
	for _, quota := range q.cache.Room().Quotas(q.job.Queue, q.job.Owner) {
		remedy.Edits = append(remedy.Edits, q.raise(quota, assignments)...)
	}
	if len(remedy.GetEdits()) == 0 {
		return nil
	}
	var parts []string
	for _, edit := range remedy.GetEdits() {
		parts = append(parts, fmt.Sprintf("%s of queue %s to %s", strings.Join(edit.GetPath(), "."), edit.GetName(), edit.GetValue()))
		if edit.GetName() != q.job.Queue {
			remedy.AtOnce = false // The jobs of all queues below that one may take the room.
		}
	}
	remedy.Message = "have an admin raise " + strings.Join(parts, ", and ")
	return []*musterv1.Remedy{remedy}
}

// placeWithoutLimits returns where the job would be if no queue had a limit, and whether that room is free now.
func (q *inquiry) placeWithoutLimits() (assignments []*state.Assignment, isFree bool) {
	request := q.request()
	request.Queue = ""
	if found := q.cache.Room().Search(request).Fit(q.leastSizes); found != nil {
		return found, true
	}
	if !q.neverFits() {
		return nil, false
	}
	request.Booked = nil
	return q.cache.Idle().Search(request).Fit(q.leastSizes), false
}

// raise returns the edits with which a limit would allow the assignments.
func (q *inquiry) raise(quota *place.Quota, assignments []*state.Assignment) (edits []*musterv1.Edit) {
	field := append(quota.Field(), "max")
	if quota.PerOwner {
		field = []string{"userMax"}
	}
	need := q.job.Shape.RequestIn(quota.Segment, assignments)
	for r, amount := range quota.Taken(q.request()).Plus(1, need).Where(need) {
		if amount > quota.Limit.At(r) {
			path := append(slices.Clip(field), q.view.Resources[r])
			edits = append(edits, &musterv1.Edit{Kind: "Queue", Name: quota.Queue, Path: path, Value: q.view.Resources.Format(r, amount)})
		}
	}
	return edits
}

// departures names the jobs whose ends would make room the soonest.
func (q *inquiry) departures(ahead int) []*musterv1.Remedy {
	if q.neverFits() {
		return nil
	}
	jobs := q.jobsInTheWay()
	if len(jobs) == 0 {
		return nil
	}
	message := "wait for the end of " + listJobs(jobs)
	if ahead > 0 {
		message += ", unless a job ahead of it takes that room"
	}
	return []*musterv1.Remedy{{Message: message, Jobs: refsTo(q.view, jobs)}}
}

// jobsInTheWay returns the jobs that must end for this one to fit, the oldest first. It takes in the jobs for which room
// is kept only if the running ones would not do.
func (q *inquiry) jobsInTheWay() (jobs []*state.Job) {
	found := q.soonestRoom(q.request())
	if found == nil {
		ignoringHolds := q.request()
		ignoringHolds.Respects = nil
		found = q.soonestRoom(ignoringHolds)
		if found == nil {
			return nil
		}
		jobs = q.cache.Room().Nominees(q.request(), found.Assignments)
	}
	for _, a := range found.Victims {
		jobs = append(jobs, a.Job)
	}
	slices.SortFunc(jobs, byAge)
	return slices.Compact(jobs)
}

func (q *inquiry) soonestRoom(request *place.Request) *preempt.Result {
	isGang := len(q.leastSizes) > 1 || q.leastSizes[0] > 1
	return q.cache.Ranked(q.round.Tree).FindVictims(q.cache.Room(), preempt.Query{
		Request: request,
		Sizes:   q.leastSizes,
		ForHold: true,
		Quick:   isGang,
		MayGo:   func(v preempt.Victim, _ resource.Set) bool { return !v.OutsideFleet },
		Price: func(v preempt.Victim) preempt.Cost {
			switch {
			case v.Stopping:
				return preempt.Cost{Until: policy.KilledAt(v.Job), Awaited: 1}
			case v.IsStopping():
				return preempt.Cost{Until: q.policy.KilledIfEvicted(v.Job), Awaited: 1}
			}
			return preempt.Cost{Until: policy.EndOf(v.Allocation), Awaited: 1}
		},
	})
}
