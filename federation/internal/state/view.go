// Package state is the replicated state of a federation, and the rules by which commands change it.
//
// The leader decides, and this package records. A command comes checked and resolved from package admit, or as a round's plan.
// Apply looks again for conflicts and for room, since the state may have moved on, and writes it down. It reads nothing but the
// state and the command, and runs on every broker and at every restart. So all that it does is part of the stored format, and
// it validates nothing, searches for nothing and knows none of Kubernetes' types.
//
// Records are immutable and live in copy-on-write tables, so a View costs little to take and needs no lock.
package state

import (
	"cmp"
	"iter"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/logv1"
)

// Time is nanoseconds since the Unix epoch. Zero means never.
type Time = timeline.Time

// View is the state at one point of the log.
type View struct {
	// Index counts the commands applied.
	Index           uint64
	Now             Time
	Federation      string
	LeaderSince     Time
	LastJob         JobID
	LastReservation calendar.ID
	// Resources gives each its place in every vector.
	Resources resource.Names
	// Level is the feature level in force.
	Level uint32
	// Epoch is the time of the latest restore from a backup, after which the federation is Paused until it is resumed.
	Epoch  Time
	Paused bool
	// AdminRevoked counts how often the built-in admin's token was.
	AdminRevoked uint32
	// Balanced is when a job was last evicted to even out shares.
	Balanced Time
	// DemandChanged is when a job last came or finished, or a queue or the fleet changed.
	DemandChanged Time
	// CountedFrom is when accounting began.
	CountedFrom Time
	// HalfLife is that with which shares remember past use, or 0 if they do not.
	HalfLife time.Duration
	// roomFreed is the index of the latest command that may have freed room in the calendar.
	roomFreed uint64
	// QueueEdits rises with each change to a queue's document, and Relistings when every record may have been made anew. Like
	// a LineID, they are only for caches.
	QueueEdits, Relistings uint64
	// SetAsideEdits does that for SetAsides.
	SetAsideEdits uint64

	Queues         Table[string, *Queue]
	Clusters       Table[string, *Cluster]
	Nodes          Table[Pair, *Node] // by cluster and name
	Jobs           Table[JobID, *Job]
	receipts       Table[receiptKey, *[]byte]
	Reservations   Table[string, *Reservation]
	Tokens         Table[string, *logv1.TokenRecord]
	TokenOf        Table[string, string] // by hash
	Keys           Table[string, string] // by cluster
	retired        Table[string, bool]   // the hashes of tokens that were revoked or replaced
	dependencies   Table[Dependency, DependencyStatus]
	dependants     Table[Dependency, struct{}] // the same, by the other job
	Strikes        Table[Pair, []Strike]       // by cluster and node, the oldest first
	SetAsides      Table[SetAsideKey, SetAside]
	Workdirs       Table[Pair, Workdir] // by id and owner
	unusedWorkdirs Table[unusedWorkdir, struct{}]
	Hours          Table[HoursKey, []DailyAmounts]
	pastUse        Table[Scope, pastUse]

	// Models follows from Nodes and Jobs.
	Models Table[Segment, ModelTotals]

	// State.putReservation derives these from Reservations.
	Agenda  Table[Appointment, string]
	entries Table[CalendarKey, calendar.Entries]
	broken  Table[string, struct{}]

	// State.store derives the rest from Jobs.
	Names       Table[Pair, JobID] // by owner and name
	lines       Table[*LineKey, Line]
	WithHolds   Table[JobID, *Job] // those that are pending, and have a hold
	Stopping    Table[JobID, *Job] // those that are stopping
	Displaced   Table[JobID, *Job] // the gangs that have lost their place with a node, and have not started again
	Growing     Table[JobID, *Job] // those that run below their full size, and have a growAfter
	loans       Table[loan, struct{}]
	Waiting     Table[Turn, Waiters]          // by the last turn of each record
	prioritized Table[Turn, struct{}]         // those of Waiting that have a priority, in turns that leave it out
	Timers      Table[Timer, struct{}]        // one for each job that has one
	Pieces      Table[JobKey, struct{}]       // by cluster: those that hold room
	booked      Table[JobKey, struct{}]       // by reservation
	Loads       Table[Pair, Load]             // by cluster and node
	ledger      Table[Scope, resource.Vector] // by leaf queue
	owned       Table[string, owned]          // by owner
	taskCounts  Table[JobID, TaskCounts]      // by array
	throttled   Table[throttledTasks, *Job]
	kept        Table[keptTask, struct{}]

	lastLine LineID
	feed     *feed
}

