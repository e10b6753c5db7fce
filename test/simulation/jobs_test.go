package simulation

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	gpuJob           = feature("a job with GPUs")
	severalSets      = feature("a job of several pod sets")
	elasticJob       = feature("a job with a minCount")
	growingJob       = feature("a job with a growAfter")
	nodeSelector     = feature("a job with a nodeSelector")
	clusterSelector  = feature("a job with a clusterSelector")
	sameClusterLabel = feature("a job with a sameClusterLabel")
	spreadJob        = feature("a job that spreads")
	skewJob          = feature("a job with a maxSkew")
	packJob          = feature("a job that packs")
	requiredPackJob  = feature("a job with a required pack")
	imageJob         = feature("a job with an image")
	launcherJob      = feature("a job with a pod set that ends it")
	retriedAtLimit   = feature("a job with onTimeLimit: retry")
	namedCluster     = feature("a job that names its cluster")

	jobCancelled  = feature("a job is cancelled")
	cancelledNow  = feature("a job that has pods is cancelled with no grace period")
	jobDeleted    = feature("a job is deleted")
	priorityEdit  = feature("a job's priority is changed")
	jobExplained  = feature("a waiting job is explained")
	filePreviewed = feature("a file is previewed")
	fileRefused   = feature("a file is refused halfway")
	pruning       = feature("finished jobs are pruned")
)

// has draws a feature of a job, which is reached when that is placed.
func (w *world) has(job *musterv1.Job, probability float64, t *topic) bool {
	drawn := w.draws(probability, t)
	if drawn {
		w.features[job.GetName()] = append(w.features[job.GetName()], t)
	}
	return drawn
}

func sleep(d time.Duration) []string { return []string{"sleep", d.String()} }

// drawJob returns one that may well not fit. The operator cancels such jobs in the end.
func (w *world) drawJob(name string) *musterv1.Job {
	job := w.drawPlainJob(name)
	if w.has(job, 0.1, clusterSelector) {
		job.ClusterSelector = map[string]string{"region": pick(w, "east", "west")}
	}
	if w.has(job, 0.1, sameClusterLabel) {
		job.SameClusterLabel = "region"
	}
	sets := 1
	if w.has(job, 0.25, severalSets) {
		sets = pick(w, 2, 2, 3)
	}
	command := sleep(w.between(0, pick(w, time.Second, 40*time.Second)))
	for i := range sets {
		set := w.drawSet(job, max(1, 6/sets))
		set.Name, set.Command = fmt.Sprint("s", i), command
		job.PodSets = append(job.PodSets, set)
	}
	job.PodSets[0].EndsJob = sets > 1 && w.has(job, 0.3, launcherJob)
	if job.GetTimeLimit() != "" && w.has(job, 0.1, retriedAtLimit) {
		job.OnTimeLimit = "retry"
	}
	if w.has(job, 0.03, namedCluster) {
		job.Cluster = pick(w, w.sites...).doc.GetName()
	}
	return job
}

// drawPlainJob returns one that has no pod set yet.
func (w *world) drawPlainJob(name string) *musterv1.Job {
	return &musterv1.Job{
		Name: name, Queue: pick(w, leaves...), Priority: w.Int32N(3), Retries: w.Int32N(3), MaxClusters: new(1 + w.Int32N(3)),
		GracePeriod: pick(w, "0s", "1s", "4s"), TimeLimit: pick(w, "", "", "20s", "50s"),
		OnClusterLost: pick(w, "wait", "retry", "retry", "fail"), LostAfter: pick(w, "3s", "8s"),
	}
}

func (w *world) drawSet(job *musterv1.Job, mostPods int) *musterv1.PodSet {
	pods := int32(pick(w, 1, 1+w.IntN(mostPods)))
	set := &musterv1.PodSet{Count: &pods, Resources: quantities(pick(w, 1, 1, 2, 4), 0), Class: pick(w, "turtle", "sheep", "rabbit", "devil")}
	if w.gpus > 0 && w.has(job, 0.4, gpuJob) {
		set.Resources[gpu] = pick(w, "1", "1", "2")
		set.GpuModels = w.drawModelsOf(job)
	}
	if w.has(job, 0.25, elasticJob) {
		set.MinCount, set.Count, set.Step = &pods, new(pods+4), new(1+w.Int32N(2))
		w.drawGrowth(job)
	}
	if w.has(job, 0.1, nodeSelector) {
		set.NodeSelector = map[string]string{"zone": pick(w, "a", "b")}
	}
	if w.has(job, 0.15, spreadJob) {
		set.Spread = &musterv1.Spread{Key: pick(w, "zone", "zone", "region")}
		if w.has(job, 0.5, skewJob) {
			set.Spread.MaxSkew = new(1 + w.Int32N(2))
		}
	}
	if w.has(job, 0.15, packJob) {
		set.Pack = &musterv1.Pack{Key: "rack", Required: w.has(job, 0.5, requiredPackJob)}
	}
	if w.has(job, 0.2, imageJob) {
		set.Image = "busybox"
		set.Kubernetes = w.drawOverlay(job)
	}
	return set
}

// drawGrowth is for an elastic job, which is then refused until the level has risen.
func (w *world) drawGrowth(job *musterv1.Job) {
	if w.has(job, 0.3, growingJob) {
		job.GrowAfter = pick(w, "1s", "5s")
	}
}

func jobDocument(job *musterv1.Job) *musterv1.Document {
	return &musterv1.Document{Kind: &musterv1.Document_Job{Job: proto.CloneOf(job)}}
}

// planJob submits a job, and then does what its owner may.
func (w *world) planJob(job *musterv1.Job, delay time.Duration) {
	w.planJobOf(pick(w, "one", "two"), job, delay)
}

