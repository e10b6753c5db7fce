// Package inflight bounds how much of something each caller has under way at once, such as calls, bytes or awaited jobs.
// A caller that is at its limit stands only in its own way.
package inflight

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A Limit is the same for every key, and counts for each by itself. A key is usually a token's name.
type Limit struct {
	size int

	mu    sync.Mutex
	byKey map[string]*semaphore.Weighted
}

// NewLimit returns a Limit of which nothing is taken.
func NewLimit(size int) *Limit {
	return &Limit{size: size, byKey: map[string]*semaphore.Weighted{}}
}

// Size returns how many units each key has.
func (l *Limit) Size() int { return l.size }

// Take waits until one of a key's units is free, and takes it. It fails only if ctx ends.
func (l *Limit) Take(ctx context.Context, key string) error { return l.of(key).Acquire(ctx, 1) }

// TryTake takes n of a key's units if so many are free, and reports whether it did.
func (l *Limit) TryTake(key string, n int) bool { return l.of(key).TryAcquire(int64(n)) }

// Return gives back n units that were taken.
func (l *Limit) Return(key string, n int) { l.of(key).Release(int64(n)) }

// Do calls work while it holds one of a key's units, for which it waits.
func (l *Limit) Do(ctx context.Context, key string, work func() error) error {
	if err := l.Take(ctx, key); err != nil {
		return err
	}
	defer l.Return(key, 1)
	return work()
}

func (l *Limit) of(key string) *semaphore.Weighted {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey[key] == nil {
		l.byKey[key] = semaphore.NewWeighted(int64(l.size))
	}
	return l.byKey[key]
}
