package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/member"
	"github.com/muster-sched/muster/proto/musterv1"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "agent --cluster NAME --data DIR --nats URLS", Short: "Run a cluster's agent", Args: takes(0, 0),
		Long: "Run a cluster's agent. Without --fleet, the cluster is this host. Pods outlive the agent, and its next run adopts them.",
	}
	var cfg member.Config
	name := cmd.Flags().String("cluster", "", "the cluster's `NAME`")
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the `DIR` for the journal and the pods' output")
	nats, etcd := natsFlag(cmd), etcdFlag(cmd, ", so that a second agent can stand by")
	fleetPath := cmd.Flags().String("fleet", "", "take the cluster's backend and nodes from this `FILE`, and its labels and network if it is new")
	cmd.Flags().StringVar(&cfg.Advertise, "advertise", "", "the `HOST` at which other pods reach this one's (default: its name)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cfg.NATS, cfg.Etcd = nats(), etcd(); *name == "" || cfg.Dir == "" || cfg.NATS == "" {
			return usageError(cmd, errors.New("give --cluster, --data and --nats"))
		}
		cfg.Cluster = &musterv1.Cluster{Name: *name}
		if *fleetPath != "" {
			fleet, err := readFile(*fleetPath, document.ReadFleet)
			if err != nil {
				return err
			}
			if cfg.Cluster = fleet.Cluster(*name); cfg.Cluster == nil {
				return fmt.Errorf("%s has no cluster %q; add it, or give another --cluster", *fleetPath, *name)
			}
		}
		cfg.Joined = func() { fmt.Println("ready as the agent of cluster", *name) }
		return member.Run(interruptible(cmd.Context()), cfg)
	}
	return cmd
}
