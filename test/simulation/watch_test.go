package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/internal/clock"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	roomLent          = outcome("a job passes a higher priority or a displaced gang, as a borrower")
	victimShrinks     = outcome("an elastic victim is given room to come back in")
	roomHeld          = outcome("room is held for a job")
	jobShrunk         = outcome("a job starts below its full size")
	gangSplit         = outcome("a gang is split over clusters")
	reservationMoved  = outcome("a reservation is booked again")
	reservationBroken = outcome("a reservation is broken")
	putOffJob         = outcome("a job is put off, and placed later")
	clusterSilent     = outcome("a cluster falls silent")
	takeover          = outcome("a standby agent takes over")

	victimGrounds    = outcomesOf("a victim is chosen on the ground ", logv1.Victim_Ground_name)
	placementWhys    = outcomesOf("nodes are chosen by ", logv1.Placement_Why_name)
	rebookingResults = outcomesOf("a search for other room ends as ", logv1.Rebooking_Result_name)
	// A piece is Stopped only by an order, whose reason its attempt keeps, or on its way to being given up.
	attemptEnds = outcomesOf("an attempt ends as ", logv1.Outcome_Reason_name, "Stopped")
)

// outcomesOf declares one for each value of an enum, so that a new value must be reached too.
func outcomesOf(prefix string, enum map[int32]string, except ...string) map[string]*topic {
	byName := map[string]*topic{}
	for number := range int32(len(enum)) {
		if name := enum[number]; !slices.Contains(except, name) {
			byName[name] = outcome(prefix + name)
		}
	}
	return byName
}

// A watch is a broker that no fault strikes. The checker looks at its state after every command.
type watch struct {
	observer *federation.State
	planner  *federation.Planner
	seen     check.State
}

func (w *world) startWatching(state *federation.State) {
	w.observer, w.planner = state, federation.NewPlanner(w.settings)
	w.seen = w.list(w.seen.Now, false)
}

// list returns what the API would. To work out why each job waits is slow, and is done only on demand.
func (w *world) list(now time.Time, withReasons bool) check.State {
	view := w.observer.View()
	round := w.planner.Round(view, now)
	s := check.State{
		Queues: round.Queues(), Clusters: view.Clusters(), Nodes: slices.Collect(view.Nodes("", "")),
		Reservations: slices.Collect(view.Reservations("", now)), Now: now, Seen: w.now, Paused: view.Paused(), Level: view.Level(),
	}
	for id := range must(view.Select("", new(musterv1.JobSelector), 0)) {
		for range view.TaskRanges(id) {
			s.Arrays = append(s.Arrays, view.Job(id))
			break
		}
	}
	for id := range must(view.Search("", &musterv1.ListJobsRequest{Tasks: true}, 0)) {
		if withReasons {
			doc := round.Job(id)
			w.notePutOff(doc)
			s.Jobs = append(s.Jobs, doc)
		} else {
			s.Jobs = append(s.Jobs, view.Job(id))
		}
	}
	return s
}

// listAgain is list with reasons, for a time after the last command. It keeps what only a command can change.
func (w *world) listAgain(now time.Time) check.State {
	view, s := w.observer.View(), w.seen
	s.Now, s.Seen, s.Reservations = now, w.now, slices.Collect(view.Reservations("", now))
	if !slices.ContainsFunc(s.Jobs, isPending) {
		return s
	}
	round := w.planner.Round(view, now)
	s.Jobs = slices.Clone(s.Jobs)
	for i, doc := range s.Jobs {
		if isPending(doc) {
			s.Jobs[i] = round.Job(must(view.Find("", doc.GetStatus().GetId())))
			w.notePutOff(s.Jobs[i])
		}
	}
	return s
}

func (w *world) notePutOff(doc *musterv1.Job) {
	name := doc.GetName()
	if doc.GetStatus().GetReason() == "PutOff" && !slices.Contains(w.features[name], putOffJob) {
		w.features[name] = append(w.features[name], putOffJob)
	}
}

// observe shows the checker what comes of a command.
func (w *world) observe(command *logv1.Command) {
	if w.trace != nil {
		w.say("log: %v", command)
	}
	stamp := time.Unix(0, command.GetTime())
	// A command may be committed long after it was stamped, by the next leader.
	ahead := stamp.Sub(epoch.Add(w.now))
	w.require(-storm < ahead && ahead < 3*clock.Tolerance, "a command is stamped by a wrong clock, with %v", stamp)
	w.require(level.Of(command).IsMetAt(w.observer.View().Level()), "a broker of an earlier version cannot apply %v", command)
	w.reachIf(fallsBackOnLevel1(command) && w.observer.View().Level() >= level.Admission, levelRoseInFlight)
	if cluster := command.GetDelete().GetCluster(); cluster != "" {
		w.checker.Removed(cluster)
	}

	if command.GetChangeJobs() != nil {
		w.checker.JobsChanged()
	}
	if command.GetConfined() {
		w.checker.ByUser()
	}

	before, plan := w.seen, command.GetPlan()
	evicts := slices.ContainsFunc(plan.GetHolds(), func(h *logv1.Hold) bool { return len(h.GetVictims()) > 0 })
	_, refusal := w.observer.Apply(command)
	w.seen = w.list(later(stamp, before.Now), evicts)
	w.checker.Step(w.seen)
	w.checkTokens()
	w.checkWorkdirs(before.Jobs)
	if command.GetLead() != nil || command.GetResume() != nil {
		w.latest.excuseLateStarts()
	}
	w.countRefusal(command, refusal)
	w.countPlan(plan)
	w.countHalfLife(plan)
	w.countJobs(before)
	w.countFleet(before)
}

