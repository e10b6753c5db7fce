package member

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/mailbox"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/member/internal/journal"
	"github.com/muster-sched/muster/member/internal/kube"
	"github.com/muster-sched/muster/member/internal/process"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// An agent connects its loop to the bus, the journal, a backend and the clock.
type agent struct {
	Config
	journal *journal.Journal
	bus     *bus.Conn
	address string // on that
	backend backend
	reports *mailbox.Box[*logv1.Report]
	// candidate says whether it may take over from another agent.
	candidate atomic.Bool
}

func (a *agent) serve(ctx context.Context, start protocol.AgentConfig) error {
	downs, err := a.bus.Downs(ctx, a.address)
	if err != nil {
		return err
	}
	if err := a.bus.ServeOutput(ctx, a.address, start.Self.GetId(), a.backend.Output); err != nil {
		return err
	}
	cfg := loop.AgentConfig{
		AgentConfig: start, Backend: a.backend, Write: a.journal.Write, Joined: a.Joined, Log: a.Log,
		Send: func(up *busv1.Up) { a.bus.SendUp(a.address, up) },
	}
	if cluster, ok := a.backend.(*kube.Backend); ok { // only its nodes change
		cfg.Stock = cluster.Stock
	}
	machine, ticks := loop.NewAgent(cfg), time.Tick(protocol.TickInterval)
	unanswered := time.AfterFunc(5*protocol.TickInterval, func() {
		a.Log.Warn("no broker answers; still trying. If the cluster was deleted or has other credentials, run `muster join` again")
	})
	defer unanswered.Stop()

	for {
		if err := machine.Step(time.Now(), process.Clock()); err != nil {
			return err
		}
		select {
		case down := <-downs:
			unanswered.Stop()
			machine.Receive(down.Body)
		case <-ticks:
			machine.Tick(a.candidate.Load())
		case <-a.reports.Ready():
		case <-ctx.Done():
			return nil
		}
		// All that has gathered shares one write to the journal.
		for range len(downs) {
			machine.Receive((<-downs).Body)
		}
		for _, report := range a.reports.Take() {
			machine.Observe(report)
		}
	}
}
