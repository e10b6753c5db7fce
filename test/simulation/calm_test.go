package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// After the last repair, what is left of the storm has passed within settling. From then on a guarantee or a booked slot
	// must be had within reclaiming.
	settling   = 35 * time.Second
	reclaiming = 20 * time.Second
)

var (
	contest        = feature("borrowers fill the fleet in the calm, and others then ask for room")
	userMaxLowered = feature("a userMax is lowered below what an owner uses")
	clingingJob    = feature("a borrower has a longer grace period than its queue allows")
	graceCut       = outcome("a grace period is cut")
	owedJob        = outcome("a job is owed its guarantee")
	owedGang       = outcome("a gang is owed its guarantee")
	owedSeveral    = outcome("several jobs are owed their guarantees at once")
	dueInSlot      = outcome("a job is due in its slot")
	hopelessJob    = outcome("a job that can never fit is cancelled")
)

type calm struct {
	// finished means that nothing more is to happen: no request, no job, no pod, and no result left in a journal.
	finished bool
}

// whenAnswered calls then once the users have nothing more on its way.
func (w *world) whenAnswered(then func()) {
	w.every(time.Second, func() bool {
		waits := w.unanswered > w.staleRequests
		if !waits {
			then()
		}
		return waits
	})
}

// mend has the operators undo whatever is left of their changes. A restore may have lost the requests that did so before.
func (w *world) mend() {
	w.whenAnswered(func() {
		w.say("the operators mend all")
		w.request(0, resume(), nil)
		w.raise(0, level.Supported)
		w.restoreQueues()
		for _, s := range w.sites {
			w.request(0, submit(clusterDocument(s)), func(*answer) { w.mendCluster(s) })
		}
		w.unsuspendAll()
		w.whenAnswered(func() { w.after(settling, w.beginCalm) })
	})
}

// restoreQueues asks again while the level is too low for their policies, or for quotas of GPU models.
func (w *world) restoreQueues() {
	w.request(w.moment(), submit(documents(w.queues)...), func(a *answer) {
		if a.refusal != nil {
			w.later(time.Second, w.restoreQueues)
		}
	})
}

func (w *world) mendCluster(s *site) {
	w.enrol(s, 0, false)
	for _, node := range append(slices.Sorted(maps.Keys(s.whole)), "") {
		if w.mayBeCordoned(s.doc.GetName()) {
			w.request(0, cordonCommand(s.doc.GetName(), node, musterv1.CordonRequest_Uncordon), nil)
		}
	}
}

func (w *world) mayBeCordoned(cluster string) bool {
	return slices.ContainsFunc(slices.Collect(w.observer.View().Records()), func(r *logv1.Record) bool {
		return r.GetCluster().GetSpec().GetName() == cluster && len(r.GetCluster().GetCordons()) > 0 || r.GetSetAside().GetCluster() == cluster
	})
}

func (w *world) beginCalm() {
	w.say("the calm begins")
	w.checkModels()
	w.checkHalfLife()
	if w.draws(0.5, contest) {
		w.planContest()
	}
	if w.models != nil && w.draws(0.5, modelContest) {
		w.planModelContest()
	}
	if w.hasSlices && w.IntN(4) == 0 {
		w.planTurns("calm-turn", 0)
	}
	if w.hasSlices && w.draws(0.1, endlessStream) {
		w.planStream()
	}
	w.every(time.Second, func() bool {
		if slices.ContainsFunc(w.seen.Jobs, isPending) || len(w.seen.Reservations) > 0 {
			s := w.listAgain(later(w.seen.Now, w.leader().clock()))
			w.checkWaits(s)
			w.cancelHopeless(s)
		}
		w.finished = w.unanswered == 0 && !w.isBusy() && !slices.ContainsFunc(w.seen.Jobs, isPending) &&
			!slices.ContainsFunc(w.hosts, func(h *host) bool { return len(h.journal) > 0 })
		return true
	})
}

func isPending(doc *musterv1.Job) bool {
	return doc.GetStatus().GetState() == musterv1.JobStatus_Pending
}

func (w *world) isBusy() bool {
	return slices.ContainsFunc(w.seen.Jobs, func(doc *musterv1.Job) bool { return holdsRoom(doc.GetStatus()) })
}

