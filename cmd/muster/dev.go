package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/muster-sched/muster/broker"
	"github.com/muster-sched/muster/deploy/examples"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/embedded"
	"github.com/muster-sched/muster/member"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/storage/registry"
)

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "dev", Short: "Run a broker, NATS, etcd and a fleet's agents in one process", Args: takes(0, 0),
		Long: "Run a broker, NATS, etcd and a fleet's agents in one process. " +
			"Ctrl-C stops the pods; their jobs run again at the next start.",
		Example: `  muster dev
  muster dev --fleet fleet.yaml --data ./trial   # for MUSTER_CONFIG=./trial/client.yaml`,
	}
	cfg := brokerFlags(cmd)
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the `DIR` for all state and client.yaml (default ~/.muster)")
	fleetPath := cmd.Flags().String("fleet", "",
		"the `FILE` of clusters and queues (default: three small clusters on this host)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		fleet, err := readFleet("the example fleet", strings.NewReader(examples.Fleet()))
		if *fleetPath != "" {
			fleet, err = readFile(*fleetPath, readFleet)
		}
		if err != nil {
			return err
		}
		if cfg.Dir == "" {
			cfg.Dir, err = client.DefaultDir()
			if err != nil {
				return err
			}
		}
		return dev(interruptible(cmd.Context()), *cfg, fleet)
	}
	return cmd
}

func dev(ctx context.Context, cfg broker.Config, fleet *document.Fleet) error {
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(cfg.Dir, "dev.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return err
	}
	if !locked {
		return fmt.Errorf("data directory %s is in use; stop the `muster dev` that has it, or choose another with --data", cfg.Dir)
	}
	defer lock.Close()
	nats, stopNATS, err := embedded.NATS()
	if err != nil {
		return err
	}
	defer stopNATS()
	etcd, stopEtcd, err := embedded.Etcd(filepath.Join(cfg.Dir, "dev.etcd"))
	if err != nil {
		return err
	}
	defer stopEtcd()

	cfg.NATS = nats
	cfg.Etcd = registry.Config(etcd)
	err = runFederation(ctx, cfg, fleet)
	if ctx.Err() != nil {
		return nil // it was asked to stop
	}
	return err
}

// runFederation runs a broker and, once that is ready and has the fleet, an agent for each cluster.
func runFederation(ctx context.Context, cfg broker.Config, fleet *document.Fleet) error {
	g, ctx := errgroup.WithContext(ctx)
	cfg.Ready = func(admin client.Config) {
		var joined atomic.Int64
		announceAfterLast := func() {
			if soFar := joined.Add(1); soFar == int64(len(fleet.Clusters)) {
				warnOfQueues(ctx, admin)
				announce(admin, cfg.Dir)
			}
		}
		g.Go(func() error {
			if err := applyFleet(ctx, admin, fleet, filepath.Join(cfg.Dir, "dev.fleet")); err != nil {
				return err
			}
			for _, cluster := range fleet.Clusters {
				agent := member.Config{
					Dir: filepath.Join(cfg.Dir, "agents", cluster.GetName()), NATS: cfg.NATS, Cluster: cluster,
					Advertise: "127.0.0.1", User: strconv.Itoa(os.Geteuid()), StopPods: true, Joined: announceAfterLast,
				}
				g.Go(func() error { return member.Run(ctx, agent) })
			}
			return nil
		})
	}
	g.Go(func() error { return broker.Run(ctx, cfg) })
	return g.Wait()
}
