package api

import (
	"context"
	"sync"

	"golang.org/x/time/rate"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/inflight"
)

// These limits are for any one token, and have no setting.
const (
	writesAtOnce = 16
	// Reads cost far more than writes.
	readsAtOnce = 1
	// An agent answers requests for output one after another, over the connection that carries its heartbeats. So a
	// token may have only this many before it.
	fetchesAtOnce = 16
	// A call keeps a little memory for each job that it waits for, and each pod whose output it reads.
	maxFollowed = 10_000_000
	// Each session may hold some MiB that are on their way.
	sessionsAtOnce = 128
	// A cluster's agent may be fetching so many workdirs.
	downloadsAtOnce = 16
	// At least this many calls may wait for their turns.
	minWaitingCalls = 10_000
)

// Limits are for any one token, or request.
type Limits struct {
	// Documents bounds those of one Apply.
	Documents int
	// OwnerJobs and QueueJobs bound the unfinished ones.
	OwnerJobs, QueueJobs int
	// OwnerMiB bounds the documents of all of an owner's jobs together, and OwnerReservations its reservations.
	OwnerMiB, OwnerReservations int
	// WorkdirMiB bounds the files of one workdir, and OwnerWorkdirMiB all of an owner's archives together.
	WorkdirMiB, OwnerWorkdirMiB int
	// Rate is in requests a second. Twice as many may come at once.
	Rate int
	// Watchers bounds the calls that wait or stream.
	Watchers int
}

// CallsAtOnce returns how many calls of all kinds one token may have under way.
func (l Limits) CallsAtOnce() int { return l.Watchers + max(2*l.Rate, minWaitingCalls) }

// A limiter keeps each token's calls out of the other tokens' way.
type limiter struct {
	perSecond int
	rates     sync.Map // of *rate.Limiter, by token

	// Each call takes a unit of one of these, by its class.
	reads, writes, watchers, sessions *inflight.Limit
	// A token's watchers take turns at whatever costs more with more jobs or pods, so together they use one core at most.
	watcherWork *inflight.Limit
	// followed counts the jobs and pods of a token's watchers.
	followed *inflight.Limit
	// fetches counts requests for output, by token and cluster.
	fetches *inflight.Limit
	// downloads counts the workdirs that are on their way to agents, by cluster.
	downloads *inflight.Limit
	// A command that selects jobs by queue or label has Apply look at every job, while all other commands wait. So a
	// token's take turns.
	scans *inflight.Limit
}

func newLimiter(limits Limits) *limiter {
	return &limiter{
		perSecond:   limits.Rate,
		reads:       inflight.NewLimit(readsAtOnce),
		writes:      inflight.NewLimit(writesAtOnce),
		watchers:    inflight.NewLimit(limits.Watchers),
		sessions:    inflight.NewLimit(sessionsAtOnce),
		watcherWork: inflight.NewLimit(1),
		followed:    inflight.NewLimit(maxFollowed),
		fetches:     inflight.NewLimit(fetchesAtOnce),
		downloads:   inflight.NewLimit(downloadsAtOnce),
		scans:       inflight.NewLimit(1),
	}
}

// enter returns when a token's call may go on, with a function to call when it has ended.
func (l *limiter) enter(ctx context.Context, token string, class class) (leave func(), _ error) {
	if !l.rateOf(token).Allow() {
		return nil, cause.TooFast.Err(cause.Args{"token": token, "limit": l.perSecond})
	}
	if class == watches {
		// A watcher may last for ever, so none waits for another to end.
		if !l.watchers.TryTake(token, 1) {
			return nil, cause.TooManyWatchers.Err(cause.Args{"token": token, "limit": l.watchers.Size()})
		}
		return func() { l.watchers.Return(token, 1) }, nil
	}
	if class == connects {
		if !l.sessions.TryTake(token, 1) {
			return nil, cause.TooManySessions.Err(cause.Args{"token": token, "limit": l.sessions.Size()})
		}
		return func() { l.sessions.Return(token, 1) }, nil
	}
	turns := l.reads
	if class == audited {
		turns = l.writes
	}
	if err := turns.Take(ctx, token); err != nil {
		return nil, err
	}
	return func() { turns.Return(token, 1) }, nil
}

func (l *limiter) rateOf(token string) *rate.Limiter {
	value, known := l.rates.Load(token)
	if !known {
		value, _ = l.rates.LoadOrStore(token, rate.NewLimiter(rate.Limit(l.perSecond), 2*l.perSecond))
	}
	limiter, _ := value.(*rate.Limiter)
	return limiter
}

// inTurn does a piece of a watcher's work, when no other watcher of the caller's does.
func (l *limiter) inTurn(ctx context.Context, work func() error) error {
	return l.watcherWork.Do(ctx, auth.From(ctx).GetName(), work)
}

// follow counts n jobs or pods against the caller's limit, until stop is called. A call that is alone may have any number.
func (l *limiter) follow(ctx context.Context, n int) (stop func(), _ error) {
	token := auth.From(ctx).GetName()
	n = min(n, l.followed.Size())
	if !l.followed.TryTake(token, n) {
		return nil, cause.TooManyFollowed.Err(cause.Args{"token": token, "limit": l.followed.Size()})
	}
	return func() { l.followed.Return(token, n) }, nil
}
