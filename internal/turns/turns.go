// Package turns lets one goroutine at a time work on each of many things.
package turns

import (
	"context"
	"sync"
)

// ByKey has a turn for each key, and takes memory only for those that are taken. Its zero value is ready for use.
type ByKey struct {
	taken sync.Map // of chan struct{}, which is closed when the turn is over
}

// Do waits for a key's turn, and does some work in it. It fails without the work if ctx ends first.
func (t *ByKey) Do(ctx context.Context, key string, work func() error) error {
	over := make(chan struct{})
	for {
		other, isTaken := t.taken.LoadOrStore(key, over)
		if !isTaken {
			break
		}
		select {
		case <-other.(chan struct{}): //nolint:forcetypeassert // The map holds nothing else.
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer close(over)
	defer t.taken.Delete(key)
	return work()
}
