package round

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/musterv1"
)

// remedies returns what would let the job start.
func (q *inquiry) remedies() (all []*musterv1.Remedy) {
	switch a := q.awaited[q.job.ID]; {
	case q.View.Paused:
		return []*musterv1.Remedy{{Message: "run `muster resume`, as an admin", Command: []string{"resume"}}}
	case q.job.Hold.Claims() || a != nil && a.evicts:
		return []*musterv1.Remedy{{Message: "wait: the jobs in its room have been told to stop"}}
	case q.awaitsSlot():
		if q.start != unknown {
			all = append(all, &musterv1.Remedy{Message: "wait for the slot of reservation " + q.job.Reservation})
		}
		// Others may take the room that a place in a slot gives up.
		atOnce := a == nil && q.fits(&q.room, func(t *state.Terms) { t.Reservation = "" })
		return append(all, &musterv1.Remedy{Message: "remove reservation, so that it runs as an ordinary job", Edits: q.unbooking(), AtOnce: atOnce})
	case q.hasRoom:
		return []*musterv1.Remedy{{Message: "wait: there is room for it, and its turn is coming"}}
	}
	all = slices.Concat(q.edits(), q.respellings(), q.ablerAgents(), q.higherLimits(), q.departures(), q.repairs())
	if q.bouncer != nil && q.fits(&q.room, func(*state.Terms) {}) {
		all = append(all, &musterv1.Remedy{Message: "wait until it may be lent booked room again, at " + state.FormatTime(q.bouncer.WaitingSince()+bounceRest)})
	}
	if q.job.AvoidUntil != 0 {
		all = append(all, &musterv1.Remedy{Message: "wait until it tries " + strings.Join(q.job.Shape.Avoid, ", ") + " again, at " + state.FormatTime(q.job.AvoidUntil)})
	}
	if all == nil && q.c.never == nil && len(q.placed) > 0 { // those are not yet tenants, whom departures could name
		all = append(all, &musterv1.Remedy{Message: "wait for the end of jobs that are starting just now"})
	}
	if all == nil {
		all = append(all, &musterv1.Remedy{Message: "add nodes that it can use, or change more than one thing in the job"})
	}
	return all
}

// respellings mends a device that the fleet has under another name, as gpu for nvidia.com/gpu.
func (q *inquiry) respellings() (all []*musterv1.Remedy) {
	for i, set := range q.job.Shape.Sets {
		absent := absentFrom(q.pool.capacity[""], set.Request)
		if absent < 0 {
			continue
		}
		typed, at := q.View.Resources[absent], strconv.Itoa(i)
		device := strings.TrimSuffix(strings.ToLower(typed[strings.LastIndex(typed, "/")+1:]), "s")
		for r, name := range q.View.Resources {
			respell := func(t *state.Terms) {
				t.Shape.Sets[i].Request = set.Request.With(absent, 0).With(r, set.Request[absent])
			}
			if r != absent && strings.HasSuffix(strings.ToLower(name), "/"+device) && q.fits(&q.idle, respell) {
				remedy := q.edit(fmt.Sprintf("write %s for %s, which no node has", name, typed), "", "podSets", at, "resources", typed)
				remedy.Edits = append(remedy.Edits, q.edit("", q.View.Resources.Format(r, set.Request[absent]), "podSets", at, "resources", name).GetEdits()...)
				all = append(all, remedy)
			}
		}
	}
	return all
}

// ablerAgents names an ability that the job needs, and that no cluster's agent has.
func (q *inquiry) ablerAgents() []*musterv1.Remedy {
	var offered ability.Set
	for _, c := range q.View.Clusters.All() {
		if c.Agent != nil && !c.Deleted {
			offered |= c.Abilities
		}
	}
	for _, set := range q.job.Shape.Sets {
		if missing := set.Needs.Without(offered); missing != 0 && offered != 0 {
			return []*musterv1.Remedy{{Message: missing.Remedy()}}
		}
	}
	return nil
}

