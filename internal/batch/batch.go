// Package batch cuts lists into parts that each fit in one log entry.
package batch

import (
	"iter"

	"google.golang.org/protobuf/proto"
)

// CommandBytes is about the most that one command should hold. Two such commands fit in an entry.
const CommandBytes = 240 << 10

// Messages yields runs of messages that each fit in one command.
func Messages[M proto.Message](items []M) iter.Seq[[]M] {
	const tagAndLengthBytes = 4
	return Split(items, CommandBytes, func(m M) int { return tagAndLengthBytes + proto.Size(m) })
}

// Split yields runs of items whose sizes add up to at most limit. A larger item goes alone.
func Split[T any](items []T, limit int, size func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		start, total := 0, 0
		for i, item := range items {
			itemSize := size(item)
			if i > start && total+itemSize > limit {
				if !yield(items[start:i]) {
					return
				}
				start, total = i, 0
			}
			total += itemSize
		}
		if start < len(items) {
			yield(items[start:])
		}
	}
}
