package round

import (
	"iter"
	"math/bits"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/slots"
	"github.com/muster-sched/muster/federation/internal/state"
)

// The state does not say which jobs were put off or retried, and a new Planner must make the same plan as a warm one. So
// the clock says which rounds retry, and with which job they begin.
const (
	// The rounds in the first retryWindow of each retryPeriod retry.
	retryPeriod = state.Time(5 * time.Second)
	retryWindow = state.Time(500 * time.Millisecond)
	// A round begins no further retry once its retries have spent so many units.
	retryWork = 1 << 20
)

// A try says whether a job is searched for in its usual turn, or in a retry.
type try int

const (
	firstTry try = iota
	// A retry has a larger part of the budget, and is made whatever the job's account has wasted.
	retry
)

func isRetryTime(now state.Time) bool { return now%retryPeriod < retryWindow }

func nextRetryTime(now state.Time) state.Time { return now - now%retryPeriod + retryPeriod }

// A putOffLine is a line whose first job was put off.
type putOffLine struct {
	line queues.Line
	// slot is the one in which the job seeks its place, or nil for an ordinary job.
	slot *slots.Slot
}

// retryPutOff is step 9. Every few seconds, some of the jobs that were put off have another turn, with a larger budget. Each
// time it is other ones, so that no job is put off for ever because of the jobs before it.
func (s *steps) retryPutOff(blocked *blockedLines) { s.retryInRotation(putOffByAccount(blocked)) }

// retryInRotation retries as many lines of some groups as retryWork allows, if it is time to.
func (s *steps) retryInRotation(groups [][]putOffLine) {
	if len(groups) == 0 {
		return
	}
	s.alarm.set(nextRetryTime(s.now))
	if !isRetryTime(s.now) {
		return
	}
	limit := s.finder.budget.spent() + retryWork
	for line := range inRotation(groups, uint64(s.now/retryPeriod)) {
		if s.finder.budget.spent() > limit {
			return
		}
		s.retryLine(line, limit)
	}
}

// retryLine gives a line's jobs their turns until one is blocked, or the round has spent up to a limit.
func (s *steps) retryLine(p putOffLine, limit int) {
	line, id := p.line, p.line.Turn.Line
	if h := s.result.Holds[line.Turn.Job]; h != nil && h.Kept {
		return // Its first job has just got a hold, and has its turn in step 5 from now on.
	}
	for line.HasJob() {
		if s.plan.isFull() || s.finder.budget.spent() > limit {
			s.result.lineBlocks[id] = &Block{From: line.Turn, PutOff: OwnerOverBudget}
			return
		}
		block := s.retryJob(policy.FirstOf(s.tree.Leaf(line.Queue), line), p.slot)
		if block != nil {
			s.result.lineBlocks[id] = block
			return
		}
		line.Turn, line.Attempt = s.view.After(line.Turn)
	}
	s.result.lineBlocks[id] = nil
}

func (s *steps) retryJob(job *policy.Job, slot *slots.Slot) *Block {
	if slot != nil {
		return s.placeInSlot(job, slot, retry)
	}
	return s.takeTurn(job, retry)
}

// putOffByAccount returns the lines that step 6 has put off, in one group for each account.
func putOffByAccount(blocked *blockedLines) [][]putOffLine {
	var groups [][]putOffLine
	index := map[account]int{}
	for _, leaf := range blocked.leaves {
		for _, line := range leaf.putOff {
			key := accountOf(line.Terms)
			if _, known := index[key]; !known {
				index[key] = len(groups)
				groups = append(groups, nil)
			}
			groups[index[key]] = append(groups[index[key]], putOffLine{line: line})
		}
	}
	return groups
}

// inRotation yields every member of every group once: one of each group, then a second of each, and so on. The first group,
// and the first member of each, depend on the period's number. Over the periods, each member comes first of all.
func inRotation[T any](groups [][]T, period uint64) iter.Seq[T] {
	// Multiples of an irrational number fall evenly over the interval from 0 to 1, and those of two such numbers evenly over
	// the square. These are 1/φ and √2-1, as fractions of 2^64.
	const groupStep, memberStep = 0x9E3779B97F4A7C15, 0x6A09E667F3BCC909
	offset := func(step uint64, n int) int {
		whole, _ := bits.Mul64(step*period, uint64(n))
		return int(whole)
	}
	return func(yield func(T) bool) {
		first := offset(groupStep, len(groups))
		left := slices.Concat(groups[first:], groups[:first])
		for k := 0; len(left) > 0; k++ {
			var longer [][]T
			for _, group := range left {
				if !yield(group[(offset(memberStep, len(group))+k)%len(group)]) {
					return
				}
				if k+1 < len(group) {
					longer = append(longer, group)
				}
			}
			left = longer
		}
	}
}