// planContest has borrowers take all that they can for longer than anybody may wait, and then has others come.
func (w *world) planContest() {
	borrower := pick(w, "default", "default", "lab.a", "shop")
	if w.draws(0.15, userMaxLowered) {
		borrower = "lab.a"
		w.lowerUserMax(borrower)
	}
	mayCling := w.observer.View().Level() >= level.GraceLimits
	if mayCling {
		w.request(0, submit(documents([]*musterv1.Queue{{Name: "default", MaxGracePeriod: pick(w, "0s", "4s")}})...), nil)
	}
	for i := range 1 + w.IntN(6) {
		hog := w.drawPlainJob(fmt.Sprint("hog", i))
		hog.Queue, hog.TimeLimit, hog.MaxClusters = pick(w, borrower, borrower, pick(w, leaves...)), "", new(pick[int32](w, 1, 6))
		size := quantities(pick(w, 1, 2), pick(w, 0, min(1, w.gpus)))
		hog.PodSets = []*musterv1.PodSet{{MinCount: new(int32(1)), Count: new(pick[int32](w, 2, 100)), Resources: size, Command: sleep(time.Minute)}}
		w.drawGrowth(hog)
		if hog.GetQueue() == "default" && mayCling && w.has(hog, 0.5, clingingJob) {
			hog.GracePeriod, hog.OnClusterLost = "3m", "wait"
		}
		w.planJob(hog, w.between(0, 2*time.Second))
	}
	for i := range 1 + w.IntN(4) {
		job := w.drawJob(fmt.Sprint("late", i))
		job.Queue = pick(w, "shop", "lab.a", job.GetQueue())
		w.features[job.GetName()] = append(w.features[job.GetName()], contest)
		w.planJob(job, w.between(3*time.Second, pick(w, 4*time.Second, 20*time.Second)))
	}
	if w.IntN(3) == 0 {
		w.planReservation("booked-late", 0, w.between(0, 20*time.Second))
	}
}

// lowerUserMax lets one owner take a queue's room, and then has the other one ask for some.
func (w *world) lowerUserMax(name string) {
	apply := func(delay time.Duration, userMax map[string]string, then func(*answer)) {
		queue := &musterv1.Queue{Name: name, Max: quantities(6, 0), PreemptWithin: true, UserMax: userMax}
		w.request(delay, submit(documents([]*musterv1.Queue{queue})...), then)
	}
	apply(0, nil, nil)
	apply(4*time.Second, quantities(2, 0), func(*answer) {
		w.reachIf(w.isBusy(), userMaxLowered)
		for i := range 2 {
			job := w.drawPlainJob(fmt.Sprint("modest", i))
			job.Queue, job.Priority, job.PodSets = name, 0, []*musterv1.PodSet{{Resources: quantities(1, 0), Command: sleep(time.Second)}}
			w.planJob(job, 0)
		}
	})
}

func (w *world) checkWaits(s check.State) {
	owed := w.checker.Owed(s, reclaiming)
	for _, doc := range owed {
		w.tally.reach(owedJob)
		w.reachIf(len(doc.GetPodSets()) > 1 || doc.GetPodSets()[0].GetMinCount() > 1, owedGang)
	}
	w.reachIf(len(owed) > 1, owedSeveral)
	w.reachIf(len(w.checker.Honoured(s, reclaiming)) > 0, dueInSlot)
}

// cancelHopeless cancels the jobs that wait on an idle fleet, if the scheduler says that they can never fit and the checker
// finds no plain way in which they would.
func (w *world) cancelHopeless(s check.State) {
	if w.isBusy() {
		return
	}
	for _, doc := range s.Jobs {
		if isPending(doc) && slices.Contains([]string{"NeverFits", "QueueMax", "UserMax"}, w.reasonToWait(doc)) && !s.FitsWhenIdle(doc) {
			w.reach(hopelessJob)
			w.request(0, cancel(&musterv1.JobSelector{Jobs: []string{doc.GetStatus().GetId()}}), nil)
		}
	}
}

// reasonToWait asks about a copy of a job that was preempted, since that gives no other reason for as long as it waits.
func (w *world) reasonToWait(doc *musterv1.Job) string {
	if doc.GetStatus().GetReason() != "Preempted" {
		return doc.GetStatus().GetReason()
	}
	twin := jobDocument(doc)
	twin.GetJob().Name, twin.GetJob().Reservation, twin.GetJob().Stage = "twin", "", ""
	twin.GetJob().After, twin.GetJob().AfterAny, twin.GetJob().AfterFailure = nil, nil, nil
	if doc.GetStatus().Task != nil {
		twin.GetJob().Array = &musterv1.Array{Count: new(int32(1))}
	}
	fork, _, err := tryOnFork(w.observer.View(), w.seen.Now, submit(twin))
	view := must(fork, err).View()
	return federation.NewPlanner(w.settings).Round(view, w.seen.Now).Job(must(view.Find("", "twin"))).GetStatus().GetReason()
}
