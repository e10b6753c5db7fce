// Package level says which feature level each part of the stored format needs.
//
// The level in force is in the log, and rises once every broker supports a higher one. Until then, brokers of two versions
// apply the same log, so a newer one must write and do exactly what the older one would. That takes two things:
//
//   - A rule of Apply that changes holds only from its level on. It reads one of the constants here.
//   - A field or an enum value that is new in the log stands in the table of added.go. Until then, a request that has it is
//     refused, and it is stripped from what agents say. A Planner must not write it.
package level

import (
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// First is the level of the first release. A log that has not been raised yet is at 0, with the same rules.
	First = 1
	// Supported is the highest level whose rules this version knows.
	Supported = 2
)

// The level at which each feature begins.
const (
	// Checkpoints has brokers compare their states.
	Checkpoints = 2
	// Abilities has the log record what each agent can do.
	Abilities = 2
	// RetiredTokens keeps a revoked token from being made again.
	RetiredTokens = 2
	// OwnSlots lets a protected job start in its own slot, whatever else is booked on its nodes meanwhile.
	OwnSlots = 2
	// BookedPods has bookings count against their nodes' pod slots.
	BookedPods = 2
	// BookedPlaces has the state keep the place of a job that waits for its reservation's slot.
	BookedPlaces = 2
	// Codes stores why a request was refused, an attempt ended or a booking lost its room, as a code with arguments.
	Codes = 2
	// Admission has the leader check and resolve commands and plan reservations, and Apply only record what comes of that.
	Admission = 2
	// OfferedResources lets only nodes and queues name new resources, and lists the resources by their scarcity.
	OfferedResources = 2
	// OwnerLimits bounds the bytes of an owner's jobs, and the number of its reservations.
	OwnerLimits = 2
	// PodOptions has clusters' policies for pods, and the fields of an overlay that the first release refused.
	PodOptions = 2
	// AvoidedNodes has a job keep off the node that refused it, and not out of that node's whole cluster.
	AvoidedNodes = 2
	// AllFaults lets a refusal name several faults.
	AllFaults = 2
	// GraceLimits bounds the grace period of an attempt that is evicted, or cancelled at once.
	GraceLimits = 2
	// Resizing has elastic jobs start again smaller or larger, in room that is kept for them.
	Resizing = 2
	// Loans has the log record which attempts have passed a job that goes before them.
	Loans = 2
	// DemandChanges has the state record when demand last changed.
	DemandChanges = 2
	// QuotaReviews has an edit of a guarantee or of maxReserved take their room from the bookings that rested on it.
	QuotaReviews = 2
	// Arrays has jobs of many tasks.
	Arrays = 2
	// Dependencies has jobs wait for others.
	Dependencies = 2
	// Launchers lets a pod set end its job, and has the log carry every rank's address.
	Launchers = 2
	// JobChanges lets users update, suspend and requeue jobs.
	JobChanges = 2
	// BadNodes has the state record where jobs fail, and has their retries back off.
	BadNodes = 2
	// JobOptions has a job's onTimeLimit and cluster, and days in durations.
	JobOptions = 2
	// Workdirs has the state record the folders that jobs start in, and pod sets have a chdir.
	Workdirs = 2
	// Sessions has interactive jobs, exec and port forwards.
	Sessions = 2
	// GPUModels has nodes state a model, and pod sets, stages and quotas name models.
	GPUModels = 2
	// Accounting has the state record resource-hours, past use and a half-life.
	Accounting = 2
	// QueuePolicies has a queue's limits on its jobs' time and priority, its order and its time slices.
	QueuePolicies = 2
)

// unknown is the level of what only a later version knows.
const unknown = Supported + 1

// OfValue returns the level that an enum value needs.
func OfValue(value protoreflect.Enum) uint32 { return ofNumber(value.Descriptor(), value.Number()) }

func ofNumber(enum protoreflect.EnumDescriptor, number protoreflect.EnumNumber) uint32 {
	value := enum.Values().ByNumber(number)
	if value == nil {
		return unknown
	}
	return max(First, added[value.FullName()])
}

// Broker is one as its leader knows it.
type Broker struct {
	Name string
	// Supports is the highest level that it supports, or 0 if it has not been heard lately.
	Supports uint32
}

// Common returns the highest level that all the brokers support.
func Common(brokers []Broker) uint32 {
	common := uint32(Supported)
	for _, b := range brokers {
		common = min(common, b.Supports)
	}
	return common
}
