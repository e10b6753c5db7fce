package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/member"
	"github.com/muster-sched/muster/proto/musterv1"
)

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "agent --join FILE --data DIR", Short: "Run a cluster's agent", Args: takes(0, 0),
		Long: "Run a cluster's agent. Without --kubernetes or --fleet, the cluster is this host. Pods outlive the agent, " +
			"and its next run adopts them.",
		Example: `  muster agent --join east.json --data /var/lib/muster-agent   # this host is the cluster
  muster agent --join east.json --data ./agent --kubernetes --kubeconfig east.conf`,
	}
	flags := newAgentFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.config(cmd)
		if err != nil {
			return err
		}
		cfg.Joined = func() { fmt.Println("ready as the agent of cluster", cfg.Cluster.GetName()) }
		return member.Run(interruptible(cmd.Context()), cfg)
	}
	return cmd
}

// agentFlags are the values of the agent's flags. Those that need no more work go straight into cfg.
type agentFlags struct {
	cfg                 member.Config
	joinPath, fleetPath string
	cluster, etcd       string
	kubernetes          bool
}

func newAgentFlags(flags *pflag.FlagSet) *agentFlags {
	a := new(agentFlags)
	flags.StringVar(&a.joinPath, "join", "", "the `FILE` that muster join wrote for this cluster")
	flags.StringVar(&a.cluster, "cluster", "", "without --join: the cluster's `NAME`")
	flags.StringVar(&a.cfg.Dir, "data", "", "the `DIR` for the journal and the pods' output")
	flags.StringVar(&a.cfg.NATS, "nats", "", "without --join: "+natsUsage)
	flags.StringVar(&a.etcd, "etcd", "", "without --join: etcd's `URLS`, so that a second agent can stand by")
	flags.BoolVar(&a.cfg.Insecure, "insecure", false, "allow plain text beyond loopback")
	flags.StringVar(&a.cfg.User, "user", "",
		"the `USER` that process pods run as (default: nobody for root, and else the agent's own)")
	flags.StringVar(&a.fleetPath, "fleet", "",
		"take the cluster's backend and nodes from this `FILE`, and its labels and network if it is new")
	flags.StringVar(&a.cfg.Advertise, "advertise", "",
		"the `HOST` at which other pods reach this one's (default: its name)")
	flags.StringVar(&a.cfg.Scratch, "scratch", "", "the `DIR` in which process pods get their copies of a workdir (default: $TMPDIR, or /tmp)")
	flags.StringVar(&a.cfg.GPUModel, "gpu-model", "", "the `MODEL` of this host's GPUs, such as a100-80gb (default: ask nvidia-smi)")
	flags.BoolVar(&a.cfg.NoExec, "no-exec", false, "allow no exec and no interactive job in this cluster")
	flags.BoolVar(&a.cfg.NoPortForward, "no-port-forward", false, "forward no port of this cluster's pods")

	k := &a.cfg.Kubernetes
	flags.BoolVar(&a.kubernetes, "kubernetes", false, "run the pods in a Kubernetes cluster")
	namespaceFlags(flags, k)
	flags.StringVar(&k.Domain, "cluster-domain", "", "the Kubernetes cluster's `DOMAIN` in DNS (default cluster.local)")
	flags.BoolVar(&k.HostNetwork, "host-network", false,
		"put the Kubernetes pods of a gang that spans clusters on their nodes' network")
	flags.StringVar(&k.PriorityClass, "priority-class", "",
		"the Kubernetes pods' priority `CLASS`, which should never preempt")
	flags.StringVar(&k.HelperImage, "helper-image", "",
		"Muster's own `IMAGE`, to unpack workdirs in Kubernetes pods (default: use the tar of each job's image)")
	durationVar(flags, &k.PullTimeout, "pull-timeout", 0,
		"how long a Kubernetes pod's image may fail to be pulled (default 1m)")
	return a
}

// config reads the files that the flags name, and checks that the flags go together.
func (a *agentFlags) config(cmd *cobra.Command) (cfg member.Config, err error) {
	cfg = a.cfg
	cfg.Etcd.Endpoints = urls(a.etcd)
	if a.joinPath != "" {
		cfg.Join, err = readFile(a.joinPath, readCredentials)
		if err != nil {
			return cfg, err
		}
	}
	name := cmp.Or(a.cluster, cfg.Join.GetCluster())
	knowsNATS := cfg.NATS != "" || a.joinPath != ""
	if name == "" || cfg.Dir == "" || !knowsNATS {
		return cfg, usageError(cmd, errors.New("give --data, and either --join or --cluster and --nats"))
	}
	cfg.Cluster, err = a.document(name)
	if err != nil {
		return cfg, err
	}
	if a.kubernetes {
		cfg.Cluster.Backend = federation.Kubernetes
	}
	if cfg.Kubernetes.Kubeconfig != "" && cfg.Cluster.GetBackend() != federation.Kubernetes {
		return cfg, usageError(cmd, errors.New("with --kubeconfig, give --kubernetes too"))
	}
	return cfg, nil
}

// document returns the cluster of a name, from the fleet file if there is one.
func (a *agentFlags) document(name string) (*musterv1.Cluster, error) {
	if a.fleetPath == "" {
		return &musterv1.Cluster{Name: name}, nil
	}
	fleet, err := readFile(a.fleetPath, readFleet)
	if err != nil {
		return nil, err
	}
	cluster := fleet.Cluster(name)
	if cluster == nil {
		return nil, fmt.Errorf("%s has no cluster %q; add it, or give another --cluster", a.fleetPath, name)
	}
	return cluster, nil
}
