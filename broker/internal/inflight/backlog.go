package inflight

import (
	"context"
	"sync/atomic"
)

type backlogKey struct{}

// WithBacklog gives a call that streams its requests a count of the bytes that have come and that its handler has yet to take. gRPC reads
// such a call's body as fast as it comes, so nothing else bounds those.
func WithBacklog(ctx context.Context) context.Context {
	return context.WithValue(ctx, backlogKey{}, new(atomic.Int64))
}

// BacklogOf returns a call's count. For a call that has none, it is one that nobody reads.
func BacklogOf(ctx context.Context) *atomic.Int64 {
	if backlog, hasOne := ctx.Value(backlogKey{}).(*atomic.Int64); hasOne {
		return backlog
	}
	return new(atomic.Int64)
}
