// Package busv1 holds the messages between the leader and the agents.
package busv1

import "github.com/muster-sched/muster/proto/logv1"

// Report returns a report on the piece.
func (p *Piece) Report(progress logv1.Progress, outcome *logv1.Outcome) *logv1.Report {
	return &logv1.Report{Job: p.GetJob(), Attempt: p.GetAttempt(), Progress: progress, Outcome: outcome}
}
