package simulation

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// forge sends a decision or a report that may well be wrong. The planner and the agents are nearly always right, so
// their commands alone would not notice if Apply stopped checking.
func (r *seedRun) forge(what string) {
	switch what {
	case "repeat":
		r.repeatEarlier()
	case "report":
		r.forgeReport()
	case "placements":
		plan := new(logv1.Plan)
		for _, id := range r.somePending() {
			plan.Placements = append(plan.Placements, r.forgePlacement(id))
		}
		r.offer(planCommand(plan))
	case "holds":
		plan := new(logv1.Plan)
		for _, id := range r.somePending() {
			plan.Holds = append(plan.Holds, r.forgeHold(id))
		}
		r.offer(planCommand(plan))
	}
}

func (r *seedRun) repeatEarlier() {
	const reach = 60
	if len(r.log) < reach {
		return
	}
	command := decode(r.log[len(r.log)-1-r.IntN(reach)])
	if command.GetRestore() == nil {
		r.offer(command)
	}
}

func (r *seedRun) forgeReport() {
	cluster := pick(r.world, r.hosts...).cluster.GetName()
	pieces := r.view().Pieces(cluster).GetPut()
	if len(pieces) == 0 {
		return
	}
	piece := pick(r.world, pieces...)
	serving := r.view().Member(cluster).Agent
	agent := &logv1.Agent{Id: pick(r.world, serving.GetId(), serving.GetId(), "stranger"), Run: serving.GetRun() + pick[uint64](r.world, 1, 1, 2, 0) - 1}
	report := piece.Report(logv1.Progress(r.IntN(6)), &logv1.Outcome{Reason: logv1.Outcome_Reason(r.IntN(10)), Message: "forged"})
	if r.IntN(2) == 0 {
		report.Outcome.ExitCode = proto.Int32(137)
	}
	r.offer(&logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: cluster, Agent: agent, Reports: []*logv1.Report{report}}}})
}

func (r *seedRun) somePending() (ids []federation.JobID) {
	for _, id := range r.jobs() {
		if r.view().Job(id).GetStatus().GetState() == musterv1.JobStatus_Pending && r.IntN(2) == 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

func (r *seedRun) forgePlacement(id federation.JobID) *logv1.Placement {
	job := r.view().Job(id)
	placement := &logv1.Placement{Job: uint64(id), Attempt: job.GetStatus().GetAttempt() + 1, GraceCut: int64(r.between(-time.Second, 3*time.Second))}
	nodes := slices.Collect(r.view().Nodes("", ""))
	if len(nodes) == 0 {
		return placement
	}
	// Neighbours in this list are mostly in one cluster.
	next := r.IntN(len(nodes))
	for i, set := range job.GetPodSets() {
		for left := set.GetMinCount() + pick[int32](r.world, 0, 0, 0, 1); left > 0; next++ {
			node, pods := nodes[next%len(nodes)], 1+r.Int32N(left)
			placement.Slots = append(placement.Slots, &logv1.Slot{Cluster: node.GetCluster(), Node: node.GetName(), PodSet: int32(i), Pods: pods})
			left -= pods
		}
	}
	return placement
}

func (r *seedRun) forgeHold(id federation.JobID) *logv1.Hold {
	placement := r.forgePlacement(id)
	hold := &logv1.Hold{Job: placement.Job, Attempt: placement.Attempt, Slots: placement.Slots}
	if r.IntN(3) == 0 {
		return hold
	}
	hold.Deadline = r.brokers[0].clock().Add(5 * time.Second).UnixNano()
	for _, slot := range hold.Slots {
		for victim := range r.view().JobsOn(slot.GetCluster(), slot.GetNode()) {
			attempt := r.view().Job(victim).GetStatus().GetAttempt() - pick[int32](r.world, 0, 0, 0, 0, 1)
			hold.Victims = append(hold.Victims, &logv1.Victim{Job: uint64(victim), Attempt: attempt, Ground: logv1.Victim_Ground(r.IntN(8))})
		}
	}
	return hold
}
