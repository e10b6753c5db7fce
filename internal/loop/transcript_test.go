package loop_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A transcript is what the commands of one paragraph have printed.
type transcript struct {
	output    []string
	printedAt time.Duration
	// hidesRoutine is true while routine messages are left out.
	hidesRoutine bool
}

func (t *transcript) isHidden(isRoutine bool) bool { return t.hidesRoutine && isRoutine }

// isRoutineUp reports whether a message is a heartbeat that says no more than the last one did.
func isRoutineUp(up, last *busv1.Up) bool {
	hasSameNodes := up.GetInventory().GetVersion() == last.GetInventory().GetVersion()
	hasSameReports := slices.Equal(up.GetReports(), last.GetReports())
	return protocol.IsHeartbeat(up) && up.GetBehind() == last.GetBehind() && hasSameNodes && hasSameReports
}

// isRoutineDown reports whether a message is an answer that says no more than the last one did.
func isRoutineDown(down, last *busv1.Down) bool {
	hasSameRole := down.GetAck().GetRole() == last.GetAck().GetRole()
	return down.GetAck() != nil && down.GetUpdate() == nil && hasSameRole
}

func (w *world) jobName(id uint64) string { return w.state.View().Job(federation.JobID(id)).GetName() }

func describeRun(agent *logv1.Agent) string {
	return fmt.Sprintf("%s (run %d)", agent.GetId(), agent.GetRun())
}

func describePiece(piece *busv1.Piece) string {
	return fmt.Sprintf("%s#%d", piece.GetJobName(), piece.GetAttempt())
}

func describeReport(w *world, report *logv1.Report) string {
	text := fmt.Sprintf("%s#%d is %s", w.jobName(report.GetJob()), report.GetAttempt(), report.GetProgress())
	if report.GetOutcome() != nil {
		text += fmt.Sprintf(" (%s)", report.GetOutcome().GetReason())
	}
	return text
}

func describeUp(w *world, up *busv1.Up) string {
	var parts []string
	if protocol.IsHeartbeat(up) {
		parts = append(parts, "heartbeat")
	}
	if up.GetBehind() {
		parts = append(parts, "wants the whole set")
	}
	if inventory := up.GetInventory(); inventory != nil {
		parts = append(parts, fmt.Sprintf("has %d nodes", len(inventory.GetNodes())))
	}
	for _, report := range up.GetReports() {
		parts = append(parts, describeReport(w, report))
	}
	return strings.Join(parts, "; ")
}

func describeDown(w *world, down *busv1.Down) string {
	var parts []string
	if ack := down.GetAck(); ack != nil {
		parts = append(parts, "answer: "+ack.GetRole().String())
	}
	parts = append(parts, fmt.Sprint("revision ", down.GetRevision()))
	if down.GetUpdate() != nil {
		parts = append(parts, describeUpdate(w, down.GetUpdate()))
	}
	return strings.Join(parts, "; ")
}

func describeUpdate(w *world, update *busv1.Update) string {
	var changes []string
	for _, piece := range update.GetPut() {
		changes = append(changes, fmt.Sprintf("%s %s (is %s)", piece.GetOrder(), describePiece(piece), piece.GetProgress()))
	}
	for _, job := range update.GetRemove() {
		changes = append(changes, "remove "+w.jobName(job))
	}
	if update.GetBase() == 0 {
		return "whole set: [" + strings.Join(changes, ", ") + "]"
	}
	return fmt.Sprintf("since %d: %s", update.GetBase(), strings.Join(changes, ", "))
}

// describeCommand returns a line for each thing that a command logs.
func (w *world) describeCommand(command *logv1.Command) (lines []string) {
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	switch op := command.GetOp().(type) {
	case *logv1.Command_Submit:
		say("Submit: %s", op.Submit.GetDocuments()[0].GetJob().GetName())
	case *logv1.Command_Join:
		say("Join: %s serves cluster %s", describeRun(op.Join.GetAgent()), op.Join.GetCluster().GetName())
	case *logv1.Command_Inventory:
		say("Inventory: %d nodes of %s are new or changed", len(op.Inventory.GetPut()), op.Inventory.GetCluster())
	case *logv1.Command_Silence:
		if op.Silence.GetQuiet() == 0 {
			say("Silence: %s is heard again", op.Silence.GetAgent())
		} else {
			say("Silence: %s has been quiet for at least %v", op.Silence.GetAgent(), time.Duration(op.Silence.GetQuiet()))
		}
	case *logv1.Command_Reports:
		for _, report := range op.Reports.GetReports() {
			say("Reports: in %s, %s", op.Reports.GetCluster(), describeReport(w, report))
		}
	case *logv1.Command_Plan:
		for _, placement := range op.Plan.GetPlacements() {
			say("Plan: place %s#%d on %s", w.jobName(placement.GetJob()), placement.GetAttempt(), describeNodes(placement))
		}
		for _, expiry := range op.Plan.GetExpiries() {
			say("Plan: the time of %s in state %s is up", w.jobName(expiry.GetJob()), expiry.GetState())
		}
	}
	if lines == nil {
		return []string{strings.TrimPrefix(fmt.Sprintf("%T", command.GetOp()), "*logv1.Command_")}
	}
	return lines
}

func describeNodes(placement *logv1.Placement) string {
	var nodes []string
	for _, assignment := range placement.GetSlots() {
		nodes = append(nodes, assignment.GetNode())
	}
	return strings.Join(nodes, ", ")
}
