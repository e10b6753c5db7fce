package cache

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A searchKey is all that a search depends on, beside the room.
type searchKey struct {
	queue, owner, shape string
	budget              int
}

// An abandonedSearch is one that ran out of budget, and found nothing.
type abandonedSearch struct {
	search *place.Search
	spent  int
}

// Largest searches the room for a request's largest placement, and returns nil for that if it finds none. The request must
// have a budget.
//
// A search that has run out of budget is not made again on the very same room, which is the View's until the round first
// changes it. The request's budget is charged all the same, so the round goes on as it would with a new Cache.
func (c *Cache) Largest(request *place.Request) ([]*state.Assignment, *place.Search) {
	budget := request.Budget
	key := searchKey{request.Queue, request.Owner, request.Shape.Key, budget.Left()}
	seesOnlyTheView := !c.roomChanged && request.Booked == nil
	if known, ok := c.abandoned[key]; ok && seesOnlyTheView {
		budget.Spend(known.spent)
		return nil, known.search
	}
	spentBefore := budget.Spent()
	search := c.room.Search(request)
	assignments := search.Largest()
	if assignments == nil && search.Exhausted() && seesOnlyTheView {
		if c.abandoned == nil {
			c.abandoned = map[searchKey]abandonedSearch{}
		}
		c.abandoned[key] = abandonedSearch{search, budget.Spent() - spentBefore}
	}
	return assignments, search
}
