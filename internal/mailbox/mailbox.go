// Package mailbox hands items from any number of goroutines to one receiver, which takes all that have gathered at once.
package mailbox

import "sync"

// Box holds items until they are taken. It never blocks a sender, so the receiver may send to itself.
type Box[T any] struct {
	mu    sync.Mutex
	items []T
	ready chan struct{}
}

// New returns an empty Box.
func New[T any]() *Box[T] { return &Box[T]{ready: make(chan struct{}, 1)} }

// Put adds items, which one Take then gets together.
func (b *Box[T]) Put(items ...T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.items = append(b.items, items...)
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// Ready returns a channel that receives when there may be something to take.
func (b *Box[T]) Ready() <-chan struct{} { return b.ready }

// Take empties the box, and returns its items in the order in which they were put.
func (b *Box[T]) Take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	items := b.items
	b.items = nil
	return items
}
