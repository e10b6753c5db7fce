package simulation

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	defaultTimeLimit = feature("a queue has a defaultTimeLimit")
	maxTimeLimit     = feature("a queue has a maxTimeLimit")
	maxPriority      = feature("a queue has a maxPriority")
	fairOrder        = feature("a queue has order: fair")
	timeSlice        = feature("a queue has a timeSlice")
	policiesEdited   = feature("the queues get other policies while jobs run")
	adminJob         = feature("an admin submits a job, whatever its queue's maximums")

	submitAboveMax  = outcome("a document is refused for a queue's maximum")
	updateAboveMax  = outcome("an update is refused for a queue's maximum")
	requeueAboveMax = outcome("a requeue is refused for a queue's maximum")
)

// queuePolicies says which kinds of policy a seed's queues may have. Half of the seeds have none.
type queuePolicies struct {
	hasLimits, hasOrders, hasSlices bool
}

func (w *world) hasPolicies() bool { return w.queuePolicies != queuePolicies{} }

// withPolicies draws them anew for some queues. A leaf that gets none inherits its parent's.
func (w *world) withPolicies(queues []*musterv1.Queue) []*musterv1.Queue {
	for _, queue := range queues {
		queue.DefaultTimeLimit, queue.MaxTimeLimit, queue.MaxPriority, queue.Order, queue.TimeSlice = "", "", nil, "", ""
		if w.hasLimits && w.draws(0.4, defaultTimeLimit) {
			queue.DefaultTimeLimit = pick(w, "15s", "30s")
		}
		if w.hasLimits && w.draws(0.3, maxTimeLimit) {
			queue.MaxTimeLimit = pick(w, "30s", "50s", "90s", pick(w, "20s", "3m"))
		}
		if queue.GetMaxTimeLimit() == "20s" { // Only a default that it inherits may be longer.
			queue.DefaultTimeLimit = ""
		}
		if w.hasLimits && w.draws(0.3, maxPriority) {
			queue.MaxPriority = new(pick[int32](w, 0, 1, 1, 2, 2))
		}
		if w.hasOrders && w.draws(0.6, fairOrder) {
			queue.Order = pick(w, "fair", "fair", "fair", "age")
		}
		if w.hasSlices && w.draws(0.75, timeSlice) {
			queue.TimeSlice = pick(w, "1s", "1s", "2s", "2s", "3s", "8s", "0s")
		}
	}
	return queues
}

// planPolicies gives some to the queues that last, and has the operators edit them. While the level is too low they are refused, and
// come with a later edit or when all is mended.
func (w *world) planPolicies() {
	if w.IntN(2) == 0 {
		return
	}
	w.queuePolicies = queuePolicies{hasLimits: w.IntN(2) == 0, hasOrders: w.IntN(2) == 0, hasSlices: w.IntN(3) > 0}
	w.request(0, submit(documents(w.withPolicies(w.queues))...), func(a *answer) {
		w.require(a.refusal == nil || musterv1.AsRefusal(a.refusal).GetKind() != musterv1.Refusal_Invalid, "the queues' policies are refused: %v", a.refusal)
	})
	for w.hasPolicies() && w.draws(0.5, policiesEdited) {
		w.later(w.between(0, max(0, storm-w.now)), w.editPolicies)
	}
	if w.hasSlices {
		w.planTurns("turn", w.between(time.Second, pick(w, 3*time.Second, storm/2)))
	}
	if w.hasLimits {
		w.planGrant(w.between(time.Second, storm/2))
	}
}

func (w *world) editPolicies() {
	var edited []*musterv1.Queue
	for _, queue := range w.queues {
		edited = append(edited, proto.CloneOf(queue))
	}
	w.editQueues(w.withPolicies(edited), policiesEdited)
}

// planGrant has an admin submit a short job that may be above its queue's maximums. Its owner then changes it in every way.
func (w *world) planGrant(delay time.Duration) {
	job := w.drawPlainJob("granted")
	job.Priority, job.TimeLimit = pick[int32](w, 0, 5), pick(w, "", "10m")
	job.PodSets = []*musterv1.PodSet{{Resources: quantities(1, 0), Command: sleep(w.between(0, 4*time.Second))}}
	w.noteSubmission("one", job)
	w.tellCheckers(func() { w.checker.Requeueing(job.GetName()) })
	command := submit(jobDocument(job))
	command.Owner = "one"
	w.request(delay, command, func(a *answer) {
		if a.refusal != nil {
			return
		}
		change := func(within time.Duration, action logv1.ChangeJobs_Action, update *logv1.JobUpdate) {
			command := changeOf(action, update, a.applied[0].GetId())
			command.Owner, command.Confined = "one", true
			w.request(w.between(0, min(within, max(0, storm-w.now))), command, nil)
		}
		change(time.Second, logv1.ChangeJobs_Update, &logv1.JobUpdate{Priority: new(pick[int32](w, 4, 6))})
		change(time.Second, logv1.ChangeJobs_Update, &logv1.JobUpdate{TimeLimit: new(pick(w, "", "5m", "20m"))})
		change(w.moment(), logv1.ChangeJobs_Update, &logv1.JobUpdate{Queue: new(pick(w, leaves...))})
		change(20*time.Second, logv1.ChangeJobs_Requeue, nil)
	})
}

func isAboveMax(refusal error) bool {
	code := musterv1.AsRefusal(refusal).GetCause().GetCode()
	return code == "TimeLimitAboveMax" || code == "PriorityAboveMax"
}

func (w *world) countRefusal(command *logv1.Command, refusal error) {
	switch {
	case !isAboveMax(refusal):
	case !command.GetConfined():
		w.require(false, "an admin is held to a queue's maximum: %v", refusal)
	case command.GetChangeJobs() == nil:
		w.reach(submitAboveMax)
	case command.GetChangeJobs().GetAction() == logv1.ChangeJobs_Requeue:
		w.reach(requeueAboveMax)
	default:
		w.reach(updateAboveMax)
	}
}

// countPolicies is for a job that has just been placed.
func (w *world) countPolicies(doc *musterv1.Job, written submission) {
	w.reachIf(doc.GetTimeLimit() != "" && written.doc.GetTimeLimit() == "" && w.hasLimits, defaultTimeLimit)
	for _, queue := range w.seen.Queues {
		if queue.GetName() == doc.GetQueue() {
			w.reachIf(queue.GetMaxTimeLimit() != "", maxTimeLimit)
			w.reachIf(queue.MaxPriority != nil, maxPriority)
			w.reachIf(queue.GetOrder() == "fair", fairOrder)
		}
	}
}
