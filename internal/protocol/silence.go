package protocol

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/proto/logv1"
)

// Tick counts one more interval of silence for every agent. Hear starts an agent's count again.
func (l *Leader) Tick() {
	counted := map[agentID]int{}
	for cluster, member := range l.view.Members() {
		for _, agent := range l.agentsOf(cluster, member) {
			counted[agent] = l.quietTicks[agent] + 1
		}
	}
	l.quietTicks = counted
	l.ticked = true
}

// agentsOf returns, in order, the agent in charge of a cluster and those that it has replaced but which still have pieces.
func (l *Leader) agentsOf(cluster string, member Member) []agentID {
	agents := []agentID{{cluster, member.Agent.GetId()}}
	for _, id := range l.view.Orphans(cluster) {
		agents = append(agents, agentID{cluster, id})
	}
	slices.SortFunc(agents, agentID.compare)
	return slices.Compact(agents)
}

// takeSilences returns, once after a tick, the commands that take silent clusters out of the fleet, and give up the
// pieces whose time has come. The agents that they name get no answer until the write has ended.
func (l *Leader) takeSilences() (commands []*logv1.Command) {
	if !l.ticked {
		return nil
	}
	l.ticked = false
	for cluster, member := range l.view.Members() {
		for _, agent := range l.agentsOf(cluster, member) {
			quiet := l.unheardFor(agent)
			if quiet <= 0 {
				continue
			}
			isInCharge := agent.id == member.Agent.GetId()
			fallsSilent := isInCharge && !member.Silent && l.isSilent(agent)
			if fallsSilent || l.view.Loses(cluster, agent.id, quiet) {
				commands = append(commands, silenceCommand(agent, quiet))
				l.silencing[agent] = true
			}
		}
	}
	return commands
}

// unheardFor is a lower bound: the first tick may come at once, and the second too if the first was late.
func (l *Leader) unheardFor(agent agentID) time.Duration {
	return time.Duration(l.quietTicks[agent]-2) * TickInterval
}

func (l *Leader) isSilent(agent agentID) bool { return l.unheardFor(agent)+TickInterval >= l.silence }

// silenceCommand with a time of 0 says that the agent is heard again.
func silenceCommand(agent agentID, quiet time.Duration) *logv1.Command {
	silence := &logv1.Silence{Cluster: agent.cluster, Agent: agent.id, Quiet: int64(quiet)}
	return &logv1.Command{Op: &logv1.Command_Silence{Silence: silence}}
}
