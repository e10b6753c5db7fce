package protocol

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// mayTakeCharge reports whether the sender of a heartbeat may be in charge of its cluster.
func (l *Leader) mayTakeCharge(in Incoming) bool {
	member := l.view.Member(in.Cluster)
	if member.Agent == nil || member.Agent.GetId() == in.Up.GetAgent().GetId() {
		return true
	}
	// A restore marks every cluster silent, and so may an earlier leader have. Only this leader's own count shows that
	// the cluster still is.
	return in.Up.GetCandidate() && member.Silent && l.isSilent(agentID{in.Cluster, member.Agent.GetId()})
}

// mayLackModels reports whether a cluster's nodes may have been logged before the level had GPU models. That level brought
// abilities too, so it is not so once the log has what the agent has stated. An agent of the first release states none, and
// so each leader asks it for its nodes once.
func (l *Leader) mayLackModels(cluster string) bool {
	if l.view.Level() < level.GPUModels || l.relisted[cluster] {
		return false
	}
	return !ability.Of("", l.view.Abilities(cluster)).Has(ability.AnyBackend)
}

// membershipCommands returns those that put the sender of a heartbeat in charge, with its nodes and abilities, if it
// should be and is not.
func membershipCommands(view View, m message, now time.Time, allow Allow) (commands []*logv1.Command, err error) {
	if !IsHeartbeat(m.Up) {
		return nil, nil
	}
	member := view.Member(m.Cluster)
	serves := member.Agent != nil && proto.Equal(member.Agent, m.Up.GetAgent())
	if serves && member.Silent {
		commands = append(commands, silenceCommand(m.sender().agent, 0))
	}
	if serves && !m.mayLackModels { // Otherwise the abilities wait for the nodes, so that the next leader would ask for those too.
		restated, err := restateAbilities(view, m.Incoming, now)
		if err != nil {
			return nil, err
		}
		commands = append(commands, restated...)
	}
	isRelisting := serves && m.mayLackModels && asksToJoin(m.Up) && m.Up.GetInventory().GetVersion() >= member.Inventory
	hasNews := isRelisting || isNewInventory(m.Up.GetInventory(), member, serves)
	if !m.mayTakeCharge || !hasNews {
		return commands, nil
	}
	joining, err := admitInventory(view, m.Incoming, now, allow)
	if err != nil {
		return nil, err
	}
	if isRelisting { // The Join goes last, since it has the abilities.
		joining = append(joining[1:], joining[0])
	}
	return append(commands, joining...), nil
}

// admitInventory returns the commands for a heartbeat's nodes, or why they are refused. So the agent hears of a
// refusal, and the log does not get it with every heartbeat.
func admitInventory(view View, in Incoming, now time.Time, allow Allow) ([]*logv1.Command, error) {
	commands := Join(view, in.Cluster, in.Up.GetAgent(), in.Up.GetInventory())
	if join := commands[0].GetJoin(); join != nil {
		join.Abilities = abilitiesToLog(view.Level(), join.GetCluster().GetBackend(), in.Up.GetAbilities())
		if err := allow(commands[0]); err != nil {
			return nil, err
		}
	}
	stripToLevel(commands, view.Level())
	return view.Admit(now, commands)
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
func abilitiesToLog(inForce uint32, backend string, stated *logv1.Abilities) *logv1.Abilities {
	if stated == nil {
		return nil
	}
	known := ability.KnownAt(inForce, stated)
	assumed := ability.Assumed(backend)
	if inForce < level.Abilities && assumed != 0 && known.Has(assumed) {
		return nil
	}
	return known.Message()
}

// restateAbilities returns the command that records what the agent in charge can do, if that has changed since it joined,
// or the level has risen and now knows more of it.
func restateAbilities(view View, in Incoming, now time.Time) ([]*logv1.Command, error) {
	if in.Up.GetAbilities() == nil || view.Level() < level.Abilities {
		return nil, nil
	}
	known := ability.KnownAt(view.Level(), in.Up.GetAbilities()).Message()
	if proto.Equal(known, view.Abilities(in.Cluster)) {
		return nil, nil
	}
	join := &logv1.Join{Cluster: &musterv1.Cluster{Name: in.Cluster}, Agent: in.Up.GetAgent(), Abilities: known}
	return view.Admit(now, []*logv1.Command{{Op: &logv1.Command_Join{Join: join}}})
}
