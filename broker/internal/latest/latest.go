// Package latest holds a value that one goroutine replaces and any number watch. A slow watcher skips versions.
package latest

import (
	"context"
	"sync/atomic"
)

// Value is the latest T.
type Value[T any] struct{ current atomic.Pointer[version[T]] }

type version[T any] struct {
	value    T
	replaced chan struct{}
}

// New returns a Value that starts as first.
func New[T any](first T) *Value[T] {
	v := new(Value[T])
	v.current.Store(&version[T]{first, make(chan struct{})})
	return v
}

// Set replaces the value.
func (v *Value[T]) Set(value T) {
	close(v.current.Swap(&version[T]{value, make(chan struct{})}).replaced)
}

// Get returns the value.
func (v *Value[T]) Get() T { return v.current.Load().value }

// Watch returns the value, and a channel that is closed when it is replaced.
func (v *Value[T]) Watch() (T, <-chan struct{}) {
	current := v.current.Load()
	return current.value, current.replaced
}

// Await returns the first version that it sees and that is good enough.
func (v *Value[T]) Await(ctx context.Context, good func(T) bool) (T, error) {
	for {
		value, replaced := v.Watch()
		if good(value) {
			return value, nil
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			var none T
			return none, ctx.Err()
		}
	}
}
