// Package level says which feature level each part of the stored format needs.
//
// The level in force is in the log, and rises once every broker supports a higher one. Until then, brokers of two versions
// apply the same log, so a newer one must write and do exactly what the older one would. That takes two things:
//
//   - A rule of Apply that changes holds only from its level on. It reads one of the constants here.
//   - A field or an enum value that is new in the log stands in the table here. Until then, a request that has it is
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
)

// added has the fields and enum values of commands and records that the first release lacks.
var added = map[protoreflect.FullName]uint32{
	"muster.log.v1.Command.checkpoint":       Checkpoints,
	"muster.log.v1.Join.abilities":           Abilities,
	"muster.log.v1.ClusterRecord.abilities":  Abilities,
	"muster.log.v1.Abilities.all":            Abilities,
	"muster.log.v1.Abilities.Unknown":        Abilities,
	"muster.log.v1.Abilities.HostCommands":   Abilities,
	"muster.log.v1.Abilities.Images":         Abilities,
	"muster.log.v1.Abilities.DefaultNetwork": Abilities,
	"muster.log.v1.JobRecord.booked_place":   BookedPlaces,
	"muster.log.v1.Record.retired_token":     RetiredTokens,
	"muster.log.v1.Outcome.cause":            Codes,
	"muster.log.v1.SeriesRecord.lost_to":     Codes,
	"muster.v1.Refusal.cause":                Codes,
	"muster.v1.Cause.code":                   Codes,
	"muster.v1.Cause.args":                   Codes,
	"muster.v1.Cause.ArgsEntry.key":          Codes,
	"muster.v1.Cause.ArgsEntry.value":        Codes,

	"muster.log.v1.Submit.max_owner_mib":          OwnerLimits,
	"muster.log.v1.Submit.max_owner_reservations": OwnerLimits,

	"muster.log.v1.Command.admitted":            Admission,
	"muster.log.v1.Command.refusal":             Admission,
	"muster.log.v1.Submit.resolutions":          Admission,
	"muster.log.v1.Resolution.document":         Admission,
	"muster.log.v1.Resolution.overlays":         Admission,
	"muster.log.v1.Resolution.series":           Admission,
	"muster.log.v1.Resolution.replaces":         Admission,
	"muster.log.v1.Resolution.warning":          Admission,
	"muster.log.v1.Resolution.slot":             Admission,
	"muster.log.v1.Overlay.pod_set":             Admission,
	"muster.log.v1.Overlay.requests":            Admission,
	"muster.log.v1.Overlay.RequestsEntry.key":   Admission,
	"muster.log.v1.Overlay.RequestsEntry.value": Admission,
	"muster.log.v1.Overlay.tolerations":         Admission,
	"muster.log.v1.Toleration.key":              Admission,
	"muster.log.v1.Toleration.value":            Admission,
	"muster.log.v1.Toleration.any_value":        Admission,
	"muster.log.v1.Toleration.effect":           Admission,
	"muster.log.v1.Plan.rebookings":             Admission,
	"muster.log.v1.Rebooking.reservation":       Admission,
	"muster.log.v1.Rebooking.id":                Admission,
	"muster.log.v1.Rebooking.planned_at":        Admission,
	"muster.log.v1.Rebooking.result":            Admission,
	"muster.log.v1.Rebooking.series":            Admission,
	"muster.log.v1.Rebooking.Broken":            Admission,
	"muster.log.v1.Rebooking.Booked":            Admission,
	"muster.log.v1.Rebooking.Displacing":        Admission,
	"muster.log.v1.Rebooking.Halved":            Admission,
	"muster.log.v1.HeaderRecord.room_freed":     Admission,
	"muster.log.v1.JobRecord.overlays":          Admission,

	"muster.v1.Cluster.kubernetes":                 PodOptions,
	"muster.v1.PodPolicy.allow":                    PodOptions,
	"muster.v1.PodPolicy.defaults":                 PodOptions,
	"muster.v1.PodAllowance.queues":                PodOptions,
	"muster.v1.PodAllowance.service_accounts":      PodOptions,
	"muster.v1.PodAllowance.annotations":           PodOptions,
	"muster.v1.PodAllowance.labels":                PodOptions,
	"muster.v1.PodAllowance.runtime_classes":       PodOptions,
	"muster.v1.PodAllowance.capabilities":          PodOptions,
	"muster.v1.PodAllowance.host_paths":            PodOptions,
	"muster.v1.PodDefaults.runtime_class_name":     PodOptions,
	"muster.v1.PodDefaults.annotations":            PodOptions,
	"muster.v1.PodDefaults.AnnotationsEntry.key":   PodOptions,
	"muster.v1.PodDefaults.AnnotationsEntry.value": PodOptions,
	"muster.v1.PodDefaults.labels":                 PodOptions,
	"muster.v1.PodDefaults.LabelsEntry.key":        PodOptions,
	"muster.v1.PodDefaults.LabelsEntry.value":      PodOptions,
	"muster.v1.PodDefaults.limit_memory":           PodOptions,
	"muster.v1.PodSet.optional_labels":             PodOptions,
	"muster.v1.PodSet.OptionalLabelsEntry.key":     PodOptions,
	"muster.v1.PodSet.OptionalLabelsEntry.value":   PodOptions,
	"muster.log.v1.Overlay.node_affinity":          PodOptions,
	"muster.log.v1.Overlay.privileges":             PodOptions,
	"muster.log.v1.Overlay.needs":                  PodOptions,
	"muster.log.v1.NodeTerm.requirements":          PodOptions,
	"muster.log.v1.LabelRequirement.key":           PodOptions,
	"muster.log.v1.LabelRequirement.values":        PodOptions,
	"muster.log.v1.LabelRequirement.negated":       PodOptions,
	"muster.log.v1.Privilege.kind":                 PodOptions,
	"muster.log.v1.Privilege.name":                 PodOptions,
	"muster.log.v1.Privilege.ServiceAccount":       PodOptions,
	"muster.log.v1.Privilege.Annotation":           PodOptions,
	"muster.log.v1.Privilege.Label":                PodOptions,
	"muster.log.v1.Privilege.RuntimeClass":         PodOptions,
	"muster.log.v1.Privilege.Capability":           PodOptions,
	"muster.log.v1.Privilege.HostPath":             PodOptions,
	"muster.log.v1.Abilities.PodOptions":           PodOptions,
	"muster.log.v1.Abilities.HostPaths":            PodOptions,
	"muster.log.v1.Abilities.Capabilities":         PodOptions,
	"muster.log.v1.Abilities.Sandbox":              PodOptions,
	"muster.log.v1.Abilities.GraceCuts":            GraceLimits,
	"muster.log.v1.Abilities.Events":               PodOptions,
	"muster.log.v1.Abilities.DynamicResources":     PodOptions,

	"muster.log.v1.Outcome.node":   AvoidedNodes,
	"muster.v1.Refusal.others":     AllFaults,
	"muster.v1.Refusal.incomplete": AllFaults,

	"muster.v1.Queue.max_grace_period":          GraceLimits,
	"muster.log.v1.Cancel.now":                  GraceLimits,
	"muster.v1.Job.grow_after":                  Resizing,
	"muster.log.v1.Plan.growths":                Resizing,
	"muster.log.v1.Growth.job":                  Resizing,
	"muster.log.v1.Growth.attempt":              Resizing,
	"muster.log.v1.Growth.slots":                Resizing,
	"muster.log.v1.Victim.comeback":             Resizing,
	"muster.log.v1.HoldRecord.resize":           Resizing,
	"muster.log.v1.Placement.Resized":           Resizing,
	"muster.log.v1.Outcome.Resized":             Resizing,
	"muster.log.v1.Placement.lent":              Loans,
	"muster.log.v1.AttemptRecord.lent":          Loans,
	"muster.log.v1.HeaderRecord.demand_changed": DemandChanges,
}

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
