package cause

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/muster-sched/muster/internal/suggest"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A template has {name} for an argument, {name:q} for one in quotes, {name:w} for the words of a phrase, and {name:h} for a
// hint at what was meant, which may be missing. {name:o} is the optional words for an argument, if the cause has that.
var placeholder = regexp.MustCompile(`\{(\w+)(?::(\w))?\}`)

var templates = map[Code]string{
	UnknownCommand:            "the command is of no known kind",
	Outdated:                  "the calendar changed while this was planned; try again",
	NotFound:                  "there is no {kind} {name:q}; `muster get {kind}s` lists them",
	NothingNamed:              "nothing is named; give a job, a queue, a cluster or a reservation",
	NotOwner:                  "{kind} {name:q} belongs to {owner}, and only its owner or an admin may change it",
	TokenExists:               "there is a token {name:q}; revoke it first, or choose another name",
	TokenRevoked:              "this request has made the token {name:q} before, and that was revoked; send it with a new idempotency key",
	AgentSuperseded:           "a later run of this agent serves cluster {cluster:q}; stop one of them",
	ClusterTaken:              "another agent serves cluster {cluster:q}",
	ClusterHasJobs:            "cluster {cluster:q} has pods of {jobs} jobs; let them finish, or use --force to give them up and queue the jobs again",
	FleetTooLarge:             "the fleet would have {amount} {resource} or more, which is too large; lower the nodes' sizes",
	TooManyResources:          "{resource} is one resource more than the {limit} that a federation may name; use a known one",
	NoSuchQueue:               "there is no queue {queue:q}; apply it first, or pick one from `muster get queues`",
	NotALeaf:                  "{queue:q} has queues below it, and {kind}s go to leaves; name one of those",
	ParentHasJobs:             "queue {queue:q} has {jobs} unfinished jobs, and jobs stay in leaves; let them finish, or cancel them",
	ParentHasReservation:      "queue {queue:q} has the reservation {reservation:q}, and those stay in leaves; delete it first",
	DefaultQueueStays:         "the queue {queue:q} always exists; apply it with a max of 0 to close it",
	QueueHasChildren:          "queue {queue:q} has queues below it; delete those first",
	QueueHasJobs:              "queue {queue:q} has {jobs} unfinished jobs; cancel them first, or use --force",
	QueueHasReservation:       "queue {queue:q} has the reservation {reservation:q}; delete that first",
	ChildGuaranteesTooLarge:   "the queues below {queue:q} are guaranteed {sum}, more than its {field} of {amount}; lower theirs, or raise its {field}",
	ClusterGuaranteesTooLarge: "the guarantees of {queue:q} in clusters add up to {sum}, more than the queue's own {amount}, of which they are part; lower them, or raise that",
	ModelGuaranteesTooLarge:   "the guarantees of {queue:q} of GPU models add up to {sum}, more than the queue's own {amount}, of which they are part; lower them, or raise that",
	TooManyJobsOfOwner:        "{owner} would have more than the limit of {limit} unfinished jobs{tasks:o}; wait for some to end, or cancel them",
	TooManyJobsInQueue:        "queue {queue} would have more than the limit of {limit} unfinished jobs{tasks:o}; wait for some to end, or cancel them",
	JobsOfOwnerTooLarge:       "the jobs of {owner} would reach the limit of {limitMiB} MiB of documents; delete finished ones, or wait until they are pruned",
	TooManyReservations:       "{owner} would have more than the limit of {limit} reservations; delete some, or give one a period in place of many",
	JobDiffers: jobDiffers + "give the new job another name, or cancel this one and apply with --rerun; " +
		"to change only its time limit, queue or parallel, use `muster update`",
	FinishedJobDiffers:      jobDiffers + "it has finished, so apply with --rerun to replace it",
	JobUnfinished:           "job {job:q} is {state}; cancel it first, or use --force",
	NoSuchReservation:       "there is no reservation {reservation:q}; apply it first, or pick one from `muster get reservations`",
	NoSuchStage:             "reservation {reservation:q} has no stage named {stage:q}; name one of its stages, or remove stage",
	ReservationOfOtherQueue: "{reservation:q} is one of queue {reservationQueue:q}, and the job would be in queue {queue:q}; a job must be in its reservation's queue",
	ReservationCannotMove:   "the reservation is in queue {queue:q}, and cannot move; delete it first, or choose another name",
	NoSuchDependency:        "there is no job {job:q} to come after; apply it first, or put it earlier in the file",
	NoSuchTask:              "array {job:q} has no task {index:q}; give an index from 0 to {last}",
	NotAnArray:              "job {job:q} is no array, so it has no tasks and no parallel",
	OnlyWholeArray:          "{job} is a task, and this is only for a whole array; name {array}",
	JobFinished:             "job {job:q} {ended:w}; `muster requeue` runs it again",
	NotFinished:             "job {job:q} has not finished; wait for its end, or cancel it first",
	JobIsInteractive:        "job {job:q} is interactive, and nobody could attach to it again; start a new one with `muster run`",
	JobHasPods:              "job {job:q} has pods, which count against its present queue; suspend it, move it once they are gone, and unsuspend it",
	MayStillRun:             "job {job:q} may still have pods in cluster {cluster}, which is silent; wait until that is heard again, or submit the job anew",
	TimeLimitMeetsHold:      "job {job:q} is protected, and its room is held for job {other}; only an admin can give it more time",
	NoSuchWorkdir:           "the brokers keep no workdir {workdir} of yours; name the folder, so that it is sent again",
	WorkdirsOfOwnerTooLarge: "the workdirs of {owner} would take more than the limit of {limitMiB} MiB; a workdir goes with its last job, " +
		"so remove finished ones with `muster delete job`, or send a smaller folder",
	DependencyLost:        "job {job:q} {field:w}, and that {ended:w}; if the other is still kept, requeue both together, or else submit this one anew",
	RequeueNotAllowed:     "job {job:q} is in queue {queue:q}, which the token may not use; ask an admin to requeue it",
	TimeLimitPassed:       "job {job:q} has run for {ran} already, which is more than {timeLimit}; give a longer time, or cancel the job",
	TimeLimitMeetsBooking: "job {job:q} is protected, and would then be in the way of a reservation; give a shorter time",
	TimeLimitAboveMax:     "the job's time limit would be {timeLimit}, and the maxTimeLimit of queue {queue} is {max}; give a shorter one{finishedJob:o}, or ask an admin",
	PriorityAboveMax:      "the job's priority would be {priority}, and the maxPriority of queue {queue} is {max}; give a lower one{finishedJob:o}, or ask an admin",

	DependencyFailed:   "it {field:w}, and that {ended:w}",
	TooManyTasksFailed: "the array's failed tasks reached its failAfter of {failAfter}",
	Suspended:          "it was suspended",

	DeadlinePassed:         "{time} has passed; give a later one, and mind that a time like +10m counts from the first apply",
	DeadlineBeforeArrival:  "{time} is not after the arrival, {arrival}; give a later one",
	UntilBeforeArrival:     "{time} is not after the next arrival, {arrival}; give a later one",
	PastHorizon:            "{time} is past the horizon of 10 years; give an earlier one",
	WindowShorterThanStage: "the window of {window} is shorter than the longest stage, which takes {needs}; give a later deadline",
	WindowShorterThanAll:   "the window of {window} is shorter than the stages, which take {needs} in all; give a later deadline",
	WindowAlmostOver:       "the window has {window} left in whole seconds, and the reservation takes {needs}; give a later deadline",
	PeriodTooShort:         "{period} is shorter than the window of {window} from arrival to deadline; lengthen it, or narrow the window",
	TooManyOccurrences:     "the reservation would have {occurrences} occurrences, and the limit is {limit}; give an earlier until, or a longer period",
	TooManyWaves: "it takes more than {limit} waves, or {limitInAll} in all occurrences, or too long a search; " +
		"ask for larger gangs, a shorter window or an earlier until",
	BookingTooLarge: "its booking is too large for the brokers to record in one step; " +
		"ask for fewer stages or waves, an earlier until, or the period that the bookings beside it have",
	TooMuchPlanning:    "the reservations up to this one take more than the limit of planning for one request; apply those before it first",
	NoClusterMatches:   "no cluster that takes work matches it; `muster get clusters -o wide` shows them",
	ResourceNotOffered: "no node offers {resource}{nearest:h}; `muster get nodes` shows what they have",
	ModelNotOffered:    "no node has the GPU model {model:q}{nearest:h}; `muster get clusters` shows the models",
	PodTooLarge:        "no node that it may use has the capacity for a pod of {size}; ask for more pods of less",
	GangTooLarge: "{gang} pods of {size} exceed the capacity of the clusters that maxClusters {maxClusters} lets it span, " +
		"which is {room}, of {roomInAll} in all; lower gang, or raise maxClusters",
	NodesBooked:   doesNotFit + "the nodes have too little capacity that is not booked, or held by protected jobs{later:w}",
	StagesApart:   doesNotFit + "there would be a gap between its stages, since capacity is booked{later:w}",
	OverLimit:     doesNotFit + "it is stopped by {limit:w}{later:w}",
	OverAverage:   doesNotFit + "it is stopped by {limit:w}{later:w}",
	OverAllLimits: doesNotFit + "it is stopped by several limits of its queue together{later:w}",

	// Level 1 stores the words of the rest, so test/formats holds them as they are. To reword one, keep the old words for
	// that level.
	Preempted:           "job {job} ({id}) of queue {queue} took its room, {ground:w}",
	Drained:             "{name} was drained",
	Grown:               "it was stopped to start again with {pods} pods, on room that was idle",
	ClusterRemoved:      "cluster {cluster} was removed by force",
	ClusterSilent:       "cluster {cluster} was not heard from for {silence}",
	AgentUnable:         "the agent of cluster {cluster} can no longer run its pods",
	AgentGoneInRestore:  "its agent in cluster {cluster} did not return after a restore",
	StartedLate:         "its pods did not start in time in {clusters}",
	RanPastItsTimeLimit: "it ran past its timeLimit of {timeLimit}",
	ClusterLost:         "capacity was lost in cluster {cluster}",
	NodeLost:            "capacity was lost on node {cluster}/{node}",
	LimitFilled:         "it no longer fits under {limit:w}",
	Displaced:           "capacity was lost, and the older reservation {reservation} took its room",
}

