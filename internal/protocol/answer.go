package protocol

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// heartbeats sums up those that one run has sent since its last answer.
type heartbeats struct {
	// sent is when the latest was, on the agent's clock.
	sent          int64
	wantsWholeSet bool
	// kept has the jobs whose output the agent asks about.
	kept    []uint64
	refusal string
	// awaitsJoin is true while the answer waits until the run's request to join is applied, or refused.
	awaitsJoin bool
}

// owe adds a message to what its sender's next answer covers.
func (l *Leader) owe(in Incoming) *heartbeats {
	owed := l.unanswered[in.sender()]
	if owed == nil {
		owed = new(heartbeats)
		l.unanswered[in.sender()] = owed
	}
	owed.sent = max(owed.sent, in.Up.GetSent())
	owed.wantsWholeSet = owed.wantsWholeSet || in.Up.GetBehind()
	owed.kept = append(owed.kept, in.Up.GetKept()...)
	return owed
}

// oweHeartbeat has the answer to a request to join wait for the log, so that the agent need not ask twice. The run's
// next heartbeat ends that wait, because an agent that has restarted has leases to renew however slow the log is.
func (l *Leader) oweHeartbeat(in Incoming) {
	isFirst := l.unanswered[in.sender()] == nil
	l.owe(in).awaitsJoin = isFirst && asksToJoin(in.Up)
}

// asksToJoin reports whether a heartbeat lists all of its cluster's nodes.
func asksToJoin(up *busv1.Up) bool {
	return up.GetInventory() != nil && up.GetInventory().GetBase() == 0
}

// mayAnswer reports whether the latest View will do for a run's answer, although the log may be ahead of that View.
//
// An answer renews the leases of the pieces that its View shows. A Silence is the one command that gives pieces up because
// their leases must have run out, and only this Leader logs it. So an answer is safe on any View that shows the agent's
// latest Silence, and need wait for no report, plan or request.
func (l *Leader) mayAnswer(to runID) bool {
	return !l.silencing[to.agent] && !l.unanswered[to].awaitsJoin
}

// Owes reports whether Answers would return any.
func (l *Leader) Owes() bool {
	for to := range l.unanswered {
		if l.mayAnswer(to) {
			return true
		}
	}
	return false
}

// Answers returns one for each run whose heartbeats can be answered now.
func (l *Leader) Answers() (out []Outgoing) {
	for _, to := range slices.SortedFunc(maps.Keys(l.unanswered), runID.compare) {
		if l.mayAnswer(to) {
			out = append(out, Outgoing{to.agent.cluster, l.answer(to, l.unanswered[to])})
			delete(l.unanswered, to)
		}
	}
	return out
}

func (l *Leader) answer(to runID, owed *heartbeats) *busv1.Down {
	ack := &busv1.Ack{Agent: &logv1.Agent{Id: to.agent.id, Run: to.run}, Sent: owed.sent, Refusal: owed.refusal}
	down := &busv1.Down{Origin: l.view.Origin(), Paused: l.view.Paused(), Ack: ack}
	member := l.view.Member(to.agent.cluster)
	if owed.refusal != "" || member.Agent == nil {
		return down
	}
	switch {
	case proto.Equal(member.Agent, ack.Agent):
		ack.Role = busv1.Ack_Serving
		if !l.mayLackModels(to.agent.cluster) { // Otherwise the agent lists all its nodes again.
			ack.Inventory = member.Inventory
		}
	case !member.Silent && member.Agent.GetId() != to.agent.id:
		ack.Role = busv1.Ack_Standby
	}
	ack.Pruned = slices.DeleteFunc(owed.kept, func(job uint64) bool { return !l.view.Pruned(job) })
	slices.Sort(ack.Pruned)
	down.Revision = member.Revision
	if owed.wantsWholeSet {
		down.Update = l.view.Pieces(to.agent.cluster)
	}
	return down
}
