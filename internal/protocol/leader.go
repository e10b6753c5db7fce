package protocol

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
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
//  1. Commit what Record returns for the messages that were heard, and after a tick what Silences returns.
//  2. Call Advance with a View that shows those commands, and then Applied.
type Leader struct {
	// Allow refuses an agent's Join if the feature level in force cannot record it. At first it allows all.
	Allow func(*logv1.Command) error

	view View
	// greeted is true once every cluster has been told its revision in this term.
	greeted bool

	// silence is how long an agent may go unheard before its cluster is silent.
	silence time.Duration
	// quietTicks counts the ticks since each agent was heard. It reads no clock, so a leader that was itself held up blames nobody.
	quietTicks map[agentID]int
	// silencing has the agents whose Silence is on its way into the log.
	silencing map[agentID]bool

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

func senderOf(cluster string, up *busv1.Up) runID {
	return runID{agentID{cluster, up.GetAgent().GetId()}, up.GetAgent().GetRun()}
}

func (a runID) compare(b runID) int {
	return cmp.Or(a.agent.compare(b.agent), cmp.Compare(a.run, b.run))
}

// Outgoing is a message for a cluster.
type Outgoing struct {
	Cluster string
	Down    *busv1.Down
}

// NewLeader starts from a View that holds all of the earlier terms. It calls a cluster silent after the given time.
func NewLeader(view View, silence time.Duration) *Leader {
	return &Leader{
		Allow:       func(*logv1.Command) error { return nil },
		view:        view,
		silence:     silence,
		quietTicks:  map[agentID]int{},
		silencing:   map[agentID]bool{},
		unanswered:  map[runID]*heartbeats{},
		differences: map[agentID][]string{},
	}
}

// IsHeartbeat tells a heartbeat, which repeats all that the leader has not shown to know, from a message of fresh reports.
func IsHeartbeat(up *busv1.Up) bool { return up.GetSent() != 0 }

// Hear ends an agent's silence, and notes the answer that its heartbeat is owed.
func (l *Leader) Hear(cluster string, up *busv1.Up) {
	sender := senderOf(cluster, up)
	if l.isOfOtherFederation(up) {
		l.owe(sender, up).refusal = "its data directory belongs to federation " + up.GetOrigin().GetFederation() +
			", and the broker's to " + l.view.Origin().GetFederation() + "; point it at its own broker, or give it a new directory"
		return
	}
	if l.isOfLaterEpoch(up) {
		return
	}
	delete(l.quietTicks, sender.agent)
	if !IsHeartbeat(up) {
		return
	}
	l.oweHeartbeat(sender, up)
	if l.view.Paused() && l.isOfThisHistory(up) && !up.GetBehind() {
		l.differences[sender.agent] = shorten(slices.Concat(up.GetDifferences(), l.unknownToBackup(up.GetRemains())))
	}
}

func (l *Leader) isOfOtherFederation(up *busv1.Up) bool {
	pinned := up.GetOrigin().GetFederation()
	return pinned != "" && pinned != l.view.Origin().GetFederation()
}

// isOfLaterEpoch reports whether the sender follows a restored federation, which has replaced this one.
func (l *Leader) isOfLaterEpoch(up *busv1.Up) bool {
	return up.GetOrigin().GetEpoch() > l.view.Origin().GetEpoch()
}

// isOfThisHistory reports whether the sender's reports are on the attempts of this log.
func (l *Leader) isOfThisHistory(up *busv1.Up) bool {
	return proto.Equal(up.GetOrigin(), l.view.Origin())
}

// Record returns the commands that put the news of a message in the log. A plain heartbeat needs none.
func (l *Leader) Record(cluster string, up *busv1.Up) []*logv1.Command {
	if l.isOfOtherFederation(up) || l.isOfLaterEpoch(up) {
		return nil
	}
	var commands []*logv1.Command
	if IsHeartbeat(up) {
		sender := senderOf(cluster, up)
		var err error
		commands, err = l.membershipCommands(cluster, up)
		l.noteJoinRecorded(sender, len(commands) > 0)
		if err != nil {
			// An error that is no refusal passes, and the agent asks again.
			if refusal := musterv1.AsRefusal(err); refusal != nil {
				l.owe(sender, up).refusal = refusal.Error()
			}
			return nil
		}
	}
	if l.isOfThisHistory(up) {
		commands = append(commands, l.reportCommands(cluster, up)...)
	}
	return commands
}

func (l *Leader) reportCommands(cluster string, up *busv1.Up) (commands []*logv1.Command) {
	var news []*logv1.Report
	for _, report := range up.GetReports() {
		if l.view.IsNews(cluster, up.GetAgent(), report) {
			news = append(news, report)
		}
	}
	for part := range batch.Messages(news) {
		reports := &logv1.Reports{Cluster: cluster, Agent: up.GetAgent(), Reports: part}
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Reports{Reports: reports}})
	}
	return commands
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

// Applied says that the latest View shows all that Record and Silences have returned. No answer waits for that any more.
func (l *Leader) Applied() {
	clear(l.silencing)
	for _, owed := range l.unanswered {
		if owed.join == joinUnapplied {
			owed.join = joinNotAwaited
		}
	}
}
