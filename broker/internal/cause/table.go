package cause

import (
	"google.golang.org/grpc/codes"

	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	invalid   = musterv1.Refusal_Invalid
	notFound  = musterv1.Refusal_NotFound
	conflict  = musterv1.Refusal_Conflict
	forbidden = musterv1.Refusal_Forbidden
	exhausted = musterv1.Refusal_Exhausted
)

// The caller is not let in, or may not do this.
var (
	NoToken = failure("NoToken", codes.Unauthenticated,
		"the request has no token; send the header `Authorization: Bearer TOKEN`")
	UnknownToken = failure("UnknownToken", codes.Unauthenticated,
		"the broker does not know this token, or it was revoked; ask an admin for one, and check MUSTER_TOKEN")
	ExpiredToken = failure("ExpiredToken", codes.Unauthenticated,
		"the token {token:q} has expired; ask an admin for a new one")
	BrokersOnly = failure("BrokersOnly", codes.Unauthenticated,
		"only brokers may call this")

	RoleTooLow = refusal("RoleTooLow", forbidden, "",
		"the token {token:q} has the role {role}, and {call} takes that of {needs}")
	ViewerSendsFile = failure("RoleTooLow", codes.PermissionDenied,
		"the token has the role {role}, and this call takes that of {needs}")
	OnlyAdminApplies = refusal("AdminOnly", forbidden, "kind",
		"only an admin may apply queues and clusters")
	OnlyAdminDeletes = refusal("AdminOnly", forbidden, "",
		"only an admin may delete queues, clusters and brokers")
	QueueNotAllowed = refusal("QueueNotAllowed", forbidden, "queue",
		"the token {token:q} may not use queue {queue:q}; pick one of {queues:q}, or one below those")
	OutputNotAllowed = refusal("OutputNotAllowed", forbidden, "",
		"job {job:q} belongs to {owner}, and only its owner or an admin may read its output")
	SessionNotAllowed = refusal("SessionNotAllowed", forbidden, "",
		"job {job:q} belongs to {owner}, and only its owner or an admin may connect to its pods")
)

// The request is wrong.
var (
	Malformed = failure("Malformed", codes.InvalidArgument,
		"{problem}")
	NothingSelected = refusal("NothingSelected", invalid, "",
		"nothing is selected; name jobs, a queue or labels")
	NothingNamed = refusal("NothingNamed", invalid, "",
		"nothing is named; give a job, a queue, a cluster, a reservation or a broker")
	BadPageToken = refusal("BadPageToken", invalid, "",
		"{token:q} is not a page token; pass the nextPageToken of the page before")
	NameTwice = refusal("NameTwice", invalid, "name",
		"is that of document {other} too, which says otherwise; rename or remove one")
	DependencyIsLater = refusal("DependencyIsLater", invalid, "",
		"job {job:q} is document {other}, later in the file; move it before the jobs that come after it")
	BadTail = refusal("BadTail", invalid, "tail",
		"{tail} is negative; give a number of lines, or leave it out for all")
	OutputOfArray = refusal("OutputOfArray", invalid, "",
		"job {job:q} is an array, and each of its tasks has output of its own; name one, from {job}:0 to {job}:{last}")
	SessionWithArray = refusal("SessionWithArray", invalid, "",
		"job {job:q} is an array, and each of its tasks has pods of its own; name one, from {job}:0 to {job}:{last}")
	BadSession = refusal("BadSession", invalid, "",
		"the session cannot be opened: {problem}")
	BadWorkdir = refusal("BadWorkdir", invalid, "",
		"the archive cannot be a workdir: {problem}")
	WorkdirIsPath = refusal("WorkdirIsPath", invalid, "workdir",
		"{workdir:q} is a path, and the brokers read no folder themselves; use `muster apply`, or send an archive to PutWorkdir and give its id")
	BadAction = refusal("BadAction", invalid, "",
		"{action} is not an action; give Cordon, Uncordon or Drain")

	NotFound = refusal("NotFound", notFound, "",
		"there is no {kind} {name:q}; `muster get {kind}s` lists them")
	JobJustRemoved = refusal("JobRemoved", notFound, "",
		"job {job:q} has just been removed")
	NoSuchRank = refusal("NoSuchRank", notFound, "",
		"job {job:q} has no rank {rank}; give one from 0 to {last}")
	NoSuchAttempt = refusal("NoSuchAttempt", notFound, "",
		"job {job:q} has no attempt {attempt}; `muster get job {job} -o yaml` lists them")
	NoSuchPage = failure("NoSuchPath", codes.NotFound,
		"there is no such page")
	NoSuchModel = refusal("NotFound", notFound, "",
		"there is no {kind} {name:q}; `muster get clusters` shows the models")
	NoSuchRoute = failure("NoSuchPath", codes.NotFound,
		"Not Found")
)

