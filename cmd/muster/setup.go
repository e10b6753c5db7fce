package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/cmd/muster/internal/setup"
	"github.com/muster-sched/muster/federation"
)

func setupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup --broker HOST... --nats HOST... --etcd HOST... --out DIR",
		Short: "Make certificates and configs for brokers, NATS and etcd",
		Args:  takes(0, 0),
		Long: "Make a folder of certificates and a config for each broker, NATS and etcd server. " +
			"Run it again with the same flags to renew the certificates.",
		Example: "  muster setup --broker b1,b2,b3 --nats n1,n2 --etcd e1,e2,e3 --out site --at /etc/muster --half-life 7d",
	}
	var plan setup.Plan
	cmd.Flags().StringSliceVar(&plan.Brokers, "broker", nil, "each broker's `HOST[:PORT]`; the port is 7400 by default")
	cmd.Flags().StringSliceVar(&plan.NATS, "nats", nil,
		"each NATS server's `HOST[:PORT]`; 4222, and the next for each other")
	cmd.Flags().StringSliceVar(&plan.Etcd, "etcd", nil,
		"each etcd server's `HOST[:PORT]`; 2379, and the next for each other")
	cmd.Flags().StringVar(&plan.Out, "out", "", "the `DIR` to write")
	cmd.Flags().StringVar(&plan.At, "at", "",
		"the `PATH` that each folder will have on its host (default: where it is written)")
	halfLifeFlag(cmd, &plan.HalfLife)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if plan.Out == "" {
			return usageError(cmd, errors.New("give --out"))
		}
		if err := (federation.Settings{HalfLife: plan.HalfLife}).Check(); err != nil {
			return fmt.Errorf("--half-life: %w", err)
		}
		folders, err := setup.Write(plan)
		if err != nil {
			return err
		}
		for _, folder := range folders {
			fmt.Println(folder)
		}
		note("copy each folder to its host; the first line of its config says how to start the server. "+
			"Keep %s/authority to yourself", plan.Out)
		return nil
	}
	return cmd
}
