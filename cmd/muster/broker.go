package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/broker"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/client"
)

func brokerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "broker --data DIR --nats URLS --etcd URLS", Short: "Run a broker", Args: takes(0, 0),
		Example: `  muster broker --settings /etc/muster/broker.yaml --data /var/lib/muster   # after muster setup
  muster broker --data ./broker --nats 127.0.0.1:4222 --etcd 127.0.0.1:2379`,
	}
	cfg := brokerFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&cfg.Dir, "data", "", "the `DIR` for the log and client.yaml")
	flags.StringVar(&cfg.Advertise, "advertise", "",
		"the `HOST[:PORT]` at which other brokers and clients reach --listen (default: that, or this host's name)")
	flags.IntVar(&cfg.Brokers, "brokers", 1,
		"found a federation when `N` empty brokers are there; give all the same number")
	flags.StringVar(&cfg.SecretFile, "secret-file", "",
		"the `FILE` that all brokers share; made if missing, unless this broker has served (default for one broker: DIR/secret)")
	flags.StringVar(&cfg.NATS, "nats", "", natsUsage)
	etcd := flags.String("etcd", "", "etcd's `URLS`, with commas between them")
	flags.BoolVar(&cfg.EtcdUsers, "etcd-users", false,
		"keep a user in etcd for each cluster; for an etcd that muster setup configured")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg.Etcd.Endpoints = urls(*etcd)
		if cfg.Dir == "" || cfg.NATS == "" || len(cfg.Etcd.Endpoints) == 0 {
			return usageError(cmd, errors.New("give --data, --nats and --etcd"))
		}
		cfg.Ready = func(admin client.Config) { announce(admin, cfg.Dir) }
		return broker.Run(interruptible(cmd.Context()), *cfg)
	}
	return cmd
}

// brokerFlags adds the flags that `broker` and `dev` share.
func brokerFlags(cmd *cobra.Command) *broker.Config {
	cfg := new(broker.Config)
	flags := cmd.Flags()
	flags.StringVar(&cfg.Listen, "listen", "127.0.0.1:0", "the API's `ADDRESS`; port 0 takes a free one")
	flags.StringVar(&cfg.TLS.Certificate, "tls-cert", "",
		"the `FILE` of this broker's certificate, for serving and for calling; read again when it changes")
	flags.StringVar(&cfg.TLS.Key, "tls-key", "", "the `FILE` of its key")
	flags.StringVar(&cfg.TLS.CA, "tls-ca", "",
		"the `FILE` of the authorities of all brokers', NATS's and etcd's certificates")
	flags.BoolVar(&cfg.Insecure, "insecure", false, "allow plain text beyond loopback")
	limits := broker.DefaultLimits()
	flags.IntVar(&cfg.Limits.Documents, "max-documents", limits.Documents, "the most documents in one apply")
	flags.IntVar(&cfg.Limits.OwnerJobs, "max-owner-jobs", limits.OwnerJobs, "the most unfinished jobs of one owner")
	flags.IntVar(&cfg.Limits.OwnerMiB, "max-owner-mib", limits.OwnerMiB, "the most MiB that the documents of one owner's jobs take, with the finished ones")
	flags.IntVar(&cfg.Limits.OwnerReservations, "max-owner-reservations", limits.OwnerReservations, "the most reservations of one owner")
	flags.IntVar(&cfg.Limits.QueueJobs, "max-queue-jobs", limits.QueueJobs, "the most unfinished jobs in one queue")
	flags.IntVar(&cfg.Limits.WorkdirMiB, "max-workdir-mib", limits.WorkdirMiB, "the most MiB that the files of one workdir take")
	flags.IntVar(&cfg.Limits.OwnerWorkdirMiB, "max-owner-workdir-mib", limits.OwnerWorkdirMiB, "the most MiB that one owner's workdirs take")
	flags.IntVar(&cfg.Limits.Rate, "max-rate", limits.Rate, "the most requests a second with one token")
	flags.IntVar(&cfg.Limits.Watchers, "max-watchers", limits.Watchers,
		"the most calls with one token that wait, watch or follow output at once")
	durationVar(flags, &cfg.Silence, "silence", broker.DefaultSilence,
		"how long a cluster may go unheard before it gets no new work")
	schedulingFlags(cmd, &cfg.Scheduling)
	durationVar(flags, &cfg.Scheduling.StartTimeout, "start-timeout", cfg.Scheduling.StartTimeout,
		"how long a placed gang has to get all its pods running")
	durationVar(flags, &cfg.Scheduling.Retention, "retention", cfg.Scheduling.Retention,
		"how long finished jobs and their output are kept")
	return cfg
}

// schedulingFlags adds the flags that `sim` has too.
func schedulingFlags(cmd *cobra.Command, s *federation.Settings) {
	*s = federation.DefaultSettings()
	flags := cmd.Flags()
	b := s.Balancing
	durationVar(flags, &s.HoldAfter, "hold-after", s.HoldAfter,
		"the longest that a queue's first job is passed by others before room is held for it")
	halfLifeFlag(cmd, &s.HalfLife)
	durationVar(flags, &b.Interval, "balance-interval", b.Interval,
		"the least time between two rounds that evict to even out borrowers' shares")
	flags.Float64Var(&b.RoundCap, "round-cap", b.RoundCap,
		"the `FRACTION` of the fleet that such a round may take back; 0 turns balancing off")
	flags.Float64Var(&b.DeadZone, "dead-zone", b.DeadZone,
		"the `FRACTION` of its guarantee by which a queue may exceed that before balancing takes any")
	flags.Float64Var(&b.Damping, "damping", b.Damping, "the `FRACTION` of a queue's excess that such a round takes")
	flags.StringVar(&s.Flow, "flow", s.Flow,
		"`WHEN` a round's single pods are placed together on a flow network: auto, always or never")
	flags.BoolVar(&s.ObserveOnly, "observe-only", false, "evict nobody; a waiting job's message says whom it would")
}

// halfLifeFlag adds the one that `setup` has too.
func halfLifeFlag(cmd *cobra.Command, halfLife *time.Duration) {
	durationVar(cmd.Flags(), halfLife, "half-life", 0,
		"have shares remember past use, which counts half as much after each such time, as in 7d (default: they remember nothing)")
}

const natsUsage = "NATS's `URLS`, with commas between them; " +
	"give those that hold a password in $MUSTER_NATS or --settings, where ps does not show them"

func announce(admin client.Config, dir string) {
	path, _ := filepath.Abs(filepath.Join(dir, client.FileName))
	fmt.Printf("ready at %s, for MUSTER_CONFIG=%s\n", admin.Address, path)
}