// higherLimits raises every limit that the job would break, unless it could not fit even then.
func (q *inquiry) higherLimits() []*musterv1.Remedy {
	g, free := q.asItIs(), q.asItIs()
	free.Queue = ""
	slots := q.room.Search(free).Fit(q.sizes)
	// A higher limit also lets in the older jobs that could never fit under this one.
	first := q.nAhead == 0 && !slices.ContainsFunc(q.c.leaf.backlog.all, func(l line) bool { return l.turn.Compare(q.c.turn) < 0 })
	remedy := &musterv1.Remedy{AtOnce: slots != nil && first && q.job.Hold == nil && q.job.Reservation == ""}
	if slots == nil {
		if free.Booked = nil; q.c.never != nil {
			slots = q.idle.Search(free).Fit(q.sizes)
		}
		if slots == nil {
			return nil
		}
	}
	var parts []string
	for _, quota := range q.room.Quotas(q.job.Queue, q.job.Owner) {
		field := []string{"max"}
		if quota.PerOwner {
			field = []string{"userMax"}
		} else if quota.Cluster != "" {
			field = []string{"clusters", quota.Cluster, "max"}
		}
		need := q.job.Shape.Request(quota.Cluster, slots)
		for i, amount := range quota.Taken(g).Plus(1, need).Where(need) {
			if amount > quota.Limit.At(i) {
				edit := &musterv1.Edit{Kind: "Queue", Name: quota.Queue, Path: append(slices.Clip(field), q.View.Resources[i]), Value: q.View.Resources.Format(i, amount)}
				remedy.Edits, parts = append(remedy.Edits, edit), append(parts, fmt.Sprintf("%s of queue %s to %s", strings.Join(edit.GetPath(), "."), quota.Queue, edit.GetValue()))
				// A limit that is raised lets in the jobs of all queues below it.
				remedy.AtOnce = remedy.AtOnce && quota.Queue == q.job.Queue
			}
		}
	}
	if parts == nil {
		return nil
	}
	remedy.Message = "have an admin raise " + strings.Join(parts, ", and ")
	return []*musterv1.Remedy{remedy}
}

// departures names the jobs whose ends would make room the soonest. Only if none would, it takes in those for which room
// is kept.
func (q *inquiry) departures() []*musterv1.Remedy {
	if q.c.never != nil {
		return nil
	}
	g := q.asItIs()
	req := preempt.Query{
		Request: g, Sizes: q.sizes, ForHold: true, Quick: len(q.sizes) > 1 || q.sizes[0] > 1,
		IsCandidate: func(t *preempt.Allocation) bool { return !t.OutsideFleet },
		Price: func(t *preempt.Allocation) preempt.Cost {
			if q.leaving(t) {
				return preempt.Cost{Until: q.killed(t.Job), Awaited: 1}
			}
			return preempt.Cost{Until: limitOf(t), Awaited: 1}
		},
	}
	var jobs []*state.Job
	found := q.ranked().FindVictims(&q.room, req)
	if found == nil {
		req.Request = new(*g)
		req.Request.Respects = func(*place.Nomination) bool { return false }
		if found = q.ranked().FindVictims(&q.room, req); found == nil {
			return nil
		}
		jobs = q.room.Nominees(g, found.Assignments)
	}
	for _, t := range found.Victims {
		jobs = append(jobs, t.Job)
	}
	slices.SortFunc(jobs, func(a, b *state.Job) int { return cmp.Compare(a.ID, b.ID) })
	if jobs = slices.Compact(jobs); jobs == nil {
		return nil
	}
	var names []string
	for _, job := range jobs[:min(len(jobs), namedJobs)] {
		names = append(names, job.Name)
	}
	if more := len(jobs) - len(names); more > 0 {
		names = append(names, "and "+count(more, "other job"))
	}
	message := "wait for the end of " + strings.Join(names, ", ")
	if q.nAhead > 0 {
		message += ", unless a job ahead of it takes that room"
	}
	return []*musterv1.Remedy{{Message: message, Jobs: q.refs(jobs)}}
}