const (
	jobDiffers = "differs from that of the job {job:q} that exists, and only priority may change; "
	doesNotFit = "it does not fit between {start} and {end}: "
	ownShare   = ", since queue {queue} may book only its own guarantee and what no queue is guaranteed"
)

var optional = map[string]string{
	"tasks":       ", since each of the {tasks} tasks counts as one",
	"finishedJob": " in the file of {finishedJob} and apply that with --rerun",
}

// phrases are templates too, by an argument's name and its value.
var phrases = map[string]map[string]string{
	"ground": {
		"Guarantee":      "to get its queue's guarantee back",
		"LocalGuarantee": "to get its queue's guarantee in that cluster back",
		"ModelGuarantee": "to get its queue's guarantee of that GPU model back",
		"Share":          "to even out the queues' shares",
		"Priority":       "since it has a higher priority",
		"UserMax":        "since this job's owner was over the queue's userMax",
		"Loan":           "since this job had passed it while room was held for it",
		"TimeSlice":      "since this job had had its time slice, and far more service",
		"Booking":        "which its reservation had booked",
	},
	"field": {
		"after":        "comes after the success of job {other}",
		"afterAny":     "comes after the end of job {other}",
		"afterFailure": "comes after a failure of job {other}",
	},
	"ended": {"Succeeded": "has succeeded", "Failed": "has failed", "Cancelled": "was cancelled"},
	"limit": {
		"max":                "the max of queue {queue} ({amount})",
		"clusterMax":         "the max of queue {queue} in cluster {cluster} ({amount})",
		"modelMax":           "the max of queue {queue} of GPU model {model} ({amount})",
		"maxReserved":        "the maxReserved of queue {queue} ({amount})",
		"maxReservedAverage": "the maxReservedAverage of queue {queue} ({amount})",
		"guarantees":         "what other queues are guaranteed" + ownShare,
		"clusterGuarantees":  "what other queues are guaranteed in cluster {cluster}" + ownShare,
		"modelGuarantees":    "what other queues are guaranteed of GPU model {model}" + ownShare,
	},
	"later": {
		"never":    "; it would fit at no later time either, so ask for less",
		"deadline": "; the earliest that it would fit is {earliest}, with a later deadline",
		"arrival":  "; the earliest that it would fit is {earliest}, with that as its arrival",
	},
}

