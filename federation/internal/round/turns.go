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
	// mayBePassed means that the leaf was below its ideal when its first job was blocked, and that some room was free for
	// smaller jobs to take. Or else they may take room by time slices.
	mayBePassed bool
	// summaries is how many the finder had made for the leaf when the leaf's lines were last checked against them.
	summaries int
	putOff    []queues.Line
	// heldAgainst is the lowest priority against which its blocked jobs have been given narrow holds, or nil.
	heldAgainst *int32
	narrowHolds int
}

// dealTurns is step 6. The neediest queue's first job has its turn, again and again, until every line is empty or blocked.
// Lines are left to the next round if the plan is full, or if the searches that found room have spent the round's budget.
func (s *steps) dealTurns() *blockedLines {
	holds := s.keptHolds()
	order := queues.NewOrder(s.view, s.now, s.tree, func(leaf *queues.Queue) bool { return len(holds[leaf]) > 0 })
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
		found := s.finder.find(job, firstTry)
		if (found.free != nil || found.claim != nil) && s.holdForHigher(blocked, job) {
			found = s.finder.find(job, firstTry)
		}
		if block := s.actOn(job, &found); block != nil {
			if block.PutOff == NotPutOff {
				s.policy.NoteBlocked(job)
			}
			s.blockLine(blocked, leaf, line, block)
			continue
		}
		if !line.Advanced {
			s.result.lineBlocks[line.Turn.Line] = nil // The entry notes that the line has had a turn.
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
	return line.Shape.MostPods() <= extraJobPods && leaf.IsBelowIdeal(line.Needs.Least)
}

// mustWaitForNextRound reports whether the searches that found room have spent so much that a leaf gets no more turns. A leaf
// below its ideal may go on, since it takes nothing that is due to the leaves which it then passes.
func (s *steps) mustWaitForNextRound(leaf *queues.Queue, line queues.Line) bool {
	budget := s.finder.budget
	if !budget.hasFoundEnough() {
		return false
	}
	return !budget.allowsOvertime(accountOf(line.Terms)) || !leaf.IsBelowIdeal(line.Needs.Least)
}

// takeTurn searches for a job's room, and starts the job or claims room for it. If it can do neither, it returns why.
func (s *steps) takeTurn(job *policy.Job, t try) *Block {
	return s.actOn(job, new(s.finder.find(job, t)))
}

func (s *steps) actOn(job *policy.Job, found *finding) *Block {
	c := found.claim
	switch {
	case c != nil && len(c.Victims) == 0:
		// This room is held for another job. The search for victims found it at a size that the job's guarantee covers, which
		// lets the job ignore that hold.
		s.plan.start(job, c.Assignments)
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
		least := line.Needs.Least
		b.mayBePassed = leaf.IsBelowIdeal(least) && s.cache.Room().HasSome(least) || policy.MayBePassedBySlices(leaf, least)
	}
	summaries := s.finder.summariesFor(leaf)
	if !isFirst && summaries == b.summaries {
		blocked.order.Block(leaf, nil)
		return
	}
	b.summaries = summaries
	blocked.order.Block(leaf, func(other *queues.Line) bool {
		// A line whose earlier jobs have started needs a turn, so that its Block says which job was the first not to.
		return !other.Advanced && s.finder.knowsNoWay(leaf, other)
	})
}
