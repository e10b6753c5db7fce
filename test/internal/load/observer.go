package load

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/musterv1"
)

var errInconsistent = errors.New("the jobs changed between the pages of their listing")

// An observer lists a load's jobs again and again, and shows each state to a checker.
type observer struct {
	queue string

	mu sync.Mutex
	// pending are the acknowledgements that the checker has not been told of yet.
	pending []*musterv1.Applied
	checker check.Checker
	latest  check.State
	seen    StateCounts
}

// StateCounts says how many states the checker was shown.
type StateCounts struct {
	// All were checked for lost jobs, sizes and limits.
	All int
	// Running had a job that ran, and AtMax had one that waited because of its queue's max.
	Running, AtMax int
	// Ledgers had a job that ran, and were consistent enough to check what the queues and nodes are charged.
	Ledgers int
}

// sufficient reports whether each check of states has had one on which it could fail.
func (c StateCounts) sufficient() bool { return c.Running > 0 && c.AtMax > 0 && c.Ledgers > 0 }

func (o *observer) acknowledge(applied *musterv1.Applied) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = append(o.pending, applied)
}

// observe shows the checker one more state. Calls must not overlap, since the checker needs the states in order.
func (o *observer) observe(ctx context.Context, api musterv1.AdminClient) error {
	// A job that is acknowledged during the listing need not be in it, so the checker hears of that one next time.
	o.flushAcknowledgements()
	state, err := list(ctx, api, o.queue)
	if err != nil {
		return err
	}
	if !state.jobsConsistent {
		return errInconsistent
	}
	o.show(state)
	return nil
}

func (o *observer) flushAcknowledgements() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, applied := range o.pending {
		o.checker.Acknowledged(applied)
	}
	o.pending = nil
}

func (o *observer) show(state listing) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.latest = state.State
	o.checker.Look(state.State)
	if state.allConsistent {
		o.checker.Ledger(state.State)
	}

	o.seen.All++
	if slices.ContainsFunc(state.Jobs, waitsForMax) {
		o.seen.AtMax++
	}
	if slices.ContainsFunc(state.Jobs, isRunning) {
		o.seen.Running++
		if state.allConsistent {
			o.seen.Ledgers++
		}
	}
}

// verdict returns what the checker has been shown so far, and the first broken promise that it has found.
func (o *observer) verdict() (StateCounts, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.seen, o.checker.Err()
}

// waitingIn counts the jobs that waited in a queue in the latest state.
func (o *observer) waitingIn(queue string) (n int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, job := range o.latest.Jobs {
		if job.GetQueue() == queue && job.GetStatus().GetState() == musterv1.JobStatus_Pending {
			n++
		}
	}
	return n
}

func isRunning(job *musterv1.Job) bool {
	return job.GetStatus().GetState() == musterv1.JobStatus_Running
}

func waitsForMax(job *musterv1.Job) bool { return job.GetStatus().GetReason() == "QueueMax" }

// isLive reports whether a job has not finished, or still holds room.
func isLive(job *musterv1.Job) bool {
	return !job.GetStatus().GetState().Finished() || podsHoldingRoom(job) > 0
}
