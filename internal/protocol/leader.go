package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
)

// Leader is the leader's end, for one term. Its caller has two duties, and the first does not wait for the second.
//
// To stay in touch with the agents:
//
//  1. Call Hear for each message, and Tick at each tick.
//  2. Call Advance with each later View, and send what that returns.
//  3. If the Leader Owes answers, check with a quorum that it still leads, and only then send its Answers.
//
// To keep the log up to date, one write at a time:
//
//  1. Call BeginWrite with the messages that were heard since the last write.
//  2. Commit the Write's Commands. This step may take long, and may run on another goroutine.
//  3. Call Advance with a View that shows those commands, and then EndWrite.
type Leader struct {
	view View
	// greeted is true once every cluster has been told its revision in this term.
	greeted bool

	// silence is how long an agent may go unheard before its cluster is silent.
	silence time.Duration
	// quietTicks counts the ticks since each agent was heard. A leader that was itself held up misses ticks, and so
	// blames nobody for that time, as it would if it read a clock.
	quietTicks map[agentID]int
	// ticked is true if there has been a tick since the last write began.
	ticked bool
	// silencing has the agents whose Silence is on its way into the log.
	silencing map[agentID]bool

	// relisted has the clusters all of whose nodes this Leader has compared with the log, at a level that has GPU models.
	relisted map[string]bool

	unanswered map[runID]*heartbeats
	// differences holds what each agent last said while the federation was paused.
	differences map[agentID][]string
}

// An agentID names an agent, through all of its runs.
type agentID struct{ cluster, id string }

func (a agentID) compare(b agentID) int {
	return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.id, b.id))
}

// A runID names one run of an agent.
type runID struct {
	agent agentID
	run   uint64
}

func (a runID) compare(b runID) int {
	return cmp.Or(a.agent.compare(b.agent), cmp.Compare(a.run, b.run))
}

// Incoming is a message from a cluster.
type Incoming struct {
	Cluster string
	Up      *busv1.Up
}

func (in Incoming) sender() runID {
	return runID{agentID{in.Cluster, in.Up.GetAgent().GetId()}, in.Up.GetAgent().GetRun()}
}

// Outgoing is a message for a cluster.
type Outgoing struct {
	Cluster string
	Down    *busv1.Down
}

// NewLeader starts from a View that holds all of the earlier terms. It calls a cluster silent after the given time.
func NewLeader(view View, silence time.Duration) *Leader {
	return &Leader{
		view:        view,
		silence:     silence,
		quietTicks:  map[agentID]int{},
		silencing:   map[agentID]bool{},
		relisted:    map[string]bool{},
		unanswered:  map[runID]*heartbeats{},
		differences: map[agentID][]string{},
	}
}

// IsHeartbeat tells a heartbeat, which repeats all that the leader has not shown to know, from a message that has only
// fresh reports.
func IsHeartbeat(up *busv1.Up) bool { return up.GetSent() != 0 }

// Hear ends an agent's silence, and notes the answer that its heartbeat is owed.
func (l *Leader) Hear(in Incoming) {
	up := in.Up
	if isOfOtherFederation(l.view, up) {
		l.owe(in).refusal = fmt.Sprintf(
			"its data directory belongs to federation %s, and the broker's to %s; "+
				"point it at its own broker, or give it a new directory",
			up.GetOrigin().GetFederation(), l.view.Origin().GetFederation())
		return
	}
	if isOfLaterEpoch(l.view, up) {
		return
	}
	agent := in.sender().agent
	delete(l.quietTicks, agent)
	if !IsHeartbeat(up) {
		return
	}
	l.oweHeartbeat(in)
	if l.view.Paused() && isOfThisHistory(l.view, up) && !up.GetBehind() {
		l.differences[agent] = shorten(slices.Concat(up.GetDifferences(), l.unknownToBackup(up.GetRemains())))
	}
}

func isOfOtherFederation(view View, up *busv1.Up) bool {
	pinned := up.GetOrigin().GetFederation()
	return pinned != "" && pinned != view.Origin().GetFederation()
}

// isOfLaterEpoch reports whether the sender follows a restored federation, which has replaced this one.
func isOfLaterEpoch(view View, up *busv1.Up) bool {
	return up.GetOrigin().GetEpoch() > view.Origin().GetEpoch()
}

// isOfThisHistory reports whether the sender's reports are on the attempts of this log.
func isOfThisHistory(view View, up *busv1.Up) bool {
	return proto.Equal(up.GetOrigin(), view.Origin())
}

// Advance moves on to a later View, and returns the changes to each cluster's set.
func (l *Leader) Advance(view View) (out []Outgoing) {
	updates := view.Updates(l.view)
	// The last leader may have died with changes unsent, and the end of a pause changes no set.
	toAll := !l.greeted || view.Paused() != l.view.Paused()
	l.view = view
	l.greeted = true
	if len(updates) == 0 && !toAll {
		return nil
	}
	for cluster, member := range view.Members() {
		if update := updates[cluster]; update != nil || toAll {
			down := &busv1.Down{Origin: view.Origin(), Paused: view.Paused(), Revision: member.Revision, Update: update}
			out = append(out, Outgoing{cluster, down})
		}
	}
	return out
}