func (w *world) countPlan(plan *logv1.Plan) {
	for _, placement := range plan.GetPlacements() {
		w.tally.reach(placementWhys[placement.GetWhy().String()])
		w.reachIf(placement.GetLent(), roomLent)
	}
	for _, hold := range plan.GetHolds() {
		w.reachIf(len(hold.GetSlots()) > 0 && len(hold.GetVictims()) == 0, roomHeld)
		for _, victim := range hold.GetVictims() {
			w.reach(victimGrounds[victim.GetGround().String()])
			w.reachIf(victim.GetComeback() != nil, victimShrinks)
		}
	}
	for _, aside := range plan.GetSetAsides() {
		w.reachIf(aside.GetUntil() != 0, nodeSetAside)
	}
	for _, expiry := range plan.GetExpiries() {
		w.reachIf(expiry.GetState().Finished(), pruning)
	}
	revisited := slices.Clone(plan.GetTend())
	for _, rebooking := range plan.GetRebookings() {
		w.reach(rebookingResults[rebooking.GetResult().String()])
		revisited = append(revisited, rebooking.GetReservation())
	}
	for _, name := range revisited {
		for _, r := range w.seen.Reservations {
			w.reachIf(r.GetName() == name && r.GetStatus().GetMessage() != "", reservationBroken)
		}
	}
}

func (w *world) countJobs(before check.State) {
	was := map[string]*musterv1.JobStatus{}
	for _, doc := range before.Jobs {
		was[doc.GetName()] = doc.GetStatus()
	}
	for _, doc := range w.seen.Jobs {
		old, status := was[doc.GetName()], doc.GetStatus()
		if status.GetAttempt() > old.GetAttempt() {
			w.countPlacement(doc)
		}
		if attempt := latestOf(status); check.EndedBySlice(attempt) && !check.EndedBySlice(latestOf(old)) {
			w.saveWork(doc, attempt)
		}
		sameModel := func(a, b *musterv1.Pod) bool { return a.GetGpuModel() == b.GetGpuModel() }
		w.reachIf(status.GetAttempt() == old.GetAttempt() && !slices.EqualFunc(old.GetPods(), status.GetPods(), sameModel), podsRemodelled)
		w.reachIf(status.GetReason() == "DependencyFailed" && !old.GetState().Finished(), dependencyFails)
		if holdsRoom(old) && !holdsRoom(status) {
			if end := attemptEnds[latestOf(status).GetReason()]; end != nil {
				w.tally.reach(end)
			}
		}
	}
}

// latestOf returns a job's latest attempt, or nil.
func latestOf(status *musterv1.JobStatus) *musterv1.Attempt {
	if n := len(status.GetAttempts()); n > 0 {
		return status.GetAttempts()[n-1]
	}
	return nil
}

func holdsRoom(status *musterv1.JobStatus) bool {
	return status != nil && status.GetState() != musterv1.JobStatus_Pending && !status.GetState().Finished()
}

func (w *world) countPlacement(doc *musterv1.Job) {
	whole, _, _ := strings.Cut(doc.GetName(), ":")
	for _, t := range w.features[whole] {
		w.tally.reach(t)
	}
	w.countModels(doc)
	w.countPolicies(doc, w.submitted[whole])
	pods, wanted := doc.GetStatus().GetPods(), 0
	for _, set := range doc.GetPodSets() {
		wanted += int(set.GetCount())
	}
	w.reachIf(len(pods) < wanted, jobShrunk)
	w.reachIf(slices.ContainsFunc(pods, func(pod *musterv1.Pod) bool { return pod.GetCluster() != pods[0].GetCluster() }), gangSplit)
}

func (w *world) countFleet(before check.State) {
	for i, c := range w.seen.Clusters[:min(len(before.Clusters), len(w.seen.Clusters))] {
		old, status := before.Clusters[i].GetStatus(), c.GetStatus()
		if before.Clusters[i].GetName() == c.GetName() {
			w.reachIf(status.GetState() == musterv1.ClusterStatus_Silent && old.GetState() != status.GetState(), clusterSilent)
			w.reachIf(status.GetTakeovers() > old.GetTakeovers(), takeover)
		}
	}
	for i, r := range w.seen.Reservations[:min(len(before.Reservations), len(w.seen.Reservations))] {
		old := before.Reservations[i]
		w.reachIf(old.GetName() == r.GetName() && len(old.GetStatus().GetAllocations()) == 0 && len(r.GetStatus().GetAllocations()) > 0, reservationMoved)
	}
}
