package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/level"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Rules carry out the operation of a command, and return what became of the things that it names. If they refuse it, they
// leave the state as it was.
type Rules func(*State, *logv1.Command) ([]*musterv1.Applied, *musterv1.Refusal)

// Apply takes the log's next command, which it may keep and rewrite. The rules are Record for a command that the leader has
// admitted. A command that is refused changes nothing but the index, the receipts and what goes by the time.
func (s *State) Apply(cmd *logv1.Command, rules Rules) ([]*musterv1.Applied, *musterv1.Refusal) {
	s.Index++
	s.toReview, s.guaranteesEdited, s.maxReservedEdited = nil, false, false
	if len(cmd.ProtoReflect().GetUnknown()) > 0 {
		s.unknownAt = s.Index
		return nil, s.storedRefusal(cause.UnknownCommand.Invalid("", nil))
	}
	before := s.Now
	s.Now = s.TimeAt(Time(cmd.GetTime()))
	if DayOf(s.Now) != DayOf(before) {
		s.forgetOldDays()
	}
	if cmd.GetRestore() != nil {
		s.beginEpoch(before)
		return nil, nil
	}
	if receipt := s.receipt(cmd.GetRequest()); receipt != nil {
		return receipt.GetApplied(), receipt.GetRefusal()
	}

	changed := len(s.changes)
	applied, refusal := rules(s, cmd)
	if cause.Outdated.Is(refusal.GetCause()) {
		return nil, refusal // It leaves no receipt, since the leader admits the same request again.
	}
	if refusal == nil {
		s.followUp(changed)
		s.forgetWorkdirs()
		s.reviewBookings()
		changes := s.changes[min(changed, len(s.changes)):]
		s.noteDemand(cmd, changes)
		s.account(changes)
	}
	refusal = s.storedRefusal(refusal)
	s.keepReceipt(cmd.GetRequest(), applied, refusal)
	return applied, refusal
}

// followUp has dependants and arrays follow the changes from one on, and then those that come of that.
func (s *State) followUp(first int) {
	for i := first; i < len(s.changes); i++ {
		change := s.changes[i]
		if change.HasFinished() {
			s.tellDependants(change.After)
		}
		if change.After == nil || change.After.Array == nil || change.IsProgress() {
			continue
		}
		s.advanceArray(change)
		if change.After.IsTask() {
			s.compactTasks(change.After)
		}
	}
}

// noteDemand moves DemandChanged on, unless a command and its changes only carry out what rounds have decided.
func (s *State) noteDemand(cmd *logv1.Command, changes []Change) {
	if s.Level < level.DemandChanges {
		return
	}
	switch cmd.GetOp().(type) {
	case *logv1.Command_Submit, *logv1.Command_Delete, *logv1.Command_Inventory, *logv1.Command_Silence, *logv1.Command_Cordon,
		*logv1.Command_ChangeJobs:
		s.DemandChanged = s.Now
	default:
		if slices.ContainsFunc(changes, func(c Change) bool { return c.After.unfinished() < c.Before.unfinished() }) {
			s.DemandChanged = s.Now
		}
	}
}

// Record is the Rules for a command that has been checked and resolved. It looks only for conflicts with the state. Decisions
// and reports that have gone stale are dropped without a word.
func Record(s *State, cmd *logv1.Command) ([]*musterv1.Applied, *musterv1.Refusal) {
	switch op := cmd.GetOp().(type) {
	case *logv1.Command_Lead:
		s.lead(op.Lead)
	case *logv1.Command_Submit:
		return s.submitResolved(cmd)
	case *logv1.Command_Cancel:
		return s.cancel(callerOf(cmd), op.Cancel)
	case *logv1.Command_ChangeJobs:
		return s.changeJobs(callerOf(cmd), op.ChangeJobs)
	case *logv1.Command_PutWorkdir:
		return nil, s.recordWorkdir(cmd.GetOwner(), op.PutWorkdir)
	case *logv1.Command_Delete:
		return nil, s.delete(callerOf(cmd), op.Delete)
	case *logv1.Command_Plan:
		s.RecordPlan(op.Plan)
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
		return s.enrol(op.Enrol), nil
	case *logv1.Command_Raise:
		s.raise(op.Raise.GetLevel())
	case *logv1.Command_Refusal:
		return nil, proto.CloneOf(op.Refusal)
	case *logv1.Command_Checkpoint:
	default:
		return nil, cause.UnknownCommand.Invalid("", nil)
	}
	return nil, nil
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
	return cause.NothingNamed.Invalid("", nil)
}

// NotFound refuses a request for something that is not there.
func NotFound(kind, name string) *musterv1.Refusal {
	return cause.NotFound.Refusal(musterv1.Refusal_NotFound, "", cause.Args{"kind": kind, "name": name})
}
