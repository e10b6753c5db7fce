package roster

import (
	"context"
	"slices"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/storage/raftstore"
)

// Remove takes out the broker with that name or address, unless the rest would have no quorum.
//
// Raft keeps no receipts for its own changes. So the mark, a command that does nothing, is logged first: if the broker
// is gone and the mark has a receipt, then this request has been here before.
func (r *Roster) Remove(ctx context.Context, name string, mark *logv1.Command) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	servers := r.replica.Servers()
	i := slices.IndexFunc(servers, func(s raftstore.Server) bool { return s.ID == name || s.Address == name })
	if i < 0 {
		if r.replica.View.Get().Answered(mark.GetRequest()) {
			return nil
		}
		return cause.NotFound.Err(cause.Args{"kind": "broker", "name": name})
	}
	leaving := servers[i]

	if up, voters := r.votersWithout(leaving); 2*up <= voters {
		if r.isNew() {
			return cause.LeaderIsNew.Err(nil)
		}
		return cause.WouldLoseQuorum.Err(cause.Args{"broker": name, "up": up, "voters": voters})
	}
	if leaving.ID == r.term.Leader.ID {
		r.yieldToAny(ctx)
		return cause.LeaderYields.Err(nil)
	}
	if _, err := r.term.Commit(ctx, mark); err != nil {
		return replica.Status(err)
	}
	return replica.Status(r.term.Remove(ctx, leaving))
}

// votersWithout counts the other brokers that have a vote, and those of them that are up.
func (r *Roster) votersWithout(leaving raftstore.Server) (up, voters int) {
	for _, server := range r.replica.Servers() {
		if !server.Voter || server.ID == leaving.ID {
			continue
		}
		voters++
		if r.reachable(server.ID) {
			up++
		}
	}
	return up, voters
}