// The request is past a limit.
var (
	TooFast = refusal("TooFast", exhausted, "",
		"the token {token:q} has made more than the limit of {limit} requests a second; "+
			"slow down, or put many documents in one apply")
	TooManyWatchers = refusal("TooManyWatchers", exhausted, "",
		"the token {token:q} has the limit of {limit} calls that wait or watch; end some, or wait for many jobs in one")
	TooManyFollowed = refusal("TooManyFollowed", exhausted, "",
		"the token {token:q} would follow more than the limit of {limit} jobs and pods in all its calls; end some, or select fewer")
	TooManySessions = refusal("TooManySessions", exhausted, "",
		"the token {token:q} has the limit of {limit} execs and forwarded connections; end some")
	TooManyUploads = refusal("TooManyUploads", exhausted, "",
		"the token {token:q} is sending the limit of {limit} workdirs at once; wait for some, or for two minutes if they were broken off")
	WorkdirTooLarge = refusal("WorkdirTooLarge", exhausted, "",
		"the workdir has more than the limit of {limitMiB} MiB; leave out what the job does not need")
	PlanUnsettled = refusal("PlanUnsettled", exhausted, "",
		"the plan has not settled after the limit of {limit} rounds; plan fewer documents at once")
	TooManyNames = refusal("TooManyNames", invalid, "",
		"the request takes {bytes} bytes, and the limit is {limit}; name fewer things, or select jobs by queue or label")
	RequestTooLarge = failure("RequestTooLarge", codes.ResourceExhausted,
		"the request is larger than the limit of {limitMiB} MiB; split it")
	TooManyDocuments = failure("TooManyDocuments", codes.ResourceExhausted,
		"the request has {documents} documents, and the limit is {limit}; split it")
	TooManyBytes = failure("TooManyBytes", codes.ResourceExhausted,
		"the token {token:q} is sending more than the limit of {limitMiB} MiB at once; send one large file after another")
	TooManyCalls = failure("TooManyCalls", codes.ResourceExhausted,
		"the token {token:q} has the limit of {limit} calls under way; wait for their answers")
	TooManyReports = failure("TooManyReports", codes.ResourceExhausted,
		"the token {token:q} has the limit of {limit} reports under way; wait for their answers, or ask for one with more keys")
)

// The present state stands in the way.
var (
	StopPaused = refusal("Paused", conflict, "",
		"job {job:q} is to stop, but the federation is paused; run `muster resume`")
	StopWithoutNATS = refusal("NoNATS", conflict, "",
		"job {job:q} is to stop, but the leader cannot reach NATS; bring that back, and run this again")
	StopAgentReplaced = refusal("AgentReplaced", conflict, "",
		"job {job:q} is to stop, but the agent that has its pods was replaced; "+
			"bring that back, or run `muster delete job {id} --force`")
	StopAgentSilent = refusal("AgentSilent", conflict, "",
		"job {job:q} is to stop, but the agent that has its pods in cluster {cluster} is silent; "+
			"bring that back, or run `muster delete cluster {cluster} --force`")

	OutputUnreachable = failure("OutputUnreachable", codes.FailedPrecondition,
		"cannot read the output in cluster {cluster}: {problem}")
	JobNotRunning = refusal("JobNotRunning", conflict, "",
		"job {job:q} is {state}, and has no pods that run; `muster explain {job}` says why")
	SessionsOff = refusal("SessionsOff", conflict, "",
		"cluster {cluster} does not have the ability {ability}: {problem}")
	SessionFailed = failure("SessionFailed", codes.FailedPrecondition,
		"in cluster {cluster}: {problem}")
	AgentUnreachable = failure("AgentUnreachable", codes.FailedPrecondition,
		"the agent of cluster {cluster} has stopped or does not answer")
	WorkdirNotStored = failure("WorkdirNotStored", codes.FailedPrecondition,
		"too few brokers can store the workdir: {problem}")
	BackupIncomplete = failure("BackupIncomplete", codes.FailedPrecondition,
		"the backup would lack {problem}; bring back the broker that has it, or delete the jobs that have it")
	NoCredentials = refusal("NoCredentials", conflict, "",
		"{problem}")
	LevelTooLow = refusal("LevelTooLow", conflict, "",
		"{problem}")
	WouldLoseQuorum = refusal("WouldLoseQuorum", conflict, "",
		"without broker {broker}, {up} of {voters} brokers would be up, which is no quorum; "+
			"first add one, or remove those that are down")
)

// No leader has answered, so the caller should send the request again.
var (
	NotJoined = failure("NotJoined", codes.Unavailable,
		"this broker has not joined a federation yet; its log says why")
	NoQuorum = failure("NoQuorum", codes.Unavailable,
		"there is no quorum, so no broker leads; {needs} of the {voters} must be up and reach each other. Running pods carry on")

	LeadPassed = failure("InDoubt", codes.Unavailable,
		"the lead has passed to another broker, and the request may or may not have taken effect")
	LeaderSilent = failure("InDoubt", codes.Unavailable,
		"the leader at {address} does not answer ({problem}), and the request may or may not have taken effect")
	LogFailed = failure("InDoubt", codes.Unavailable,
		"the request may or may not have taken effect: {problem}")

	LeaderIsNew = failure("TryAgain", codes.Unavailable,
		"the leader is new, and has yet to hear from the other brokers; try again")
	LeaderYields = failure("TryAgain", codes.Unavailable,
		"the broker was the leader, and is passing that on; try again")
	LevelMayRise = failure("TryAgain", codes.Unavailable,
		"the feature level may be about to rise; try again")
)

// The leader turns another broker away.
var (
	BrokerNotEmpty = failure("BrokerNotEmpty", codes.FailedPrecondition,
		"it was removed, or its data is another federation's; empty its data directory to have it join")
	BrokerTooOld = failure("BrokerTooOld", codes.FailedPrecondition,
		"they are at feature level {level}, and it supports only {supports}; run a later version")
	AddressTaken = failure("AddressTaken", codes.Unavailable,
		"broker {broker} has the address {address} too; give each its own --advertise")
)
