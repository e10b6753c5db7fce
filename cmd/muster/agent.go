package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/member"
	"github.com/muster-sched/muster/proto/musterv1"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "agent --join FILE --data DIR", Short: "Run a cluster's agent", Args: takes(0, 0),
		Long: "Run a cluster's agent. Without --kubernetes or --fleet, the cluster is this host. Pods outlive the agent, and its next run adopts them.",
		Example: `  muster agent --join east.json --data /var/lib/muster-agent   # this host is the cluster
  muster agent --join east.json --data ./agent --kubernetes --kubeconfig east.conf`,
	}
	var cfg member.Config
	join := cmd.Flags().String("join", "", "the `FILE` that muster join wrote for this cluster")
	name := cmd.Flags().String("cluster", "", "without --join: the cluster's `NAME`")
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the `DIR` for the journal and the pods' output")
	cmd.Flags().StringVar(&cfg.NATS, "nats", "", "without --join: "+natsUsage)
	etcd := cmd.Flags().String("etcd", "", "without --join: etcd's `URLS`, so that a second agent can stand by")
	cmd.Flags().BoolVar(&cfg.Insecure, "insecure", false, "allow plain text beyond loopback")
	cmd.Flags().StringVar(&cfg.User, "user", "", "the `USER` that process pods run as (default: nobody for root, and else the agent's own)")
	fleetPath := cmd.Flags().String("fleet", "", "take the cluster's backend and nodes from this `FILE`, and its labels and network if it is new")
	cmd.Flags().StringVar(&cfg.Advertise, "advertise", "", "the `HOST` at which other pods reach this one's (default: its name)")
	kubernetes, k := cmd.Flags().Bool("kubernetes", false, "run the pods in a Kubernetes cluster"), &cfg.Kubernetes
	namespaceFlags(cmd.Flags(), k)
	cmd.Flags().StringVar(&k.Domain, "cluster-domain", "", "the Kubernetes cluster's `DOMAIN` in DNS (default cluster.local)")
	cmd.Flags().BoolVar(&k.HostNetwork, "host-network", false, "put the Kubernetes pods of a gang that spans clusters on their nodes' network")
	cmd.Flags().StringVar(&k.PriorityClass, "priority-class", "", "the Kubernetes pods' priority `CLASS`, which should never preempt")
	cmd.Flags().DurationVar(&k.PullTimeout, "pull-timeout", 0, "how long a Kubernetes pod's image may fail to be pulled (default 1m)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *join != "" {
			if cfg.Join, err = readFile(*join, readCredentials); err != nil {
				return err
			}
		}
		if *name, cfg.Etcd.Endpoints = cmp.Or(*name, cfg.Join.GetCluster()), urls(*etcd); *name == "" || cfg.Dir == "" || cfg.NATS+*join == "" {
			return usageError(cmd, errors.New("give --data, and either --join or --cluster and --nats"))
		}
		cfg.Cluster = &musterv1.Cluster{Name: *name}
		if *fleetPath != "" {
			fleet, err := readFile(*fleetPath, readFleet)
			if err != nil {
				return err
			}
			if cfg.Cluster = fleet.Cluster(*name); cfg.Cluster == nil {
				return fmt.Errorf("%s has no cluster %q; add it, or give another --cluster", *fleetPath, *name)
			}
		}
		if *kubernetes {
			cfg.Cluster.Backend = federation.Kubernetes
		} else if k.Kubeconfig != "" && cfg.Cluster.GetBackend() != federation.Kubernetes {
			return usageError(cmd, errors.New("with --kubeconfig, give --kubernetes too"))
		}
		cfg.Joined = func() { fmt.Println("ready as the agent of cluster", *name) }
		return member.Run(interruptible(cmd.Context()), cfg)
	}
	return cmd
}
