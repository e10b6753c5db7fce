// Package cause names why a command was refused, an attempt was stopped or a booking lost its room.
//
// A cause is a code with arguments. The state stores those, and programs read them, so neither a code nor the name of an
// argument ever changes. The words for people are made from them at the edge, and are free to change.
package cause

import (
	"fmt"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Code is the stable name of a cause.
type Code string

// Args are a cause's values, by name. Each is kept as fmt.Sprint writes it.
type Args map[string]any

// Why Apply refuses a command.
const (
	UnknownCommand            Code = "UnknownCommand"
	Outdated                  Code = "Outdated"
	NotFound                  Code = "NotFound"
	NothingNamed              Code = "NothingNamed"
	NotOwner                  Code = "NotOwner"
	TokenExists               Code = "TokenExists"
	TokenRevoked              Code = "TokenRevoked"
	AgentSuperseded           Code = "AgentSuperseded"
	ClusterTaken              Code = "ClusterTaken"
	ClusterHasJobs            Code = "ClusterHasJobs"
	FleetTooLarge             Code = "FleetTooLarge"
	TooManyResources          Code = "TooManyResources"
	NoSuchQueue               Code = "NoSuchQueue"
	NotALeaf                  Code = "NotALeaf"
	ParentHasJobs             Code = "ParentHasJobs"
	ParentHasReservation      Code = "ParentHasReservation"
	DefaultQueueStays         Code = "DefaultQueueStays"
	QueueHasChildren          Code = "QueueHasChildren"
	QueueHasJobs              Code = "QueueHasJobs"
	QueueHasReservation       Code = "QueueHasReservation"
	ChildGuaranteesTooLarge   Code = "ChildGuaranteesTooLarge"
	ClusterGuaranteesTooLarge Code = "ClusterGuaranteesTooLarge"
	ModelGuaranteesTooLarge   Code = "ModelGuaranteesTooLarge"
	TooManyJobsOfOwner        Code = "TooManyJobsOfOwner"
	TooManyJobsInQueue        Code = "TooManyJobsInQueue"
	JobsOfOwnerTooLarge       Code = "JobsOfOwnerTooLarge"
	TooManyReservations       Code = "TooManyReservations"
	JobDiffers                Code = "JobDiffers"
	FinishedJobDiffers        Code = "FinishedJobDiffers"
	JobUnfinished             Code = "JobUnfinished"
	NoSuchReservation         Code = "NoSuchReservation"
	NoSuchStage               Code = "NoSuchStage"
	ReservationOfOtherQueue   Code = "ReservationOfOtherQueue"
	ReservationCannotMove     Code = "ReservationCannotMove"
	NoSuchDependency          Code = "NoSuchDependency"
	NoSuchTask                Code = "NoSuchTask"
	NotAnArray                Code = "NotAnArray"
	OnlyWholeArray            Code = "OnlyWholeArray"
	JobFinished               Code = "JobFinished"
	NotFinished               Code = "NotFinished"
	JobHasPods                Code = "JobHasPods"
	JobIsInteractive          Code = "JobIsInteractive"
	MayStillRun               Code = "MayStillRun"
	TimeLimitMeetsHold        Code = "TimeLimitMeetsHold"
	NoSuchWorkdir             Code = "NoSuchWorkdir"
	WorkdirsOfOwnerTooLarge   Code = "WorkdirsOfOwnerTooLarge"
	DependencyLost            Code = "DependencyLost"
	RequeueNotAllowed         Code = "RequeueNotAllowed"
	TimeLimitPassed           Code = "TimeLimitPassed"
	TimeLimitMeetsBooking     Code = "TimeLimitMeetsBooking"
	TimeLimitAboveMax         Code = "TimeLimitAboveMax"
	PriorityAboveMax          Code = "PriorityAboveMax"
)

// Why the leader refuses to admit a command.
const (
	// InvalidField is any fault that a document has by itself. The refusal's field and message say which. For an unknown
	// field of a Kubernetes overlay, its argument knownFields lists the right ones, with commas between them.
	InvalidField           Code = "InvalidField"
	DeadlinePassed         Code = "DeadlinePassed"
	DeadlineBeforeArrival  Code = "DeadlineBeforeArrival"
	UntilBeforeArrival     Code = "UntilBeforeArrival"
	PastHorizon            Code = "PastHorizon"
	WindowShorterThanStage Code = "WindowShorterThanStage"
	WindowShorterThanAll   Code = "WindowShorterThanAllStages"
	WindowAlmostOver       Code = "WindowAlmostOver"
	PeriodTooShort         Code = "PeriodTooShort"
	TooManyOccurrences     Code = "TooManyOccurrences"
	TooManyWaves           Code = "TooManyWaves"
	BookingTooLarge        Code = "BookingTooLarge"
	TooMuchPlanning        Code = "TooMuchPlanning"
	NoClusterMatches       Code = "NoClusterMatches"
	ResourceNotOffered     Code = "ResourceNotOffered"
	ModelNotOffered        Code = "ModelNotOffered"
	PodTooLarge            Code = "PodTooLarge"
	GangTooLarge           Code = "GangTooLarge"
	// These refuse a reservation that does not fit its window, by what is in its way.
	NodesBooked   Code = "NodesBooked"
	StagesApart   Code = "StagesApart"
	OverLimit     Code = "OverLimit"
	OverAverage   Code = "OverAverage"
	OverAllLimits Code = "OverSeveralLimits"
)

// Why Apply stops an attempt.
const (
	Preempted           Code = "Preempted"
	Drained             Code = "Drained"
	Grown               Code = "Grown"
	ClusterRemoved      Code = "ClusterRemoved"
	ClusterSilent       Code = "ClusterSilent"
	AgentUnable         Code = "AgentUnable"
	AgentGoneInRestore  Code = "AgentGoneInRestore"
	StartedLate         Code = "StartedLate"
	RanPastItsTimeLimit Code = "TimeLimit"
	Suspended           Code = "Suspended"
)

// Why Apply cancels a job.
const (
	DependencyFailed   Code = "DependencyFailed"
	TooManyTasksFailed Code = "TooManyTasksFailed"
)

// Why a booking loses its room.
const (
	ClusterLost Code = "ClusterLost"
	NodeLost    Code = "NodeLost"
	LimitFilled Code = "LimitFilled"
	Displaced   Code = "Displaced"
)

// With returns the cause that has the code and some arguments.
func (c Code) With(args Args) *musterv1.Cause {
	cause := &musterv1.Cause{Code: string(c), Args: make(map[string]string, len(args))}
	for name, value := range args {
		cause.Args[name] = fmt.Sprint(value)
	}
	return cause
}

// Is reports whether a cause, which may be nil, has the code.
func (c Code) Is(cause *musterv1.Cause) bool { return cause.GetCode() == string(c) }

// Invalid refuses a request that is wrong in a field, or with the empty name as a whole.
func (c Code) Invalid(field string, args Args) *musterv1.Refusal {
	return c.Refusal(musterv1.Refusal_Invalid, field, args)
}

// Conflict refuses a request that the present state forbids.
func (c Code) Conflict(field string, args Args) *musterv1.Refusal {
	return c.Refusal(musterv1.Refusal_Conflict, field, args)
}

// Exhausted refuses a request that is past a limit.
func (c Code) Exhausted(args Args) *musterv1.Refusal {
	return c.Refusal(musterv1.Refusal_Exhausted, "", args)
}

// Refusal returns one of any kind. It has no message yet: see Worded.
func (c Code) Refusal(kind musterv1.Refusal_Kind, field string, args Args) *musterv1.Refusal {
	return &musterv1.Refusal{Kind: kind, Field: field, Cause: c.With(args)}
}
