package member

import (
	"context"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/mailbox"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/member/internal/journal"
	"github.com/muster-sched/muster/member/internal/kube"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/member/internal/process"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// An agent warns if no broker has answered for this long after its start.
const firstAnswerTimeout = 5 * protocol.TickInterval

// An agent connects its loop to the bus, the journal, a backend and the clock.
type agent struct {
	cfg      Config
	journal  *journal.Journal
	bus      *bus.Conn
	streams  *bus.Streams
	archives *pod.ArchiveCache
	address  string // the cluster's address on the bus
	backend  backend
	reports  *mailbox.Box[*logv1.Report] // what the backend has reported, until the loop takes it
	// mayTakeOver says whether this agent may take the cluster over from another agent.
	mayTakeOver atomic.Bool
}

// runAgent opens the agent's parts, serves until ctx ends, and closes the parts in the reverse order.
func runAgent(ctx context.Context, cfg Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	newTLSConfig, err := applyJoin(&cfg)
	if err != nil {
		return err
	}
	if err := checkAddresses(cfg); err != nil {
		return err
	}
	a := &agent{
		cfg:     cfg,
		address: bus.Address(cfg.Cluster.GetName(), cfg.Join.GetKey()),
		reports: mailbox.New[*logv1.Report](),
	}

	var start protocol.AgentConfig
	a.journal, start, err = openJournal(ctx, cfg)
	if err != nil {
		return err
	}
	defer a.journal.Close()

	// An agent that has joined before goes on without NATS: it has pods to look after, and its credentials are known to be right.
	joinedBefore := start.Origin.GetFederation() != ""
	a.bus, err = bus.Await(ctx, cfg.NATS, newTLSConfig, joinedBefore, cfg.Log)
	if err != nil {
		return err
	}
	defer a.bus.Close()

	a.streams, err = a.bus.Streams()
	if err != nil {
		return err
	}
	defer a.streams.Close()
	a.archives = pod.NewArchiveCache(filepath.Join(cfg.Dir, "workdirs"), a.fetchWorkdir)

	a.backend, err = a.newBackend(ctx, &start)
	if err != nil {
		return err
	}
	defer a.backend.Close()
	start.Kept, err = a.backend.Kept()
	if err != nil {
		return err
	}

	resign, err := a.campaign(ctx, start.Self)
	if err != nil {
		return err
	}
	defer resign()
	return a.serve(ctx, start)
}

// serve feeds the agent's loop with messages, ticks and reports, until ctx ends or a step fails.
func (a *agent) serve(ctx context.Context, start protocol.AgentConfig) error {
	downs, err := a.bus.Downs(ctx, a.address)
	if err != nil {
		return err
	}
	if err := a.bus.ServeOutput(ctx, a.address, start.Self.GetId(), a.backend.Output); err != nil {
		return err
	}
	if err := a.streams.ServeAsAgent(ctx, a.address, start.Self.GetId(), a.serveSession); err != nil {
		return err
	}
	machine := loop.NewAgent(a.loopConfig(start))
	ticks := time.Tick(protocol.TickInterval)
	silenceWarning := time.AfterFunc(firstAnswerTimeout, func() {
		a.cfg.Log.Warn("no broker answers; still trying. " +
			"If the cluster was deleted or has other credentials, run `muster join` again")
	})
	defer silenceWarning.Stop()

	for {
		if err := machine.Step(time.Now(), process.Clock()); err != nil {
			return err
		}
		select {
		case down := <-downs:
			silenceWarning.Stop()
			machine.Receive(down.Body)
		case <-ticks:
			machine.Tick(a.mayTakeOver.Load())
		case <-a.reports.Ready():
		case <-ctx.Done():
			return nil
		}
		// All that has gathered goes into the next step, and so shares one write to the journal.
		for range len(downs) {
			down := <-downs
			machine.Receive(down.Body)
		}
		for _, report := range a.reports.Take() {
			machine.Observe(report)
		}
	}
}

func (a *agent) loopConfig(start protocol.AgentConfig) loop.AgentConfig {
	cfg := loop.AgentConfig{
		AgentConfig: start,
		Backend:     pruningBackend{a.backend, a.archives},
		Write:       a.journal.Write,
		Send:        func(up *busv1.Up) { a.bus.SendUp(a.address, up) },
		Joined:      a.cfg.Joined,
		Log:         a.cfg.Log,
	}
	// Only a Kubernetes cluster's nodes and abilities change while its agent runs.
	if cluster, ok := a.backend.(*kube.Backend); ok {
		cfg.Stock, cfg.CurrentAbilities = cluster.Stock, cluster.Abilities
	}
	return cfg
}
