package api

import (
	"context"
	"sync"
)

// A lane lets one request through at a time, for work that takes long. Callers take turns, however many requests each has waiting.
type lane struct {
	inside chan struct{}

	mu sync.Mutex
	// callers has those with a request that waits or is inside.
	callers map[string]*laneCaller
}

type laneCaller struct {
	// first is held by the caller's one request that may wait for the lane itself.
	first    chan struct{}
	requests int
}

func newLane() *lane {
	return &lane{inside: make(chan struct{}, 1), callers: map[string]*laneCaller{}}
}

// run calls work in the caller's turn, unless ctx ends first.
func (l *lane) run(ctx context.Context, caller string, work func() error) error {
	own := l.arrive(caller)
	defer l.depart(caller)
	return holding(ctx, own.first, func() error { return holding(ctx, l.inside, work) })
}

func (l *lane) arrive(caller string) *laneCaller {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers[caller] == nil {
		l.callers[caller] = &laneCaller{first: make(chan struct{}, 1)}
	}
	l.callers[caller].requests++
	return l.callers[caller]
}

func (l *lane) depart(caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.callers[caller].requests--
	if l.callers[caller].requests == 0 {
		delete(l.callers, caller)
	}
}

// holding calls work with a channel's one place taken. A channel serves those who wait for it in order.
func holding(ctx context.Context, place chan struct{}, work func() error) error {
	select {
	case place <- struct{}{}:
		defer func() { <-place }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
