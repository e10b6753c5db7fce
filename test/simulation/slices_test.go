package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A job that has lost its slice must start again before so many newer ones have. Each runs for two slices.
const mostOvertakers = 150

var (
	endlessStream = feature("short jobs keep coming until a job that has lost its slice starts again")

	editCrossesSlice = fault("a job or a queue is edited while a plan that ends a slice is on its way")

	inheritedSlice = outcome("a slice ends in a queue that inherits its timeSlice")
	slicedAgain    = outcome("a job loses a slice for the second time")
	slicedInStorm  = outcome("a slice ends while faults come")
	slicedInCalm   = outcome("a slice ends once all is mended")
)

// planTurns has long jobs take what they can of a queue, and short ones of mostly the same priority come later. Chance alone seldom
// fills one queue with one priority. The short ones need the long ones' room, since all keep to one cluster.
func (w *world) planTurns(prefix string, start time.Duration) {
	queue, priority, site := pick(w, "lab.a", "lab.b", "shop"), w.Int32N(3), pick(w, w.sites...)
	plan := func(name string, set *musterv1.PodSet, delay time.Duration) {
		job := w.drawPlainJob(name)
		if w.IntN(8) > 0 {
			job.Queue = queue
		}
		if w.IntN(6) > 0 {
			job.Priority = priority
		}
		job.TimeLimit, job.Cluster, job.MaxClusters, job.PodSets = "", site.doc.GetName(), nil, []*musterv1.PodSet{set}
		w.planJob(job, delay)
	}
	for i := range 1 + w.IntN(2) {
		lasts := w.between(15*time.Second, 40*time.Second)
		set := &musterv1.PodSet{MinCount: new(1 + w.Int32N(2)), Count: new(int32(16)), Resources: quantities(2, 0), Command: sleep(lasts)}
		plan(fmt.Sprint(prefix, "-long", i), set, start+w.between(0, time.Second))
	}
	w.whenRunning(prefix+"-long", w.now+start+storm/2, func() {
		for i := range 2 + w.IntN(2) {
			set := &musterv1.PodSet{Count: new(1 + w.Int32N(2)), Resources: quantities(2, 0), Command: sleep(w.between(0, 5*time.Second))}
			plan(fmt.Sprint(prefix, "-short", i), set, w.between(0, pick(w, time.Second, 10*time.Second)))
		}
	})
}

// whenRunning calls then once a job runs whose name has a prefix, unless a time passes first.
func (w *world) whenRunning(prefix string, until time.Duration, then func()) {
	runs := func(doc *musterv1.Job) bool {
		return strings.HasPrefix(doc.GetName(), prefix) && doc.GetStatus().GetState() == musterv1.JobStatus_Running
	}
	if slices.ContainsFunc(w.seen.Jobs, runs) {
		then()
	} else if w.now < until {
		w.later(time.Second, func() { w.whenRunning(prefix, until, then) })
	}
}

// crossSlices may edit what a plan's slices rest on, before the leader has logged that plan.
func (t *term) crossSlices(plan *logv1.Plan) {
	for _, hold := range plan.GetHolds() {
		i := slices.IndexFunc(hold.GetVictims(), func(v *logv1.Victim) bool { return v.GetGround() == logv1.Victim_TimeSlice })
		if i < 0 || !t.strikes(0.3, editCrossesSlice) {
			continue
		}
		idOf := func(job uint64) string { return t.state.View().Job(federation.JobID(job)).GetStatus().GetId() }
		switch kind := t.IntN(3); {
		case kind == 0:
			t.editPolicies()
		case kind == 1 || t.mayEditJobs(): // Its owner's document would not apply to a job that has moved.
			t.request(0, changeOf(logv1.ChangeJobs_Update, &logv1.JobUpdate{Priority: new(t.Int32N(3))}, idOf(hold.GetVictims()[i].GetJob())), nil)
		default:
			t.request(0, changeOf(logv1.ChangeJobs_Update, &logv1.JobUpdate{Queue: new(pick(t.world, leaves...))}, idOf(hold.GetJob())), nil)
		}
		t.sleep(2 * t.moment())
	}
}

// planStream has a queue with room for one pod, in which a long job always has short ones beside it that have had no service. That
// every job finishes says little of starvation otherwise, since a seed's other jobs come to an end.
func (w *world) planStream() {
	queue := &musterv1.Queue{Name: "stream", Max: quantities(1, 0), TimeSlice: "1s", Order: pick(w, "age", "fair")}
	plan := func(name string, lasts time.Duration) {
		set := &musterv1.PodSet{Resources: quantities(1, 0), Command: sleep(lasts)}
		w.planJob(&musterv1.Job{Name: name, Queue: queue.GetName(), GracePeriod: "0s", PodSets: []*musterv1.PodSet{set}}, 0)
	}
	sent := 0
	var keepComing func()
	keepComing = func() {
		waiting, long := 0, new(musterv1.JobStatus)
		for _, doc := range w.seen.Jobs {
			if doc.GetName() == "patient" {
				long = doc.GetStatus()
			} else if doc.GetQueue() == queue.GetName() && doc.GetStatus().GetAttempt() == 0 {
				waiting++
			}
		}
		if long.GetAttempt() > 1 || long.GetState().Finished() {
			w.reachIf(slices.ContainsFunc(long.GetAttempts(), check.EndedBySlice), endlessStream)
			return
		}
		w.require(sent < mostOvertakers, "promise 6 is broken: a job that has lost its slice starves behind %d newer ones", sent)
		if long.GetAttempt() == 1 && waiting < 2 {
			sent++
			plan(fmt.Sprint("overtaker", sent), 2*time.Second)
		}
		w.later(time.Second, keepComing)
	}
	w.request(0, submit(documents([]*musterv1.Queue{queue})...), func(a *answer) {
		if a.refusal == nil { // or a restore has taken the level back
			plan("patient", 20*time.Second)
			w.later(time.Second, keepComing)
		}
	})
}

// saveWork is for an attempt whose slice has just ended. Its job keeps what it has done, as one must in a queue with time slices. Two
// long jobs that began anew each time could take turns for ever.
func (w *world) saveWork(doc *musterv1.Job, attempt *musterv1.Attempt) {
	w.savedWork[doc.GetName()] += w.seen.Now.Sub(attempt.GetStartedAt().AsTime())

	attempts := doc.GetStatus().GetAttempts()
	w.reach(timeSlice)
	w.reachIf(slices.ContainsFunc(attempts[:len(attempts)-1], check.EndedBySlice), slicedAgain)
	w.reachIf(w.now < storm, slicedInStorm)
	w.reachIf(w.now > storm+settling, slicedInCalm)
	for _, queue := range w.seen.Queues {
		w.reachIf(queue.GetName() == doc.GetQueue() && queue.GetTimeSlice() == "", inheritedSlice)
	}
}
