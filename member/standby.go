package member

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/member/internal/journal"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/storage/registry"
)

// usesEtcd reports whether the agent competes with other agents for its cluster's lease.
func usesEtcd(cfg Config) bool { return len(cfg.Etcd.Endpoints) > 0 }

// openJournal opens the journal in the data directory. If another agent has that directory, an agent that uses etcd
// stands by until the directory is free, and so adopts the other agent's pods.
func openJournal(ctx context.Context, cfg Config) (*journal.Journal, protocol.AgentConfig, error) {
	// The loop needs no pause, since journal.Open waits for a while before it gives up on the directory.
	for tries := 1; ; tries++ {
		opened, start, err := journal.Open(cfg.Dir, cfg.Cluster.GetName())
		mustWait := errors.Is(err, journal.ErrInUse) && usesEtcd(cfg)
		if !mustWait {
			return opened, start, err
		}
		if ctx.Err() != nil {
			return nil, start, ctx.Err()
		}
		if tries == 1 {
			cfg.Log.Info("another agent has the data directory, and this one stands by")
		}
	}
}

// campaign seeks the cluster's lease until resign is called, and keeps a.mayTakeOver up to date.
func (a *agent) campaign(ctx context.Context, self *logv1.Agent) (resign func(), err error) {
	if !usesEtcd(a.cfg) {
		a.mayTakeOver.Store(true)
		return func() {}, nil
	}
	etcd, err := registry.Open(a.cfg.Etcd, a.cfg.Log)
	if err != nil {
		return nil, err
	}
	holder := fmt.Sprint(self.GetId(), "/", self.GetRun())
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		defer etcd.Close()
		etcd.Campaign(ctx, a.cfg.Cluster.GetName(), holder, a.mayTakeOver.Store)
	})
	resign = func() {
		cancel()
		running.Wait()
	}
	return resign, nil
}
