package api

import (
	"context"
	"math"

	"github.com/muster-sched/muster/proto/musterv1"
)

// The last lines are sought backwards from the end, in windows of this many bytes. No window spans two of an agent's files, so one
// reply has all of it.
const lineWindow = 64 << 10

// startOfLastLines returns the offset at which the lines begin that the request asks for, as far as they are kept.
func (t *tail) startOfLastLines(ctx context.Context, pod source) (int64, error) {
	probe, err := t.fetch(ctx, pod, math.MaxInt64)
	end, lines := probe.GetEnd(), t.request.GetTail()
	if err != nil || lines == 0 {
		return end, err
	}
	// The last byte belongs to the last line, whether or not it ends that.
	for before := end - 1; before > 0; {
		start := (before - 1) / lineWindow * lineWindow
		reply, err := t.fetch(ctx, pod, start)
		if err != nil || reply.GetOffset() != start {
			return start, err
		}
		for i := min(before-start, int64(len(reply.GetData()))) - 1; i >= 0; i-- {
			if reply.GetData()[i] != '\n' {
				continue
			}
			if lines--; lines == 0 {
				return start + i + 1, nil
			}
		}
		before = start
	}
	return 0, nil
}

// skip leaves out the start of a pod's output. It tells the caller, who may have to go on from there after a failover.
func (t *tail) skip(pod source, bytes int64) error {
	t.offsets[pod.rank] = bytes
	if bytes == 0 {
		return nil
	}
	return t.stream.Send(&musterv1.LogsResponse{Attempt: t.attempt, Rank: pod.rank, Skipped: bytes})
}
