package simulation

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	reservationRepeats    = feature("a reservation with a period")
	reservationInWaves    = feature("a reservation whose gangs may run in waves")
	reservationOfGPUs     = feature("a reservation of GPUs")
	reservationSelects    = feature("a reservation with a selector")
	reservationUpdated    = feature("a reservation is updated")
	reservationDeleted    = feature("a reservation is deleted")
	crowdedCalendar       = feature("reservations compete for the same minute, and nodes are then cordoned")
	bookedJob             = feature("a job that names a reservation")
	stagedJob             = feature("a job that names a stage")
	reservationRefused    = outcome("a reservation is refused")
	combines, preferences = []string{"all", "any", "order", "orderNoGap"}, []string{"early", "late", "quiet"}
	combineTopics         = featuresOf("a reservation of several stages, combined as ", combines)
	preferenceTopics      = featuresOf("a reservation that prefers ", preferences)
)

func featuresOf(prefix string, values []string) map[string]*topic {
	byValue := map[string]*topic{}
	for _, value := range values {
		byValue[value] = feature(prefix + value)
	}
	return byValue
}

// drawReservation also returns the topics that it reaches if it is accepted.
func (w *world) drawReservation(name string, arrival time.Duration) (r *musterv1.Reservation, drawn []*topic) {
	has := func(probability float64, t *topic) bool {
		chosen := w.draws(probability, t)
		if chosen {
			drawn = append(drawn, t)
		}
		return chosen
	}
	r = &musterv1.Reservation{
		Name: name, Queue: pick(w, leaves...), MaxClusters: new(1 + w.Int32N(2)), Prefer: pick(w, preferences...),
		Arrival: "+" + arrival.String(), Deadline: "+" + (arrival + w.between(55*time.Second, 2*time.Minute)).String(),
	}
	has(1, preferenceTopics[r.GetPrefer()])
	stages := pick(w, 1, 1, 2)
	if stages > 1 {
		r.Combine = pick(w, combines...)
		has(1, combineTopics[r.GetCombine()])
	}
	for i := range stages {
		stage := &musterv1.Stage{Name: fmt.Sprint("s", i), Resources: quantities(pick(w, 1, 2), 0), Count: new(1 + w.Int32N(4)), Duration: "25s"}
		if w.gpus > 0 && has(0.4, reservationOfGPUs) {
			stage.Resources[gpu] = "1"
			if w.models != nil && has(0.7, modelStage) {
				stage.GpuModels = w.someModels(pick(w, 1, 2))
			}
		}
		if has(0.2, reservationInWaves) {
			stage.Count, stage.Gang = new(int32(4)), new(int32(2))
		}
		if has(0.15, reservationSelects) {
			stage.NodeSelector, r.ClusterSelector = map[string]string{"rack": "r1"}, pick(w, nil, map[string]string{"region": "east"})
		}
		r.Stages = append(r.Stages, stage)
	}
	if has(0.25, reservationRepeats) {
		r.Period, r.Until = "2m", "+5m"
	}
	return r, drawn
}

func book(r *musterv1.Reservation) *logv1.Command {
	return submit(&musterv1.Document{Kind: &musterv1.Document_Reservation{Reservation: proto.CloneOf(r)}})
}

// planReservation asks for one. If that is accepted, it submits a job for each stage, and may change or delete it later.
func (w *world) planReservation(name string, delay, arrival time.Duration) {
	r, drawn := w.drawReservation(name, arrival)
	w.request(delay, book(r), func(a *answer) {
		if a.refusal != nil {
			w.reach(reservationRefused)
			return
		}
		for _, t := range drawn {
			w.tally.reach(t)
		}
		for _, stage := range r.GetStages() {
			w.planJob(w.drawBookedJob(r, stage), w.between(0, 10*time.Second))
		}
		if w.now >= storm {
			return
		}
		if w.draws(0.25, reservationUpdated) {
			longer := proto.CloneOf(r)
			longer.Stages[0].Duration = "28s"
			w.request(w.outage(), book(longer), func(a *answer) { w.reachIf(a.refusal == nil, reservationUpdated) })
		}
		if w.draws(0.15, reservationDeleted) {
			w.tellCheckers(func() { w.checker.DeletingReservation(name) })
			w.request(w.outage(), deletion(&logv1.Delete{Kind: &logv1.Delete_Reservation{Reservation: name}}), func(a *answer) { w.reachIf(a.refusal == nil, reservationDeleted) })
		}
	})
}

// crowdCalendar asks at once for more than the fleet has, so that admissions cross. When nodes then go, the older
// reservations must displace the newer, and one that repeats finds its first occurrence harder to book than the others.
func (w *world) crowdCalendar() {
	for i := range 5 {
		stage := &musterv1.Stage{Name: "s0", Resources: quantities(1, 0), Count: new(int32(1 + w.cpus/5)), Duration: "50s"}
		r := &musterv1.Reservation{
			Name: fmt.Sprint("rival", i), Queue: pick(w, leaves...), MaxClusters: new(int32(len(w.sites))),
			Arrival: "+80s", Deadline: "+140s", Stages: []*musterv1.Stage{stage},
		}
		if w.IntN(2) == 0 {
			r.Period, r.Until = "2m", "+7m"
		}
		w.request(w.moment(), book(r), func(a *answer) { w.reachIf(a.refusal != nil, crowdedCalendar) })
	}
	for range 3 {
		w.later(w.outage(), func() { w.cordon(pick(w, w.sites...), musterv1.CordonRequest_Cordon) })
	}
}

// drawBookedJob returns one that fills a gang of a stage.
func (w *world) drawBookedJob(r *musterv1.Reservation, stage *musterv1.Stage) *musterv1.Job {
	job := w.drawPlainJob(r.GetName() + "-" + stage.GetName())
	job.Queue, job.Reservation, job.MaxClusters = r.GetQueue(), r.GetName(), r.MaxClusters
	w.has(job, 1, bookedJob)
	if len(r.GetStages()) > 1 {
		w.has(job, 1, stagedJob)
		job.Stage = stage.GetName()
	}
	pods := stage.Count
	if stage.Gang != nil {
		pods = stage.Gang
	}
	job.PodSets = []*musterv1.PodSet{{Count: pods, Resources: stage.GetResources(), GpuModels: pick(w, nil, stage.GetGpuModels()), Command: sleep(10 * time.Second)}}
	return job
}
