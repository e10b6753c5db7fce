package member

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/mailbox"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/member/internal/journal"
	"github.com/muster-sched/muster/member/internal/kube"
	"github.com/muster-sched/muster/member/internal/process"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// An agent does the I/O for its end of the protocol.
type agent struct {
	Config
	end     *protocol.Agent
	journal *journal.Journal
	bus     *bus.Conn
	address string // on that
	backend backend
	reports *mailbox.Box[*logv1.Report]
	// candidate says whether it may take over from another agent.
	candidate atomic.Bool
}

func (a *agent) loop(ctx context.Context, self *logv1.Agent) error {
	downs, err := a.bus.Downs(ctx, a.address)
	if err != nil {
		return err
	}
	if err := a.bus.ServeOutput(ctx, a.address, self.GetId(), a.backend.Output); err != nil {
		return err
	}
	ticks := time.Tick(protocol.TickInterval)
	unanswered := time.AfterFunc(5*protocol.TickInterval, func() {
		a.Log.Warn("no broker answers; still trying. If the cluster was deleted or has other credentials, run `muster join` again")
	})
	defer unanswered.Stop()

	for role := busv1.Ack_Vacant; ; {
		if a.end.NeedsSurvey() {
			remains, err := a.backend.Remains()
			if err != nil {
				return fmt.Errorf("cannot list the pods' output: %w", err)
			}
			a.end.Survey(remains)
		}
		if err := a.carryOut(a.end.Flush(time.Now(), process.Clock())); err != nil {
			return err
		}
		if refusal := a.end.Refusal(); refusal != "" {
			return fmt.Errorf("the broker refuses this agent: %s", refusal)
		}
		if role != a.end.Role() {
			if role = a.end.Role(); role == busv1.Ack_Standby {
				a.Log.Info("another agent serves the cluster, and this one stands by")
			}
		}
		if a.end.Joined() && a.Joined != nil {
			a.Joined()
			a.Joined = nil
		}
		select {
		case down := <-downs:
			unanswered.Stop()
			a.end.Receive(down.Body)
		case <-ticks:
			if cluster, ok := a.backend.(*kube.Backend); ok { // only its nodes change
				a.end.Stock(cluster.Stock())
			}
			a.end.Tick(a.candidate.Load())
		case <-a.reports.Ready():
		case <-ctx.Done():
			return nil
		}
		// All that has gathered shares one write to the journal.
		for range len(downs) {
			a.end.Receive((<-downs).Body)
		}
		for _, report := range a.reports.Take() {
			a.end.Observe(report)
		}
	}
}

func (a *agent) carryOut(e protocol.Effects) error {
	if err := a.journal.Write(e); err != nil {
		return fmt.Errorf("cannot write the journal: %w", err)
	}
	for _, job := range e.Forget {
		a.backend.Forget(job)
	}
	for _, entry := range e.Adopt {
		a.backend.Adopt(entry)
	}
	for _, piece := range e.Stop {
		a.backend.Stop(piece)
	}
	if e.Touch != 0 {
		if err := a.backend.Touch(e.Touch); err != nil {
			a.Log.Warn("cannot renew the pods' leases, so those with `onClusterLost: retry` will stop", "error", err)
		}
	}
	for _, piece := range e.Prepare {
		a.backend.Prepare(piece)
	}
	for _, piece := range e.Start {
		a.backend.Start(piece)
	}
	for _, job := range e.Prune {
		if err := a.backend.Prune(job); err != nil {
			a.Log.Warn("cannot remove a pruned job's output", "error", err)
		}
	}
	if e.Up != nil {
		a.bus.SendUp(a.address, e.Up)
	}
	return nil
}
