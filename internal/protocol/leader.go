package protocol

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Leader is the leader's end, for one term. Its caller takes turns:
//
//  1. Commit the commands that Receive and Tick return.
//  2. Call Advance with a View that shows them, and send what that returns.
//  3. If the Leader Owes answers, check with a quorum that it still leads, and only then send its Answers.
type Leader struct {
	// Allow refuses an agent's Join if the feature level in force cannot record it. At first it allows all.
	Allow func(*logv1.Command) error

	view    *federation.View
	silence time.Duration
	// Silence is counted in ticks, not by the clock, so that a leader that was itself held up blames nobody.
	quiet map[agentID]int
	owed  map[asker]*debt
	// differences holds what each agent last said while the federation was paused.
	differences map[agentID][]string
	greeted     bool
}

type agentID struct{ cluster, id string }

func (a agentID) compare(b agentID) int {
	return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.id, b.id))
}

// An asker is one run of an agent.
type asker struct {
	agentID
	run uint64
}

func (a asker) compare(b asker) int {
	return cmp.Or(a.agentID.compare(b.agentID), cmp.Compare(a.run, b.run))
}

// A debt is the heartbeats that an asker has sent since its last answer.
type debt struct {
	sent    int64
	whole   bool
	kept    []uint64
	refusal string
}

// Outgoing is a message for a cluster.
type Outgoing struct {
	Cluster string
	Down    *busv1.Down
}

// NewLeader starts from a View that holds all of the earlier terms. It calls a cluster silent after the given time.
func NewLeader(view *federation.View, silence time.Duration) *Leader {
	return &Leader{
		Allow: func(*logv1.Command) error { return nil },
		view:  view, silence: silence, quiet: map[agentID]int{}, owed: map[asker]*debt{}, differences: map[agentID][]string{},
	}
}

// Receive returns the commands that put an agent's news in the log. A plain heartbeat needs none.
func (l *Leader) Receive(cluster string, up *busv1.Up) (commands []*logv1.Command) {
	agent, pinned, origin := up.GetAgent(), up.GetOrigin(), l.view.Origin()
	from := agentID{cluster, agent.GetId()}
	if pinned.GetFederation() != "" && pinned.GetFederation() != origin.GetFederation() {
		l.owe(from, up).refusal = "its data directory belongs to federation " + pinned.GetFederation() + ", and the broker's to " +
			origin.GetFederation() + "; point it at its own broker, or give it a new directory"
		return nil
	}
	if pinned.GetEpoch() > origin.GetEpoch() {
		return nil // a restored federation has replaced this one
	}
	delete(l.quiet, from)

	if up.GetSent() != 0 {
		debt := l.owe(from, up)
		admission, err := l.admit(cluster, up)
		if err != nil {
			if refusal := musterv1.AsRefusal(err); refusal != nil { // any other error passes, and the agent asks again
				debt.refusal = refusal.Error()
			}
			return nil
		}
		commands = admission
	}
	if !proto.Equal(pinned, origin) {
		return commands // its reports are on another history's attempts
	}
	if l.view.Paused() && up.GetSent() != 0 && !up.GetBehind() {
		l.differences[from] = shorten(slices.Concat(up.GetDifferences(), l.unknown(up.GetRemains())))
	}
	news := slices.DeleteFunc(slices.Clone(up.GetReports()), func(r *logv1.Report) bool { return !l.view.IsNews(cluster, agent, r) })
	for reports := range batch.Messages(news) {
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: cluster, Agent: agent, Reports: reports}}})
	}
	return commands
}

func (l *Leader) owe(to agentID, up *busv1.Up) *debt {
	key := asker{to, up.GetAgent().GetRun()}
	d := cmp.Or(l.owed[key], new(debt))
	d.sent, d.whole, d.kept = max(d.sent, up.GetSent()), d.whole || up.GetBehind(), append(d.kept, up.GetKept()...)
	l.owed[key] = d
	return d
}

// Tick returns the commands that take silent clusters out of the pool, and give up the pieces whose time has come.
func (l *Leader) Tick() (commands []*logv1.Command) {
	last := l.quiet
	l.quiet = map[agentID]int{}
	for cluster, m := range l.view.Members() {
		agents := map[string]bool{m.Agent.GetId(): true}
		for _, id := range l.view.Orphans(cluster) {
			agents[id] = true
		}
		for _, id := range slices.Sorted(maps.Keys(agents)) {
			agent := agentID{cluster, id}
			l.quiet[agent] = last[agent] + 1
			quiet, falls := l.unheard(agent), id == m.Agent.GetId() && !m.Silent && l.isSilent(agent)
			if quiet > 0 && (falls || l.view.Loses(cluster, id, quiet)) {
				commands = append(commands, silence(agent, quiet))
			}
		}
	}
	return commands
}

// unheard is a lower bound: the first tick may come at once, and the second too if the first was late.
func (l *Leader) unheard(agent agentID) time.Duration {
	return time.Duration(l.quiet[agent]-2) * TickInterval
}

func (l *Leader) isSilent(agent agentID) bool { return l.unheard(agent)+TickInterval >= l.silence }

func silence(agent agentID, quiet time.Duration) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Silence{Silence: &logv1.Silence{Cluster: agent.cluster, Agent: agent.id, Quiet: int64(quiet)}}}
}

// Advance moves on to a later View, and returns the changes to each cluster's set.
func (l *Leader) Advance(view *federation.View) (out []Outgoing) {
	updates := view.Updates(l.view)
	// The last leader may have died with changes unsent, and the end of a pause changes no set.
	toAll := !l.greeted || view.Paused() != l.view.Paused()
	l.view, l.greeted = view, true
	if len(updates) == 0 && !toAll {
		return nil
	}
	for cluster, m := range view.Members() {
		if update := updates[cluster]; update != nil || toAll {
			out = append(out, Outgoing{cluster, &busv1.Down{Origin: view.Origin(), Paused: view.Paused(), Revision: m.Revision, Update: update}})
		}
	}
	return out
}

// Owes reports whether a heartbeat waits for its answer.
func (l *Leader) Owes() bool { return len(l.owed) > 0 }

// Answers returns one for each agent run that waits.
func (l *Leader) Answers() (out []Outgoing) {
	for _, to := range slices.SortedFunc(maps.Keys(l.owed), asker.compare) {
		out = append(out, Outgoing{to.cluster, l.answer(to, l.owed[to])})
	}
	clear(l.owed)
	return out
}

func (l *Leader) answer(to asker, d *debt) *busv1.Down {
	ack := &busv1.Ack{Agent: &logv1.Agent{Id: to.id, Run: to.run}, Sent: d.sent, Refusal: d.refusal}
	down := &busv1.Down{Origin: l.view.Origin(), Paused: l.view.Paused(), Ack: ack}
	m := l.view.Member(to.cluster)
	switch {
	case d.refusal != "" || m.Agent == nil:
		return down
	case proto.Equal(m.Agent, ack.Agent):
		ack.Role, ack.Inventory = busv1.Ack_Serving, m.Inventory
	case !m.Silent && m.Agent.GetId() != to.id:
		ack.Role = busv1.Ack_Standby
	}
	down.Revision = m.Revision
	ack.Pruned = slices.DeleteFunc(d.kept, func(job uint64) bool { return !l.view.Pruned(federation.JobID(job)) })
	slices.Sort(ack.Pruned)
	if d.whole {
		down.Update = l.view.Pieces(to.cluster)
	}
	return down
}
