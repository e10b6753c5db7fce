package api

import (
	"context"
	"sync"

	"golang.org/x/time/rate"

	"github.com/muster-sched/muster/proto/musterv1"
)

// So many of one token's writes are served at once, and one of its reads, which cost far more. Its others wait, and so
// stand in nobody else's way.
const writesAtOnce = 16

// Limits are for any one token, or request.
type Limits struct {
	// Documents bounds those of one Apply.
	Documents int
	// OwnerJobs and QueueJobs bound the unfinished ones.
	OwnerJobs, QueueJobs int
	// Rate is in requests a second. Twice as many may come at once.
	Rate int
	// Watchers bounds the calls that wait or stream.
	Watchers int
}

type gates struct {
	Limits
	byToken sync.Map // of *gate
}

type gate struct {
	rate  *rate.Limiter
	lanes [manners]chan struct{}
}

// enter returns when a token's call may go on, with a function to call when it has ended.
func (gs *gates) enter(ctx context.Context, token string, m manner) (leave func(), err error) {
	value, known := gs.byToken.Load(token)
	if !known {
		value, _ = gs.byToken.LoadOrStore(token, &gate{rate.NewLimiter(rate.Limit(gs.Rate), 2*gs.Rate), [manners]chan struct{}{
			reads: make(chan struct{}, 1), audited: make(chan struct{}, writesAtOnce), watches: make(chan struct{}, gs.Watchers),
		}})
	}
	g, _ := value.(*gate)
	if !g.rate.Allow() {
		return nil, refuse(musterv1.Refusal_Exhausted, "the token %q has made more than the limit of %d requests a second; slow down, or put many documents in one apply", token, gs.Rate)
	}
	if m != watches {
		select {
		case g.lanes[m] <- struct{}{}:
			return func() { <-g.lanes[m] }, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	select {
	case g.lanes[m] <- struct{}{}:
		return func() { <-g.lanes[m] }, nil
	default:
		return nil, refuse(musterv1.Refusal_Exhausted, "the token %q has the limit of %d calls that wait or watch; end some, or wait for many jobs in one", token, gs.Watchers)
	}
}
