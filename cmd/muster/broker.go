package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/broker"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/storage/registry"
)

func brokerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "broker --data DIR --nats URLS --etcd URLS", Short: "Run a broker", Args: takes(0, 0)}
	cfg := brokerFlags(cmd)
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the `DIR` for the log and client.yaml")
	cmd.Flags().StringVar(&cfg.Advertise, "advertise", "", "the `HOST[:PORT]` at which other brokers and clients reach --listen (default: that, or this host's name)")
	cmd.Flags().IntVar(&cfg.Brokers, "brokers", 1, "found a federation when `N` empty brokers are there; give all the same number")
	cmd.Flags().StringVar(&cfg.SecretFile, "secret-file", "", "the `FILE` that all brokers share; made if missing, unless this broker has served (default for one broker: DIR/secret)")
	nats, etcd := natsFlag(cmd), etcdFlag(cmd, "")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cfg.NATS, cfg.Etcd = nats(), etcd(); cfg.Dir == "" || cfg.NATS == "" || len(cfg.Etcd.Endpoints) == 0 {
			return usageError(cmd, errors.New("give --data, --nats and --etcd"))
		}
		cfg.Ready = func(admin client.Config) { announce(admin, cfg.Dir) }
		return broker.Run(interruptible(cmd.Context()), *cfg)
	}
	return cmd
}

// brokerFlags adds the flags that `broker` and `dev` share.
func brokerFlags(cmd *cobra.Command) *broker.Config {
	cfg, flags := new(broker.Config), cmd.Flags()
	flags.StringVar(&cfg.Listen, "listen", "127.0.0.1:0", "the API's `ADDRESS`; port 0 takes a free one")
	flags.BoolVar(&cfg.Insecure, "insecure", false, "allow --listen beyond loopback, although the API is plain text")
	flags.DurationVar(&cfg.Silence, "silence", broker.DefaultSilence, "how long a cluster may go unheard before it gets no new work")
	schedulingFlags(cmd, &cfg.Scheduling)
	flags.DurationVar(&cfg.Scheduling.StartTimeout, "start-timeout", cfg.Scheduling.StartTimeout, "how long a placed gang has to get all its pods running")
	flags.DurationVar(&cfg.Scheduling.Retention, "retention", cfg.Scheduling.Retention, "how long finished jobs and their output are kept")
	return cfg
}

// schedulingFlags adds the flags that `sim` has too.
func schedulingFlags(cmd *cobra.Command, s *federation.Settings) {
	*s = federation.DefaultSettings()
	flags, b := cmd.Flags(), s.Balancing
	flags.DurationVar(&s.HoldAfter, "hold-after", s.HoldAfter, "the longest that a queue's first job is passed by others before room is held for it")
	flags.DurationVar(&b.Interval, "balance-interval", b.Interval, "the least time between two rounds that evict to even out borrowers' shares")
	flags.Float64Var(&b.RoundCap, "round-cap", b.RoundCap, "the `FRACTION` of the fleet that such a round may take back; 0 turns balancing off")
	flags.Float64Var(&b.DeadZone, "dead-zone", b.DeadZone, "the `FRACTION` of its guarantee by which a queue may exceed that before balancing takes any")
	flags.Float64Var(&b.Damping, "damping", b.Damping, "the `FRACTION` of a queue's excess that such a round takes")
	flags.StringVar(&s.Flow, "flow", s.Flow, "`WHEN` a round's single pods are placed together on a flow network: auto, always or never")
	flags.BoolVar(&s.ObserveOnly, "observe-only", false, "evict nobody; a waiting job's message says whom it would")
}

// natsFlag falls back on the environment late, so that --help never prints a credential as the default.
func natsFlag(cmd *cobra.Command) func() string {
	urls := cmd.Flags().String("nats", "", "NATS's `URLS`, with commas between them (default $MUSTER_NATS, which keeps credentials out of ps)")
	return func() string { return cmp.Or(*urls, os.Getenv("MUSTER_NATS")) }
}

func etcdFlag(cmd *cobra.Command, purpose string) func() registry.Config {
	urls := cmd.Flags().String("etcd", "", "etcd's `URLS`, with commas between them"+purpose+" (default $MUSTER_ETCD)")
	return func() registry.Config {
		return registry.Config{Endpoints: strings.Fields(strings.ReplaceAll(cmp.Or(*urls, os.Getenv("MUSTER_ETCD")), ",", " "))}
	}
}

func announce(admin client.Config, dir string) {
	path, _ := filepath.Abs(filepath.Join(dir, client.FileName))
	fmt.Printf("ready at %s, for MUSTER_CONFIG=%s\n", admin.Address, path)
}
