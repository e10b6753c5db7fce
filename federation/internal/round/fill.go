package round

import (
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/internal/bound"
)

// A plan that is full still takes up to extraJobs of at most extraJobPods each, from leaves that have got nothing of it.
const (
	extraJobs    = 64
	extraJobPods = 64
)

// blockedLines is what step 6 leaves to the later steps.
type blockedLines struct {
	order *queues.Order
	// leaves has an entry for each leaf, by its number.
	leaves []blockedLeaf
}

type blockedLeaf struct {
	// wasPassed means that the leaf's first blocked job left free room that others could take, while the leaf was below
	// its ideal.
	wasPassed bool
	// shortcuts is how many the finder had for the leaf when the leaf's lines were last checked against them.
	shortcuts int
	putOff    []queues.Line
}

// fill is step 6. The neediest queue's first job has its turn, again and again, until every line is empty or blocked.
func (s *steps) fill() *blockedLines {
	holds := s.keptHolds()
	order := queues.NewOrder(s.view, s.tree, func(leaf *queues.Queue) bool { return len(holds[leaf]) > 0 })
	blocked := &blockedLines{order: order, leaves: make([]blockedLeaf, len(s.tree.Leaves))}
	served := make([]bool, len(s.tree.Leaves))
	for extras := 0; !order.Done() && extras < extraJobs; {
		leaf, line := order.Next()
		isExtra := s.plan.isFull()
		if isExtra && (served[leaf.Number] || !mayJoinFullPlan(leaf, line)) {
			order.Skip(leaf)
			continue
		}
		if s.mustWaitForNextRound(leaf, line) {
			s.settings.Bounds.Reached(bound.RoundWork)
			order.Skip(leaf) // The plan is not empty, so another round follows at once.
			continue
		}
		job := policy.FirstOf(leaf, line)
		if block := s.takeTurn(job, s.finder.find(job, firstTry)); block != nil {
			s.blockLine(blocked, leaf, line, block)
			continue
		}
		if !line.Advanced {
			s.result.lineBlocks[line.Turn.Line] = nil
		}
		order.Advance(leaf)
		served[leaf.Number] = true
		if isExtra {
			extras++
		}
	}
	return blocked
}

// mayJoinFullPlan reports whether a line's first job is small, and takes nothing that is due to the leaves which it would
// pass. Without such jobs, one leaf's wide gangs could fill plan after plan while all others wait.
func mayJoinFullPlan(leaf *queues.Queue, line queues.Line) bool {
	pods := 0
	for i := range line.Shape.Sets {
		pods += line.Shape.Sets[i].Max
	}
	return pods <= extraJobPods && leaf.IsBelowIdeal(line.Needs.Least)
}

// mustWaitForNextRound reports whether the round has found so much room that a leaf gets no more turns. A leaf that is below
// its ideal may go on, since it takes nothing that is due to the leaves which it then passes.
func (s *steps) mustWaitForNextRound(leaf *queues.Queue, line queues.Line) bool {
	budget := s.finder.budget
	if !budget.hasFoundEnough() {
		return false
	}
	return !budget.allowsOvertime(accountOf(line.Terms)) || !leaf.IsBelowIdeal(line.Needs.Least)
}

// takeTurn starts a job, or claims room for it, by what the finder has found. It returns nil then, and else why not.
func (s *steps) takeTurn(job *policy.Job, found finding) *Block {
	c := found.claim
	switch {
	case c != nil && len(c.victims) == 0:
		// At a size that its guarantee covers, the job may ignore a hold.
		s.plan.start(job, c.assignments)
	case c != nil && !s.settings.Policy.ObserveOnly:
		s.plan.claim(job, c)
	case found.free != nil:
		s.plan.start(job, found.free)
	default:
		return found.block(job)
	}
	return nil
}

// blockLine ends the turns of a line whose first job is blocked. It also blocks the leaf's other lines that are known not
// to start: at the leaf's first block, and whenever the finder has learnt more.
func (s *steps) blockLine(blocked *blockedLines, leaf *queues.Queue, line queues.Line, block *Block) {
	s.result.lineBlocks[line.Turn.Line] = block
	b := &blocked.leaves[leaf.Number]
	if block.PutOff != NotPutOff {
		b.putOff = append(b.putOff, line)
	}
	isFirst := len(blocked.order.Blocked(leaf)) == 0
	if isFirst {
		b.wasPassed = leaf.IsBelowIdeal(line.Needs.Least) && s.cache.Room().HasSome(line.Needs.Least)
	}
	shortcuts := s.finder.shortcutsFor(leaf)
	if !isFirst && shortcuts == b.shortcuts {
		blocked.order.Block(leaf, nil)
		return
	}
	b.shortcuts = shortcuts
	blocked.order.Block(leaf, func(other *queues.Line) bool {
		// A line whose earlier jobs have started needs a turn, so that its Block says from which job it holds.
		return !other.Advanced && s.finder.knowsNoWay(leaf, other)
	})
}
