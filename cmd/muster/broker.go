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
)

func brokerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "broker --data DIR --nats URLS --etcd URLS", Short: "Run a broker", Args: takes(0, 0)}
	cfg := brokerFlags(cmd)
	cmd.Flags().StringVar(&cfg.Dir, "data", "", "the `DIR` for the log, the admin token and client.yaml")
	nats := natsFlag(cmd)
	etcd := cmd.Flags().String("etcd", "", "etcd's `URLS`, with commas between them (default $MUSTER_ETCD)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		endpoints := cmp.Or(*etcd, os.Getenv("MUSTER_ETCD"))
		if cfg.NATS = nats(); cfg.Dir == "" || cfg.NATS == "" || endpoints == "" {
			return usageError(cmd, errors.New("give --data, --nats and --etcd"))
		}
		cfg.Etcd.Endpoints = strings.Split(endpoints, ",")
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
	flags.DurationVar(&cfg.Scheduling.StartTimeout, "start-timeout", federation.DefaultStartTimeout, "how long a placed gang has to get all its pods running")
	flags.DurationVar(&cfg.Scheduling.Retention, "retention", federation.DefaultRetention, "how long finished jobs and their output are kept")
	return cfg
}

// natsFlag falls back on the environment late, so that --help never prints a credential as the default.
func natsFlag(cmd *cobra.Command) func() string {
	urls := cmd.Flags().String("nats", "", "NATS's `URLS`, with commas between them (default $MUSTER_NATS, which keeps credentials out of ps)")
	return func() string { return cmp.Or(*urls, os.Getenv("MUSTER_NATS")) }
}

func announce(admin client.Config, dir string) {
	path, _ := filepath.Abs(filepath.Join(dir, client.FileName))
	fmt.Printf("ready at %s, for MUSTER_CONFIG=%s\n", admin.Address, path)
}
