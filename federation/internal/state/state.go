package state

import (
	"fmt"

	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// State is the one writable View. It is not safe for concurrent use.
type State struct {
	View
	changes []Change // since the last Publish
	// shaken lists the clusters whose bookings the command may have affected.
	shaken   []string
	latest   *View // the last one published
	glossary glossary
	// unknownAt is the index of a command that a later version wrote, or 0.
	unknownAt uint64
}

// Supported fails if the state follows rules that this code does not know.
func (s *State) Supported() error {
	switch {
	case s.Level > level.Supported:
		return fmt.Errorf("the federation is at feature level %d, and this version of Muster supports only %d; run a later one", s.Level, level.Supported)
	case s.unknownAt != 0:
		return fmt.Errorf("command %d is of a kind that this version of Muster does not know; run a later one", s.unknownAt)
	}
	return nil
}

// New returns the state before the first command.
func New() *State {
	s := &State{View: new(emptyView()).fork()}
	s.Queues.put(spec.DefaultQueue, &Queue{Name: spec.DefaultQueue, Spec: &musterv1.Queue{Name: spec.DefaultQueue}})
	return s
}

// Fork returns a State of its own that starts from v, to try commands on.
func (v *View) Fork() *State {
	s := &State{View: v.fork()}
	s.feed = &feed{history: new(history)}
	return s
}

// Publish returns the state as it is now. Later commands do not affect it.
func (s *State) Publish() *View {
	if s.latest != nil && s.latest.Index == s.Index {
		return s.latest
	}
	s.latest = s.Peek()
	s.View = s.latest.fork()
	return s.latest
}

// Peek is Publish for a View that is not read after the next command, which then need not copy what it writes.
func (s *State) Peek() *View {
	s.latest = nil // or it would keep every later change
	if len(s.changes) > 0 {
		s.feed.changes, s.feed.next = s.changes, &feed{history: s.feed.history}
		s.feed, s.changes = s.feed.next, nil
	}
	return new(s.View)
}

// Apply carries out a command, which it may keep and rewrite. A command that is refused changes nothing but the index,
// the time and the receipts. Decisions and reports that have gone stale are dropped without a word.
func (s *State) Apply(cmd *logv1.Command) ([]*musterv1.Applied, *musterv1.Refusal) {
	s.Index++
	if len(cmd.ProtoReflect().GetUnknown()) > 0 {
		s.unknownAt = s.Index
		return nil, invalid("", "the command is of no known kind")
	}
	before := s.Now
	s.Now = s.TimeAt(Time(cmd.GetTime()))
	if cmd.GetRestore() != nil {
		s.beginEpoch(before)
		s.shaken = nil
		return nil, nil
	}
	if receipt := s.receipt(cmd.GetRequest()); receipt != nil {
		return receipt.GetApplied(), receipt.GetRefusal()
	}
	applied, refusal := s.carryOut(cmd)
	if refusal == nil {
		s.review()
	}
	s.shaken = nil
	s.keepReceipt(cmd.GetRequest(), applied, refusal)
	return applied, refusal
}

func (s *State) carryOut(cmd *logv1.Command) ([]*musterv1.Applied, *musterv1.Refusal) {
	by := caller{cmd.GetOwner(), cmd.GetConfined()}
	switch op := cmd.GetOp().(type) {
	case *logv1.Command_Lead:
		s.lead(op.Lead)
	case *logv1.Command_Submit:
		return s.submit(by, op.Submit)
	case *logv1.Command_Cancel:
		return s.cancel(by, op.Cancel.GetSelector())
	case *logv1.Command_Delete:
		return nil, s.delete(by, op.Delete)
	case *logv1.Command_Plan:
		s.plan(op.Plan)
	case *logv1.Command_Join:
		return nil, s.join(op.Join)
	case *logv1.Command_Inventory:
		return nil, s.atomically(func() *musterv1.Refusal { return s.inventory(op.Inventory) })
	case *logv1.Command_Reports:
		s.reports(op.Reports)
	case *logv1.Command_Silence:
		s.silence(op.Silence)
	case *logv1.Command_Cordon:
		return s.cordon(op.Cordon)
	case *logv1.Command_Resume:
		s.resume()
	case *logv1.Command_CreateToken:
		return nil, s.createToken(op.CreateToken)
	case *logv1.Command_Enrol:
		return s.enrol(op.Enrol)
	case *logv1.Command_Raise:
		s.raise(op.Raise.GetLevel())
	case *logv1.Command_Checkpoint:
	default:
		return nil, invalid("", "the command is of no known kind")
	}
	return nil, nil
}

func (s *State) raise(to uint32) {
	if s.Level < level.BookedPods && level.BookedPods <= to {
		s.shakeAll() // a node may have more pods booked than it takes
	}
	s.Level = max(s.Level, to)
}

// atomically undoes whatever change did if it ends in a refusal.
func (s *State) atomically(change func() *musterv1.Refusal) *musterv1.Refusal {
	before, changes := s.View, len(s.changes)
	s.View = before.fork()
	refusal := change()
	if refusal != nil {
		s.View, s.changes, s.glossary = before, s.changes[:changes], glossary{} // its shapes may use resources that are no more
	}
	return refusal
}

func (s *State) lead(cmd *logv1.Lead) {
	s.LeaderSince = s.Now
	if s.Federation == "" {
		s.Federation = cmd.GetFederation()
	}
}

func (s *State) delete(by caller, cmd *logv1.Delete) *musterv1.Refusal {
	switch kind := cmd.GetKind().(type) {
	case *logv1.Delete_Job:
		return s.deleteJob(by, kind.Job)
	case *logv1.Delete_Queue:
		return s.deleteQueue(kind.Queue)
	case *logv1.Delete_Cluster:
		return s.deleteCluster(kind.Cluster, cmd.GetForce())
	case *logv1.Delete_Reservation:
		return s.deleteReservation(by, kind.Reservation)
	case *logv1.Delete_Token:
		return s.revokeToken(kind.Token)
	}
	return invalid("", "nothing is named; give a job, a queue, a cluster or a reservation")
}

func invalid(field, format string, args ...any) *musterv1.Refusal {
	return &musterv1.Refusal{Kind: musterv1.Refusal_Invalid, Field: field, Message: fmt.Sprintf(format, args...)}
}

func conflict(field, format string, args ...any) *musterv1.Refusal {
	return &musterv1.Refusal{Kind: musterv1.Refusal_Conflict, Field: field, Message: fmt.Sprintf(format, args...)}
}

// NotFound refuses a request for something that is not there.
func NotFound(kind, name string) *musterv1.Refusal {
	return &musterv1.Refusal{
		Kind:    musterv1.Refusal_NotFound,
		Message: fmt.Sprintf("there is no %s %q; `muster get %ss` lists them", kind, name, kind),
	}
}
