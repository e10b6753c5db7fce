package protocol

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A Write puts in the log what the agents have said, and their silence. It shares nothing with its Leader but a View,
// which never changes.
type Write struct {
	view     View
	messages []message
	silences []*logv1.Command
}

// A message is one that a Write records.
type message struct {
	Incoming
	// mayTakeCharge is the Leader's judgement, since only the Leader knows how long the agent in charge has been quiet.
	mayTakeCharge bool
	// mayLackModels is the Leader's judgement too. Commands sets isRelisted once the message has put an end to that.
	mayLackModels, isRelisted bool
	// refusal is why the sender may not join, once Commands has found that it may not.
	refusal string
}

// Allow refuses a command that the feature level in force does not have.
type Allow func(*logv1.Command) error

// BeginWrite takes messages that Hear has had. It returns nil if there is nothing to write.
func (l *Leader) BeginWrite(heard []Incoming) *Write {
	write := &Write{view: l.view, silences: l.takeSilences()}
	for _, in := range heard {
		if !isOfOtherFederation(l.view, in.Up) && !isOfLaterEpoch(l.view, in.Up) {
			m := message{Incoming: in, mayTakeCharge: l.mayTakeCharge(in), mayLackModels: l.mayLackModels(in.Cluster)}
			write.messages = append(write.messages, m)
		}
	}
	if len(write.messages) == 0 && len(write.silences) == 0 {
		return nil
	}
	return write
}

// Commands works out what to log, which is nothing for plain heartbeats. For an agent that joins, the work is in line
// with the number of its nodes.
func (w *Write) Commands(now time.Time, allow Allow) (commands []*logv1.Command) {
	// Nodes are logged as changes to those of the View. So only one run of an agent may join a cluster in a write, and any other asks again.
	joined := map[string]*logv1.Agent{}
	for i, m := range w.messages {
		if first := joined[m.Cluster]; first != nil && !proto.Equal(first, m.Up.GetAgent()) {
			m.mayTakeCharge = false
		}
		membership, err := membershipCommands(w.view, m, now, allow)
		if err != nil {
			// An error that is no refusal passes, and the agent asks again.
			if refusal := musterv1.AsRefusal(err); refusal != nil {
				w.messages[i].refusal = refusal.Error()
			}
			continue
		}
		if slices.ContainsFunc(membership, isInventory) {
			joined[m.Cluster] = m.Up.GetAgent()
			w.messages[i].isRelisted = w.view.Level() >= level.GPUModels && asksToJoin(m.Up)
		}
		commands = append(commands, membership...)
		commands = append(commands, reportCommands(w.view, m.Incoming)...)
	}
	return append(commands, w.silences...)
}

func isInventory(command *logv1.Command) bool { return command.GetInventory() != nil }

// reportCommands returns the commands for those of a message's reports that the log does not have.
func reportCommands(view View, in Incoming) (commands []*logv1.Command) {
	if !isOfThisHistory(view, in.Up) {
		return nil
	}
	var news []*logv1.Report
	for _, report := range in.Up.GetReports() {
		if view.IsNews(in.Cluster, in.Up.GetAgent(), report) {
			news = append(news, report)
		}
	}
	for part := range batch.Messages(news) {
		reports := &logv1.Reports{Cluster: in.Cluster, Agent: in.Up.GetAgent(), Reports: part}
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Reports{Reports: reports}})
	}
	stripToLevel(commands, view.Level())
	return commands
}

// stripToLevel is for what an agent has said, since an agent may be newer than the level in force, or than the brokers.
func stripToLevel(commands []*logv1.Command, inForce uint32) {
	for _, command := range commands {
		level.Strip(command, inForce)
	}
}

// EndWrite says that the latest View shows the commands of a Write. It lets go the answers that have waited for those.
func (l *Leader) EndWrite(write *Write) {
	clear(l.silencing)
	for _, m := range write.messages {
		if m.refusal != "" {
			l.owe(m.Incoming).refusal = m.refusal
		}
		if m.isRelisted {
			l.relisted[m.Cluster] = true
		}
		if owed := l.unanswered[m.sender()]; owed != nil && asksToJoin(m.Up) {
			owed.awaitsJoin = false
		}
	}
}
