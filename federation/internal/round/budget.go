package round

import "github.com/muster-sched/muster/federation/internal/state"

// A budget counts what the turns of one round spend on searches, in units of package work.
//
// Searches that fail are the danger, since every round makes them again. So their work is counted by account, and an
// account that has wasted too much has its other jobs put off. An account that has wasted nothing is always searched for:
// however much others waste, its jobs go on starting until one of them is blocked.
//
// An owner has an account in each queue. So one who alone has wasted the round's budget gets only brief searches in the
// other queues.
//
// Searches that find room are bounded too, so that a plan comes soon. The next round goes on where this one has ended.
type budget struct {
	limit          int
	useful, wasted int
	usefulBy       map[account]int
	wastedBy       map[account]int
	wastedByOwner  map[string]int
}

// An account is the jobs of one owner in one leaf queue.
type account struct{ queue, owner string }

func accountOf(terms *state.Terms) account { return account{terms.Queue, terms.Owner} }

const (
	// An account's part of the round's limit is that limit divided by accountsPerBudget.
	accountsPerBudget = 4
	// A brief search may spend so many units. That is enough for most jobs.
	briefSearch = 1 << 13
)

func newBudget(limit int) *budget {
	return &budget{limit: limit, usefulBy: map[account]int{}, wastedBy: map[account]int{}, wastedByOwner: map[string]int{}}
}

// allows reports whether a job of an account may begin a search.
func (b *budget) allows(a account) bool {
	own := b.wastedBy[a]
	if own == 0 {
		return true
	}
	return own <= b.limit/accountsPerBudget && b.wasted <= b.limit
}

// unitsFor returns what one search for a job of an account may spend, given what such a search usually gets.
func (b *budget) unitsFor(a account, usual int) int {
	if b.wastedByOwner[a.owner] > b.limit {
		return min(usual, briefSearch)
	}
	return usual
}

// count adds the work of one turn, which has found the job room or has not.
func (b *budget) count(a account, units int, foundRoom bool) {
	if units == 0 {
		return
	}
	if foundRoom {
		b.useful += units
		b.usefulBy[a] += units
	} else {
		b.wasted += units
		b.wastedBy[a] += units
		b.wastedByOwner[a.owner] += units
	}
}

// hasFoundEnough reports whether the turns that found room have spent so much that the round should end.
func (b *budget) hasFoundEnough() bool { return b.useful > b.limit }

// allowsOvertime reports whether a job of an account may still have its turn once the round has found enough. Without that,
// one account's costly jobs could use up round after round while all others wait.
func (b *budget) allowsOvertime(a account) bool {
	return b.usefulBy[a] <= b.limit/accountsPerBudget && b.useful <= 2*b.limit
}

func (b *budget) spent() int { return b.useful + b.wasted }
