package loop

import (
	"context"
	"log/slog"
	"time"

	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Term is the log, as its leader has it for one term. Several goroutines call it at once. An error ends both loops.
type Term interface {
	// View shows every command for which Commit has returned.
	View() protocol.View
	// Commit stamps commands with the time, and returns once they are on the disks of a quorum, and applied.
	Commit(ctx context.Context, commands ...*logv1.Command) error
	// Verify returns nil once a quorum has confirmed, after the call began, that this broker leads. It waits for no Commit.
	Verify(ctx context.Context) error
	// Now returns the time, unless this broker's clock is not fit to lead by.
	Now() (time.Time, error)
	// Allow refuses a command that the feature level in force does not have. That error ends nothing.
	Allow(command *logv1.Command) error
}

// Bus carries messages to the agents, or drops them.
type Bus interface {
	Connected() bool
	SendDown(address string, down *busv1.Down)
}

// Observer is told what the API shows of a leader.
type Observer interface {
	// Offline is told by the Scheduler when the broker loses or regains NATS.
	Offline(offline bool)
	// Differences is told by the Dispatcher how the clusters differ from the backup, while the federation is paused.
	Differences(lines []string)
}

// LeaderConfig is what a leader's loops work with.
type LeaderConfig struct {
	Term     Term
	Bus      Bus
	Observer Observer
	// Round runs one on the Term's latest View.
	Round func(now time.Time) Round
	// GoWrite runs a write of the Dispatcher's on another goroutine, and then wakes the Dispatcher. An error ends both loops.
	// The write must have returned before this broker begins to lead again.
	GoWrite func(write func(context.Context) error)
	// GoSlow runs the slow part of a round on another goroutine, and then wakes the Scheduler. Nothing need wait for it.
	GoSlow func(work func())
	// Silence is how long an agent may go unheard.
	Silence time.Duration
	// Federation becomes the federation's id, if it has none yet.
	Federation string
	Log        *slog.Logger
}

// Lead returns a leader's two loops, once the Term's View shows all that earlier terms committed.
func Lead(ctx context.Context, cfg LeaderConfig) (*Dispatcher, *Scheduler, error) {
	if err := cfg.Term.Commit(ctx, leadCommand(cfg.Federation)); err != nil {
		return nil, nil, err
	}
	return newDispatcher(cfg), &Scheduler{cfg: cfg}, nil
}

// leadCommand restarts the timers that agents can meet only while a leader hears them.
func leadCommand(federation string) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Lead{Lead: &logv1.Lead{Federation: federation}}}
}
