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

// openJournal has a standby wait for a directory that is in use. It will adopt the pods of the agent that has that.
func openJournal(ctx context.Context, cfg Config) (*journal.Journal, protocol.AgentConfig, error) {
	for tries := 1; ; tries++ {
		j, start, err := journal.Open(cfg.Dir, cfg.Cluster.GetName())
		switch {
		case !errors.Is(err, journal.ErrInUse) || len(cfg.Etcd.Endpoints) == 0:
			return j, start, err
		case ctx.Err() != nil:
			return nil, start, ctx.Err()
		case tries == 1:
			cfg.Log.Info("another agent has the data directory, and this one stands by")
		}
	}
}

// campaign seeks the cluster's lease until resign is called.
func (a *agent) campaign(ctx context.Context, self *logv1.Agent) (resign func(), err error) {
	if len(a.Etcd.Endpoints) == 0 {
		a.candidate.Store(true)
		return func() {}, nil
	}
	etcd, err := registry.Open(a.Etcd, a.Log)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		defer etcd.Close()
		etcd.Campaign(ctx, a.Cluster.GetName(), fmt.Sprint(self.GetId(), "/", self.GetRun()), a.candidate.Store)
	})
	return func() { cancel(); running.Wait() }, nil
}