func (w *world) planJobOf(owner string, job *musterv1.Job, delay time.Duration) {
	if w.now < storm {
		w.drawStart(owner, job, delay)
	}
	w.require(federation.Check(jobDocument(job)) == nil, "job %v is not valid", job)
	asOwner := func(command *logv1.Command) *logv1.Command {
		command.Owner, command.Confined = owner, true
		return command
	}
	w.noteSubmission(owner, job)
	command := asOwner(submit(jobDocument(job)))
	if w.hasLimits && w.has(job, 0.2, adminJob) {
		command.Confined = false
	}
	w.request(delay, command, func(a *answer) {
		// Its queue, its reservation or a job that it comes after is not there, it is above a maximum, or a field of it needs a higher level.
		if a.refusal != nil {
			return
		}
		id := a.applied[0].GetId()
		w.checker.Acknowledged(a.applied[0])
		if w.now >= storm {
			return
		}
		if w.draws(0.08, jobCancelled) {
			w.request(w.outage(), asOwner(cancel(&musterv1.JobSelector{Jobs: []string{id}})), func(a *answer) { w.reachIf(len(a.applied) > 0, jobCancelled) })
		}
		if w.draws(0.05, cancelledNow) {
			w.later(w.outage(), func() { w.cancelNow(job.GetName(), id, asOwner) })
		}
		switch {
		case w.draws(0.08, jobDeleted):
			w.tellCheckers(func() { w.checker.Deleting(job.GetName()) })
			w.request(w.outage(), asOwner(deletion(&logv1.Delete{Kind: &logv1.Delete_Job{Job: id}})), func(a *answer) { w.reachIf(a.refusal == nil, jobDeleted) })
		case w.mayEditJobs() && w.draws(0.15, priorityEdit):
			w.editPriority(job, id, asOwner)
		case job.GetReservation() == "":
			w.planChanges(job, id, asOwner)
		}
		if w.draws(0.2, jobExplained) {
			w.after(w.outage(), func() { w.explain(id) })
		}
	})
}

func (w *world) noteSubmission(owner string, job *musterv1.Job) {
	w.submitted[job.GetName()] = submission{owner, job}
	w.tellCheckers(func() { w.checker.Submitting(job) })
}

func cancel(selector *musterv1.JobSelector) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Cancel{Cancel: &logv1.Cancel{Selector: selector}}}
}

func (w *world) cancelNow(name, id string, asOwner func(*logv1.Command) *logv1.Command) {
	command := cancel(&musterv1.JobSelector{Jobs: []string{id}})
	command.GetCancel().Now = true
	hadPods := slices.ContainsFunc(w.seen.Jobs, func(doc *musterv1.Job) bool { return doc.GetName() == name && holdsRoom(doc.GetStatus()) })
	w.request(0, asOwner(command), func(a *answer) { w.reachIf(hadPods && len(a.applied) > 0, cancelledNow) })
}

// mayEditJobs is false if a job could be gone by the time that its edit arrives, which would rightly make it anew.
func (w *world) mayEditJobs() bool { return w.settings.Retention == 0 && w.tally[restore].drawn == 0 }

// editPriority writes out the time limit that the job has got. Without it, the document is another job's if the default has gone since.
func (w *world) editPriority(job *musterv1.Job, id string, asOwner func(*logv1.Command) *logv1.Command) {
	doc, view := jobDocument(job), w.observer.View()
	doc.GetJob().TimeLimit = view.Job(must(view.Find("", id))).GetTimeLimit()
	doc.GetJob().Priority += pick[int32](w, -5, 5)
	command := asOwner(submit(doc))
	command.GetSubmit().Rerun = false
	w.request(w.outage(), command, func(a *answer) {
		if isAboveMax(a.refusal) && doc.GetJob().GetPriority() > job.GetPriority() {
			return
		}
		w.require(a.refusal == nil && a.applied[0].GetChange() == musterv1.Applied_Updated, "the priority of job %s cannot be changed: %v", job.GetName(), a)
		w.reach(priorityEdit)
	})
}

// explain borrows the leader's Planner. Its later plans must still be those of a new one.
func (w *world) explain(ref string) {
	t := w.latest
	id, err := w.observer.View().Find("", ref)
	if err != nil || !t.serves() {
		return
	}
	t.ask(func(planner *federation.Planner) {
		e := planner.Explain(id, t.clock())
		w.reachIf(e.GetState() == musterv1.JobStatus_Pending, jobExplained)
	})
}

// preview plays out a job's submission on a fork of the leader's state, which must leave that as it is.
func (w *world) preview(job *musterv1.Job) {
	t := w.latest
	if !t.leads() {
		return
	}
	view := t.state.View()
	fork, applied, err := tryOnFork(view, w.seen.Now, submit(jobDocument(job)))
	if err != nil {
		return
	}
	preview := federation.NewPreview(fork, w.settings, w.seen.Now)
	for rounds := 0; preview.Step() && w.failure == nil; rounds++ {
		w.require(rounds < 2000, "the preview of a file does not settle")
	}
	result := preview.Result(applied, view)
	w.reachIf(len(result.GetStarts())+len(result.GetWaits()) > 0, filePreviewed)
	t.catchUp()
}

// submitBadFile sends a good job and then a bad one. Neither may be made.
func (w *world) submitBadFile(name string) {
	good, bad := w.drawJob(name), w.drawJob(name+"-bad")
	good.Queue, bad.Queue = "default", pick(w, "nowhere", "lab")
	w.request(0, submit(jobDocument(good), jobDocument(bad)), func(a *answer) {
		_, absent := w.observer.View().Find("", name)
		w.require(a.refusal != nil && absent != nil, "a file with a job for queue %s was applied, or a part of it", bad.GetQueue())
		w.reach(fileRefused)
	})
}
