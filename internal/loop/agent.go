package loop

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Backend runs pieces. No call waits for a pod: the backend reports each piece's progress, up to Gone, and the caller hands
// those reports to Observe.
type Backend interface {
	// Prepare checks a piece and holds what it needs. Start or Stop follows.
	Prepare(piece *busv1.Piece)
	Start(piece *busv1.Piece)
	// Stop may come again with a shorter grace period, which counts from when the pods began to stop.
	Stop(piece *busv1.Piece)
	// Adopt takes over a piece that an earlier run may have started.
	Adopt(entry *busv1.JournalEntry)
	// Forget says that the log has the result of a job's piece.
	Forget(job uint64)
	// Touch renews the leases of all pieces, as of a time on the steady clock.
	Touch(at time.Duration) error
	// Remains describes the jobs that left output, and Prune removes that of one.
	Remains() ([]*busv1.Remains, error)
	Prune(job uint64) error
}

// AgentConfig is what an Agent works with.
type AgentConfig struct {
	protocol.AgentConfig
	Backend Backend
	// Write carries out the journal's part of the effects, and returns when that is on disk.
	Write func(protocol.Effects) error
	Send  func(*busv1.Up)
	// Stock returns the nodes that may have changed since its last call. It is nil if none ever do.
	Stock func() *busv1.Inventory
	// CurrentAbilities returns what the backend can do now. It is nil if that never changes.
	CurrentAbilities func() *logv1.Abilities
	// Joined, unless it is nil, is called once the brokers know the cluster's nodes.
	Joined func()
	Log    *slog.Logger
}

// Agent is the loop of one run of an agent. Its caller calls Step at the start, and after any number of calls to Receive,
// Observe and Tick.
type Agent struct {
	cfg    AgentConfig
	end    *protocol.Agent
	role   busv1.Ack_Role
	joined bool
}

// NewAgent begins a run.
func NewAgent(cfg AgentConfig) *Agent {
	return &Agent{cfg: cfg, end: protocol.NewAgent(cfg.AgentConfig)}
}

// Receive takes a message from a leader.
func (a *Agent) Receive(down *busv1.Down) { a.end.Receive(down) }

// Observe takes the backend's word on a piece.
func (a *Agent) Observe(report *logv1.Report) { a.end.Observe(report) }

// Tick is due every protocol.TickInterval. A candidate offers to take over from an agent that is silent.
func (a *Agent) Tick(candidate bool) {
	if a.cfg.Stock != nil {
		a.end.Stock(a.cfg.Stock())
	}
	if a.cfg.CurrentAbilities != nil {
		a.end.Restate(a.cfg.CurrentAbilities())
	}
	a.end.Tick(candidate)
}

// Step does all that follows from what has arrived. Steady is the positive reading of a clock that is never set. After an
// error, the run is over.
func (a *Agent) Step(now time.Time, steady time.Duration) error {
	if a.end.NeedsSurvey() {
		remains, err := a.cfg.Backend.Remains()
		if err != nil {
			return fmt.Errorf("cannot list the pods' output: %w", err)
		}
		a.end.Survey(remains)
	}
	effects := a.end.Flush(now, steady)
	// A pod that the journal does not know would be taken for lost after a crash, and its job would run a second time.
	if err := a.cfg.Write(effects); err != nil {
		return fmt.Errorf("cannot write the journal: %w", err)
	}
	a.direct(effects)
	if effects.Up != nil {
		a.cfg.Send(effects.Up)
	}
	if refusal := a.end.Refusal(); refusal != "" {
		return fmt.Errorf("the broker refuses this agent: %s", refusal)
	}
	a.announce()
	return nil
}

// direct gives the backend its part of the effects. Stops come before the leases are renewed, and those before any start.
func (a *Agent) direct(e protocol.Effects) {
	backend := a.cfg.Backend
	for _, job := range e.Forget {
		backend.Forget(job)
	}
	for _, entry := range e.Adopt {
		backend.Adopt(entry)
	}
	for _, piece := range e.Stop {
		backend.Stop(piece)
	}
	if e.Touch != 0 {
		if err := backend.Touch(e.Touch); err != nil {
			a.cfg.Log.Warn("cannot renew the pods' leases, so those with `onClusterLost: retry` will stop", "error", err)
		}
	}
	for _, piece := range e.Prepare {
		backend.Prepare(piece)
	}
	for _, piece := range e.Start {
		backend.Start(piece)
	}
	for _, job := range e.Prune {
		if err := backend.Prune(job); err != nil {
			a.cfg.Log.Warn("cannot remove a pruned job's output", "error", err)
		}
	}
}

// announce tells the operator and the caller of a change in the agent's role.
func (a *Agent) announce() {
	role := a.end.Role()
	if role == busv1.Ack_Standby && a.role != role {
		a.cfg.Log.Info("another agent serves the cluster, and this one stands by")
	}
	a.role = role
	if a.cfg.Joined != nil && !a.joined && a.end.Joined() {
		a.joined = true
		a.cfg.Joined()
	}
}
