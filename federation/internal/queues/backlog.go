package queues

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Backlog is what a leaf queue uses and waits for. It never changes once it is made, so rounds share it.
type Backlog struct {
	// All has every line, in the order of their keys.
	All []Line
	// Ready has the lines that take turns: those that could ever start, name no reservation, and have a job without a hold.
	// It is a heap by Earlier.
	Ready []Line
	// Booked has, by reservation, the lines that wait for one and could ever start.
	Booked map[string][]Line

	// Pending is what all waiting jobs ask for at full size.
	Pending resource.Vector
	// Demand is the part of Pending that counts towards the ideal: that of the ordinary jobs that could ever start, as far
	// as the limits on owners allow.
	Demand resource.Vector
	// Asked is Demand without regard to those limits.
	Asked resource.Vector
	// Used leaves out the clusters that take no work, as the fleet's capacity does.
	Used resource.Vector
	// UsedIn and DemandIn are by resource, and then by cluster of the fleet.
	UsedIn, DemandIn [][]int64

	// UsedOf has the part of Used on each GPU model. Named has what the lines that count for Demand ask for in sets that name
	// models, by their lists.
	UsedOf map[string]resource.Vector
	Named  map[string]*place.ModelDemand
	// LowestLent is the lowest priority of its attempts that have passed a job which goes before them, or math.MaxInt32.
	LowestLent int32
	// Policy has its order and its time slice.
	Policy state.QueuePolicy
	// MaxGrace is its maxGracePeriod, which may be inherited.
	MaxGrace time.Duration
	// Protected means that the queue's jobs are never evicted.
	Protected bool
	// MindsTime means that some waiting job may use held room only if it ends in time: it has a time limit, or is protected.
	MindsTime bool
}

// Find returns the line that has a key. The backlog must have such a line.
func (b *Backlog) Find(key *state.LineKey) Line {
	i, _ := slices.BinarySearchFunc(b.All, key, func(l Line, key *state.LineKey) int { return l.Key.Compare(key) })
	return b.All[i]
}

// Line is the waiting jobs that have the same terms, from the first one that has not had its turn.
type Line struct {
	// Terms may avoid more nodes than those of the jobs' records, whose key is Key.
	*state.Terms
	Key   *state.LineKey
	Needs *Needs
	// Turn is that job's, and Attempt the number that its next attempt will have.
	Turn    state.Turn
	Attempt int32
	// Service is what each of its jobs counts as having had. It is 0 unless the queue has time slices.
	Service Service
	// Advanced means that earlier jobs of the line have had their turns in this round.
	Advanced bool
	// MayHideOlder means that an older job of a lower priority may stand behind the first.
	MayHideOlder bool
}

// HasJob reports whether some job of the line has yet to have its turn. The jobs with holds have none in their lines.
func (l *Line) HasJob() bool { return l.Attempt > 0 }

// Needs is what is true of a shape whatever the load.
type Needs struct {
	// Shape is shared by all lines of the shape. Each line has its own equal one too, but thousands of those do not stay in the
	// processor's cache.
	Shape *state.Shape
	// Least and Most are its totals at its smallest size and at its full size.
	Least, Most resource.Vector
	// Named has the part of Most whose sets name models, by their lists.
	Named map[string]place.ModelDemand
	// Clusters are those that could take a piece.
	Clusters *ClusterSet
	// NeverFits is the search that failed on the idle fleet, or nil if the shape may fit there.
	NeverFits *place.Search
	// Work is what the search on the idle fleet has spent. Unchecked means that none was made, for want of budget.
	Work      int
	Unchecked bool
}

// ClusterSet says of each cluster of the fleet whether it belongs to the set.
type ClusterSet []bool

// Service is a job's size, as a part of the fleet, times how long it has run.
type Service float64

// ServiceOf returns that of a job of some size, which is a part of WholeFleet.
func ServiceOf(size int64, ran time.Duration) Service { return Service(float64(size) * float64(ran)) }

// compareStanding orders lines by the priority of their first jobs, and then by their service.
func compareStanding(a, b *Line) int {
	if a.Turn.Priority != b.Turn.Priority {
		return cmp.Compare(b.Turn.Priority, a.Turn.Priority)
	}
	return cmp.Compare(a.Service, b.Service)
}

// Earlier orders lines by the priority of their first jobs, then by their service, and then by age.
func Earlier(a, b Line) bool {
	if order := compareStanding(&a, &b); order != 0 {
		return order < 0
	}
	return a.Turn.Job < b.Turn.Job
}

// AdvanceFirst moves the first line of a heap on to its next job. A line that has none leaves the heap.
func AdvanceFirst(v *state.View, lines []Line, less func(a, b Line) bool) []Line {
	first := &lines[0]
	first.Turn, first.Attempt = v.After(first.Turn)
	first.Advanced = true
	return heap.Retop(lines, first.HasJob(), less)
}