func emptyView() View {
	return View{
		Resources:      resource.NewNames(),
		Queues:         byName[*Queue](),
		Clusters:       byName[*Cluster](),
		Nodes:          newTable[Pair, *Node](Pair.Compare),
		Jobs:           byID[*Job](),
		receipts:       newTable[receiptKey, *[]byte](receiptKey.compare),
		Names:          newTable[Pair, JobID](Pair.Compare),
		lines:          newTable[*LineKey, Line]((*LineKey).Compare),
		Stopping:       byID[*Job](),
		WithHolds:      byID[*Job](),
		Displaced:      byID[*Job](),
		Growing:        byID[*Job](),
		loans:          newTable[loan, struct{}](loan.compare),
		Waiting:        newTable[Turn, Waiters](Turn.compare),
		prioritized:    newTable[Turn, struct{}](Turn.compare),
		Timers:         newTable[Timer, struct{}](Timer.compare),
		Pieces:         newTable[JobKey, struct{}](JobKey.compare),
		booked:         newTable[JobKey, struct{}](JobKey.compare),
		Reservations:   byName[*Reservation](),
		Agenda:         newTable[Appointment, string](Appointment.compare),
		entries:        newTable[CalendarKey, calendar.Entries](CalendarKey.compare),
		broken:         byName[struct{}](),
		Loads:          newTable[Pair, Load](Pair.Compare),
		ledger:         newTable[Scope, resource.Vector](Scope.compare),
		Models:         newTable[Segment, ModelTotals](Segment.Compare),
		Tokens:         byName[*logv1.TokenRecord](),
		TokenOf:        byName[string](),
		Keys:           byName[string](),
		retired:        byName[bool](),
		owned:          byName[owned](),
		Workdirs:       newTable[Pair, Workdir](Pair.Compare),
		unusedWorkdirs: newTable[unusedWorkdir, struct{}](unusedWorkdir.compare),
		Hours:          newTable[HoursKey, []DailyAmounts](HoursKey.compare),
		pastUse:        newTable[Scope, pastUse](Scope.compare),
		dependencies:   newTable[Dependency, DependencyStatus](Dependency.byJob),
		dependants:     newTable[Dependency, struct{}](Dependency.byOther),
		Strikes:        newTable[Pair, []Strike](Pair.Compare),
		SetAsides:      newTable[SetAsideKey, SetAside](SetAsideKey.compare),
		taskCounts:     byID[TaskCounts](),
		throttled:      newTable[throttledTasks, *Job](throttledTasks.compare),
		kept:           newTable[keptTask, struct{}](keptTask.compare),
		feed:           &feed{history: new(history)},
	}
}

// fork returns a copy of v that can be written without touching v.
func (v *View) fork() View {
	f, e := *v, new(edition)
	for _, of := range [...]**edition{
		&f.Queues.edition, &f.Clusters.edition, &f.Nodes.edition, &f.Jobs.edition, &f.receipts.edition, &f.Names.edition,
		&f.lines.edition, &f.WithHolds.edition, &f.Stopping.edition, &f.Waiting.edition, &f.Timers.edition, &f.Pieces.edition,
		&f.booked.edition, &f.Reservations.edition, &f.Agenda.edition, &f.entries.edition, &f.broken.edition, &f.Loads.edition,
		&f.ledger.edition, &f.Tokens.edition, &f.TokenOf.edition, &f.Keys.edition, &f.owned.edition,
		&f.retired.edition, &f.prioritized.edition, &f.Displaced.edition, &f.Growing.edition, &f.loans.edition,
		&f.dependencies.edition, &f.dependants.edition, &f.Strikes.edition, &f.SetAsides.edition, &f.taskCounts.edition,
		&f.throttled.edition, &f.kept.edition, &f.Workdirs.edition, &f.unusedWorkdirs.edition, &f.Models.edition,
		&f.Hours.edition, &f.pastUse.edition,
	} {
		*of = e
	}
	return f
}

// Change is one step in a job's life. Before is nil when it is made, and After when it is removed.
type Change struct{ Before, After *Job }

// Job returns the later version that there is.
func (c Change) Job() *Job { return cmp.Or(c.After, c.Before) }

// IsProgress reports whether all that has happened is that an attempt has come further with its start.
func (c Change) IsProgress() bool {
	goesOn := c.Before.is(Starting) && (c.After.is(Starting) || c.After.is(Running))
	if !goesOn || c.Allocated() != nil {
		return false
	}
	wasUpdated := c.Before.Priority != c.After.Priority || c.Before.Terms != c.After.Terms
	return !wasUpdated && c.Before.Latest().BookedUntil == c.After.Latest().BookedUntil
}

// HasFinished reports whether the job had not finished before, and has now.
func (c Change) HasFinished() bool {
	return c.Before != nil && c.After != nil && !c.Before.State.Finished() && c.After.State.Finished()
}

// Allocated returns the version whose latest attempt took or gave back room, or nil if none did.
func (c Change) Allocated() *Job {
	switch before, after := c.Before.livePieces(), c.After.livePieces(); {
	case after > before:
		return c.After
	case after < before:
		return c.Before
	}
	return nil
}

// A feed links each View to the next by the changes between them. The links point forward, so changes are garbage as
// soon as nobody holds a View from before them, and the state needs no list of its readers.
type feed struct {
	history *history
	changes []Change
	next    *feed
}

// history tells the views of one State from those of another, by its address.
type history struct{ _ byte }

// Follows reports whether v is earlier, or a later View of the same State.
func (v *View) Follows(earlier *View) bool {
	return earlier != nil && earlier.feed.history == v.feed.history && earlier.Index <= v.Index
}

// SharesRecords reports whether v follows an earlier View, and the records and vectors of that still mean the same.
func (v *View) SharesRecords(earlier *View) bool {
	return v.Follows(earlier) && v.Relistings == earlier.Relistings && len(v.Resources) == len(earlier.Resources)
}

// Since yields the changes to jobs after an earlier View, which v must follow.
func (v *View) Since(earlier *View) iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for f := earlier.feed; f != v.feed; f = f.next {
			for _, change := range f.changes {
				if !yield(change) {
					return
				}
			}
		}
	}
}
