// Package level1 has the rules of feature level 1, at which the leader admits nothing and Apply does it all: every broker checks
// each document, reads Kubernetes' types and plans reservations for itself.
//
// The rules stay to replay old logs, and to serve until the level rises. At any level they apply to a command that the leader has
// not admitted, such as one that was on its way while the level rose.
//
// They use packages admit, spec, reserve and podspec. So for a document that level 1 knows, those must give what they gave in
// the first release, whatever Kubernetes' libraries do. test/formats replays that release's logs to show it. To change such a
// result, first copy the old rule here. The file level1.go of package state has what level 1 records differently.
package level1

import (
	"iter"

	"github.com/muster-sched/muster/federation/internal/admit"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// planning has no budget, and counts its work as the first release did, since that decides where a search gives up.
var planning = reserve.Options{Unroll: true}

// Rules are the state.Rules for a command that was not admitted.
func Rules(s *state.State, cmd *logv1.Command) ([]*musterv1.Applied, *musterv1.Refusal) {
	switch op := cmd.GetOp().(type) {
	case *logv1.Command_Submit:
		submission := admit.Submission{Planning: planning}
		return submission.Record(s, cmd)
	case *logv1.Command_Inventory:
		if !s.TakesNodes(op.Inventory) {
			return state.Record(s, cmd) // Nodes that are not recorded are not checked either.
		}
	case *logv1.Command_Plan:
		if s.Level < level.Admission && len(op.Plan.GetTend()) > 0 {
			planAndRebook(s, op.Plan)
			return nil, nil
		}
	}
	if refusal := admit.Check(&s.View, cmd); refusal != nil {
		return nil, refusal
	}
	return state.Record(s, cmd)
}

// planAndRebook carries out a plan that only names the reservations that are due. It looks for their new room itself.
func planAndRebook(s *state.State, plan *logv1.Plan) {
	if s.Paused {
		return
	}
	s.RecordPlan(&logv1.Plan{Placements: plan.GetPlacements(), Holds: plan.GetHolds(), Expiries: plan.GetExpiries()})
	for _, name := range plan.GetTend() {
		if r := s.DueForRebooking(name, s.Now); r != nil {
			s.Rebook(admit.Rebook(s, r, planning))
		} else {
			s.Revisit(name)
		}
	}
}

// Restore is state.Restore for a snapshot of any level. One of level 1 lacks its jobs' overlays.
func Restore(records iter.Seq2[*logv1.Record, error]) (*state.State, error) {
	return state.Restore(records, spec.Overlays)
}
