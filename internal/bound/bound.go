// Package bound names the limits on the work of a round and on the size of its caches.
//
// Only a large fleet reaches them. The fault simulation lowers them, so that its small fleets take the same paths.
package bound

// Bound is one such limit.
type Bound int

// The bounds. Their values are in the table below.
const (
	// PlanBytes is about where a plan ends, since it is one log entry. The next round goes on from there.
	PlanBytes Bound = iota
	// RoundWork is the budget, in units of package work, of a round's searches that fail. The jobs of one owner in one queue
	// may spend a quarter of it. The searches that succeed may spend as much again.
	RoundWork
	// IdleWork is the budget of one owner in one queue for the searches that tell which waiting jobs could never fit.
	IdleWork
	// WorkBeforeShortcut is what failed searches of one kind spend in a round, beyond a look at every node, before the
	// round sums up the room that they could find. The jobs that need more than that are then not searched for.
	WorkBeforeShortcut
	// Holds bounds the jobs that have one, since each costs a search in every round.
	Holds
	// Rebookings bounds the reservations that one plan has booked again, which is slow.
	Rebookings
	// CarefulWork is how many pods a round's searches for victims may look at before the others are hasty. A storm of
	// evictions then costs a few more victims, and does not hold up the jobs that have room.
	CarefulWork
	// BalancingWork is how many pods a round may look at before it begins no more searches for balancing.
	BalancingWork
	// ComparedNodes is how many nodes a search for victims compares beyond those that it needs. It looks further only if
	// it fails.
	ComparedNodes
	// RetriedVictims is up to how many victims a search tries to place the job anew without each one. Of more, it first
	// drops the cheapest.
	RetriedVictims
	// LookAhead is how many nodes of a pool on which a pod would do harm a search looks at before it takes such ones.
	LookAhead
	// CoverSeeds is around how many clusters of each network a gang that spreads is tried.
	CoverSeeds
	// FlowWork bounds the edges that the flow solver looks at.
	FlowWork
	// CachedOffers and CachedNeeds are how many shapes those caches hold before they start again. Nothing tells them
	// which shapes are gone.
	CachedOffers
	CachedNeeds

	// Count is the number of bounds.
	Count
)

var table = [Count]struct {
	name  string
	value int
}{
	PlanBytes:          {"the size of a plan", 256 << 10},
	RoundWork:          {"the work of a round", 1 << 21},
	IdleWork:           {"searches of the idle fleet", 1 << 21},
	WorkBeforeShortcut: {"failed searches before a shortcut", 1 << 13},
	Holds:              {"holds", 16},
	Rebookings:         {"rebookings in a plan", 8},
	CarefulWork:        {"careful searches for victims", 10_000},
	BalancingWork:      {"searches for balancing", 100_000},
	ComparedNodes:      {"nodes compared for victims", 128},
	RetriedVictims:     {"victims retried one by one", 32},
	LookAhead:          {"harmful nodes looked at", 32},
	CoverSeeds:         {"clusters tried for a spread", 8},
	FlowWork:           {"the flow's work", 4_000_000},
	CachedOffers:       {"cached offers", 4096},
	CachedNeeds:        {"cached needs of shapes", 1 << 16},
}

func (b Bound) String() string { return table[b].name }

// Lowered holds the bounds that a test has lowered. Nil, as in production, has none.
type Lowered struct {
	values  map[Bound]int
	reached func(Bound)
}

// Lower gives some bounds other values, and has reached called whenever the scheduler reaches one of them.
func Lower(values map[Bound]int, reached func(Bound)) *Lowered { return &Lowered{values, reached} }

// Attach gives a *federation.Settings lowered bounds. Package federation sets it.
var Attach func(settings any, lowered *Lowered)

// Value returns the one that is in force.
func (l *Lowered) Value(b Bound) int {
	if l == nil {
		return table[b].value
	}
	if value, lowered := l.values[b]; lowered {
		return value
	}
	return table[b].value
}

// Reached notes that a bound has made a difference.
func (l *Lowered) Reached(b Bound) {
	if l == nil {
		return
	}
	if _, lowered := l.values[b]; lowered {
		l.reached(b)
	}
}
