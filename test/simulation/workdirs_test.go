package simulation

import (
	"fmt"
	"maps"
	"time"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	workdirJob     = feature("a job with a workdir")
	interactiveJob = feature("an interactive job")
	workdirGoes    = outcome("a workdir goes with its last job")
)

// drawStart may give an owner's job a workdir, which is stored a moment before the job is submitted, or make it interactive.
func (w *world) drawStart(owner string, job *musterv1.Job, submitted time.Duration) {
	if w.has(job, 0.15, workdirJob) {
		job.Workdir = fmt.Sprintf("sha256:%064x", w.IntN(3))
		put := &logv1.Command_PutWorkdir{PutWorkdir: &logv1.PutWorkdir{Id: job.GetWorkdir(), Size: 1}}
		w.request(max(0, submitted-time.Second), &logv1.Command{Owner: owner, Confined: true, Op: put}, nil)
	}
	if job.GetArray() == nil && job.GetReservation() == "" && w.has(job, 0.04, interactiveJob) {
		job.Interactive, job.Retries = musterv1.InteractiveStdin, 0
	}
}

// checkWorkdirs requires that the brokers keep the workdir of every job.
func (w *world) checkWorkdirs(before []*musterv1.Job) {
	kept, needed := maps.Collect(w.observer.View().Workdirs()), map[string]bool{}
	for _, job := range w.seen.Jobs {
		if id := job.GetWorkdir(); id != "" {
			needed[id] = true
			w.require(!kept[id].IsZero(), "promise 1 is broken: the workdir of job %s is lost", job.GetName())
		}
	}
	for _, job := range before {
		id := job.GetWorkdir()
		w.reachIf(id != "" && !needed[id] && kept[id].IsZero(), workdirGoes)
	}
}
