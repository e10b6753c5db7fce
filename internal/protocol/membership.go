package protocol

import (
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// membershipCommands returns those that put the sender of a heartbeat in charge, with its nodes and abilities, if it should
// be and is not.
func (l *Leader) membershipCommands(cluster string, up *busv1.Up) (commands []*logv1.Command, err error) {
	member := l.view.Member(cluster)
	serves := member.Agent != nil && proto.Equal(member.Agent, up.GetAgent())
	if serves && member.Silent {
		commands = append(commands, silenceCommand(senderOf(cluster, up).agent, 0))
	}
	if serves {
		commands = append(commands, l.restateAbilities(cluster, up)...)
	}
	if !l.mayTakeCharge(cluster, member, up) || !isNewInventory(up.GetInventory(), member, serves) {
		return commands, nil
	}

	joining := Join(l.view, cluster, up.GetAgent(), up.GetInventory())
	if join := joining[0].GetJoin(); join != nil {
		join.Abilities = l.abilitiesToLog(join.GetCluster().GetBackend(), up.GetAbilities())
		if err := l.Allow(joining[0]); err != nil {
			return nil, err
		}
	}
	// The commands are tried first, so that the agent hears of a refusal, and the log does not get it with every heartbeat.
	if err := l.view.Try(joining); err != nil {
		return nil, err
	}
	return append(commands, joining...), nil
}

// mayTakeCharge reports whether the sender of a heartbeat may be in charge of its cluster.
func (l *Leader) mayTakeCharge(cluster string, member Member, up *busv1.Up) bool {
	if member.Agent == nil || member.Agent.GetId() == up.GetAgent().GetId() {
		return true
	}
	// A restore marks every cluster silent, and so may an earlier leader have. Only this one's own count shows that it still is.
	return up.GetCandidate() && member.Silent && l.isSilent(agentID{cluster, member.Agent.GetId()})
}

// isNewInventory reports whether an inventory, which may be nil, has news that fit what the log holds.
func isNewInventory(inventory *busv1.Inventory, member Member, serves bool) bool {
	if inventory == nil {
		return false
	}
	if !serves {
		return inventory.GetBase() == 0
	}
	return inventory.GetBase() <= member.Inventory && member.Inventory < inventory.GetVersion()
}

// abilitiesToLog returns those of an agent's that the level in force knows. Before the log has any, it leaves out those of
// an agent that can do all that is assumed of its backend. Any other agent has to wait for the level.
func (l *Leader) abilitiesToLog(backend string, stated *logv1.Abilities) *logv1.Abilities {
	if stated == nil {
		return nil
	}
	known := ability.KnownAt(l.view.Level(), stated)
	assumed := ability.Assumed(backend)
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
