package simulation

import (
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
		if w.hasSlices && w.draws(0.7, timeSlice) {
			queue.TimeSlice = pick(w, "1s", "2s", "3s", "8s", "0s")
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
		w.later(w.between(0, max(0, storm-w.now)), func() {
			var edited []*musterv1.Queue
			for _, queue := range w.queues {
				edited = append(edited, proto.CloneOf(queue))
			}
			w.editQueues(w.withPolicies(edited), policiesEdited)
		})
	}
	if w.hasSlices {
		w.planTurns("turn", w.between(0, storm/2))
	}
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