// Words returns a cause as a message for people.
func Words(cause *musterv1.Cause) string {
	return fill(templates[Code(cause.GetCode())], cause.GetArgs())
}

func fill(template string, args map[string]string) string {
	return placeholder.ReplaceAllStringFunc(template, func(text string) string {
		match := placeholder.FindStringSubmatch(text)
		name, style := match[1], match[2]
		switch style {
		case "q":
			return strconv.Quote(args[name])
		case "h":
			return suggest.Ask(args[name])
		case "o":
			if args[name] == "" {
				return ""
			}
			return fill(optional[name], args)
		case "w":
			return fill(phrases[name][args[name]], args)
		}
		return args[name]
	})
}

// Worded gives a refusal its message, unless it has one. The refusal may be nil.
func Worded(refusal *musterv1.Refusal) *musterv1.Refusal {
	if refusal != nil && refusal.GetMessage() == "" {
		refusal.Message = Words(refusal.GetCause())
	}
	return refusal
}

// Stored is why an attempt ended or a booking lost its room. Agents say that in words, and so does level 1.
type Stored interface {
	GetCause() *musterv1.Cause
	GetMessage() string
}

// Message returns that for people.
func Message(why Stored) string {
	if why.GetCause() != nil {
		return Words(why.GetCause())
	}
	// An agent's words need not name the node that Apply has found for a failure.
	if outcome, isOutcome := why.(*logv1.Outcome); isOutcome && !strings.Contains(why.GetMessage(), outcome.GetNode()) {
		what, _, _ := strings.Cut(why.GetMessage(), "; ") // Advice may follow.
		return what + ", on node " + outcome.GetNode() + why.GetMessage()[len(what):]
	}
	return why.GetMessage()
}

// WouldPreempt returns what a preview says of a job that would be evicted. A claimant that the preview made has no id.
func WouldPreempt(job, id, queue string, ground logv1.Victim_Ground) string {
	template := "job {job} ({id}) of queue {queue} would take its room, {ground:w}"
	if id == "" {
		template = "job {job} of queue {queue} would take its room, {ground:w}"
	}
	return fill(template, map[string]string{"job": job, "id": id, "queue": queue, "ground": ground.String()})
}
