package protocol

import (
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// admit returns the commands that put the sender of a heartbeat in charge, with its nodes and abilities, if it should be
// and is not.
func (l *Leader) admit(cluster string, up *busv1.Up) (commands []*logv1.Command, err error) {
	agent, m := up.GetAgent(), l.view.Member(cluster)
	serves := m.Agent != nil && proto.Equal(m.Agent, agent)
	if serves && m.Silent {
		commands = append(commands, silence(agentID{cluster, agent.GetId()}, 0))
	}
	if serves {
		commands = append(commands, l.restateAbilities(cluster, up)...)
	}
	if !l.maySucceed(cluster, m, up) || !isNewInventory(up.GetInventory(), m, serves) {
		return commands, nil
	}

	joining := Join(l.view, cluster, agent, up.GetInventory())
	if join := joining[0].GetJoin(); join != nil {
		join.Abilities = l.abilitiesToLog(join.GetCluster().GetBackend(), up.GetAbilities())
		if err := l.Allow(joining[0]); err != nil {
			return nil, err
		}
	}
	// They are tried first, so that the agent hears of a refusal, and the log does not hear of it with every heartbeat.
	trial := l.view.Fork()
	for _, command := range joining {
		if _, err := trial.Apply(proto.CloneOf(command)); err != nil {
			return nil, err
		}
	}
	return append(commands, joining...), nil
}

// maySucceed reports whether the sender of a heartbeat may be in charge of its cluster.
func (l *Leader) maySucceed(cluster string, m federation.Member, up *busv1.Up) bool {
	if m.Agent == nil || m.Agent.GetId() == up.GetAgent().GetId() {
		return true
	}
	// A restore marks every cluster silent, and so may an earlier leader have. Only this one's own count shows that it still is.
	return up.GetCandidate() && m.Silent && l.isSilent(agentID{cluster, m.Agent.GetId()})
}

// isNewInventory reports whether an inventory, which may be nil, has news that fit what the log holds.
func isNewInventory(inventory *busv1.Inventory, m federation.Member, serves bool) bool {
	switch {
	case inventory == nil:
		return false
	case !serves:
		return inventory.GetBase() == 0
	}
	return inventory.GetBase() <= m.Inventory && m.Inventory < inventory.GetVersion()
}

// abilitiesToLog returns those of an agent's that the level in force knows. Before the log has any, it leaves out those of
// an agent that can do all that is assumed of its backend. Any other agent has to wait for the level.
func (l *Leader) abilitiesToLog(backend string, stated *logv1.Abilities) *logv1.Abilities {
	if stated == nil {
		return nil
	}
	known, assumed := ability.KnownAt(l.view.Level(), stated), ability.Assumed(backend)
	if l.view.Level() < level.Abilities && assumed != 0 && known.Has(assumed) {
		return nil
	}
	return known.Message()
}

// restateAbilities returns the command that records what the agent in charge can do, if the level has risen since it joined
// and now knows more of that.
func (l *Leader) restateAbilities(cluster string, up *busv1.Up) []*logv1.Command {
	if up.GetAbilities() == nil || l.view.Level() < level.Abilities {
		return nil
	}
	known := ability.KnownAt(l.view.Level(), up.GetAbilities()).Message()
	if proto.Equal(known, l.view.Abilities(cluster)) {
		return nil
	}
	join := &logv1.Join{Cluster: &musterv1.Cluster{Name: cluster}, Agent: up.GetAgent(), Abilities: known}
	return []*logv1.Command{{Op: &logv1.Command_Join{Join: join}}}
}
