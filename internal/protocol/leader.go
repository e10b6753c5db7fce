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
)

// Leader is the leader's end, for one term. Its caller commits the commands that Receive and Tick return, and then
// calls Advance.
type Leader struct {
	view *federation.View
	// Silence is counted in ticks, not by the clock, so that a leader that was itself held up blames nobody.
	patience int
	quiet    map[string]int
	owed     map[asker]*debt
}

// An asker is an agent run that claims a cluster.
type asker struct {
	cluster, id string
	run         uint64
}

// A debt is the answer that an asker gets with the next Advance.
type debt struct {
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
	l := &Leader{view: view, patience: int((silence + TickInterval - 1) / TickInterval), quiet: map[string]int{}, owed: map[asker]*debt{}}
	for cluster, m := range view.Members() {
		l.owe(cluster, m.Agent) // the last leader may have died with changes unsent
	}
	return l
}

func (l *Leader) owe(cluster string, agent *logv1.Agent) *debt {
	key := asker{cluster, agent.GetId(), agent.GetRun()}
	if l.owed[key] == nil {
		l.owed[key] = new(debt)
	}
	return l.owed[key]
}

// Receive returns the commands that put an agent's news in the log. A plain heartbeat needs none.
func (l *Leader) Receive(cluster string, up *busv1.Up) (commands []*logv1.Command) {
	agent, m := up.GetAgent(), l.view.Member(cluster)
	debt := l.owe(cluster, agent)
	debt.whole, debt.kept = debt.whole || up.GetBehind(), append(debt.kept, up.GetKept()...)
	if pinned := up.GetFederation(); pinned != "" && pinned != l.view.Federation() {
		debt.refusal = "its data directory belongs to federation " + pinned + ", and the broker's to " + l.view.Federation() + "; point it at its own broker, or give it a new directory"
		return nil
	}

	serves := m.Agent != nil && proto.Equal(m.Agent, agent)
	if inventory := up.GetInventory(); inventory != nil && (!serves || inventory.GetVersion() != m.Inventory) {
		var err error
		if commands, err = l.admit(cluster, agent, inventory); err != nil {
			debt.refusal = err.Error()
			return nil
		}
		serves = true
	}
	if !serves {
		return nil
	}

	delete(l.quiet, cluster)
	if m.Silent {
		commands = append(commands, silence(cluster, false))
	}
	news := slices.DeleteFunc(slices.Clone(up.GetReports()), func(r *logv1.Report) bool { return !l.view.IsNews(cluster, r) })
	for reports := range batch.Messages(news) {
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: cluster, Agent: agent, Reports: reports}}})
	}
	return commands
}

// admit returns the commands that put an agent in charge with its nodes. It tries them first, so that the agent hears
// of a refusal, and the log does not hear of it with every heartbeat.
func (l *Leader) admit(cluster string, agent *logv1.Agent, inventory *busv1.Inventory) ([]*logv1.Command, error) {
	trial := l.view.Fork()
	commands := Join(l.view, cluster, agent, inventory)
	for _, command := range commands {
		if _, err := trial.Apply(proto.CloneOf(command)); err != nil {
			return nil, err
		}
	}
	return commands, nil
}

// Tick returns the commands that take silent clusters out of the pool.
func (l *Leader) Tick() (commands []*logv1.Command) {
	for cluster, m := range l.view.Members() {
		if l.quiet[cluster]++; l.quiet[cluster] > l.patience && !m.Silent {
			commands = append(commands, silence(cluster, true))
		}
	}
	return commands
}

func silence(cluster string, silent bool) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Silence{Silence: &logv1.Silence{Cluster: cluster, Silent: silent}}}
}

// Advance moves on to a later View. It returns the changes to each cluster's set, then the answers that are owed.
func (l *Leader) Advance(view *federation.View) (out []Outgoing) {
	updates := view.Updates(l.view)
	l.view = view
	for _, cluster := range slices.Sorted(maps.Keys(updates)) {
		m := view.Member(cluster)
		out = append(out, Outgoing{cluster, &busv1.Down{Agent: m.Agent, Federation: view.Federation(), Revision: m.Revision, Update: updates[cluster]}})
	}
	for _, to := range slices.SortedFunc(maps.Keys(l.owed), asker.compare) {
		out = append(out, Outgoing{to.cluster, l.answer(to, l.owed[to])})
	}
	clear(l.owed)
	return out
}

func (a asker) compare(b asker) int {
	return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.id, b.id), cmp.Compare(a.run, b.run))
}

func (l *Leader) answer(to asker, d *debt) *busv1.Down {
	down := &busv1.Down{Agent: &logv1.Agent{Id: to.id, Run: to.run}, Federation: l.view.Federation(), Ack: &busv1.Ack{Refusal: d.refusal}}
	m := l.view.Member(to.cluster)
	if d.refusal != "" || !proto.Equal(m.Agent, down.Agent) {
		return down
	}
	down.Revision, down.Ack.Inventory = m.Revision, m.Inventory
	down.Ack.Pruned = slices.DeleteFunc(d.kept, func(job uint64) bool { return !l.view.Pruned(federation.JobID(job)) })
	slices.Sort(down.Ack.Pruned)
	if d.whole {
		down.Update = l.view.Pieces(to.cluster)
	}
	return down
}
