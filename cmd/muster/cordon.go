package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

func cordonCommand(action musterv1.CordonRequest_Action, short string) *cobra.Command {
	verb := strings.ToLower(action.String())
	return &cobra.Command{
		Use: verb + " CLUSTER[/NODE]", Short: short, Args: takes(1, 1),
		RunE: online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
			cluster, node, cut := strings.Cut(args[0], "/")
			if cut && node == "" { // an unset shell variable must not drain the whole cluster
				return fmt.Errorf("%q names no node; write CLUSTER or CLUSTER/NODE", args[0])
			}
			response, err := api.Cordon(ctx, &musterv1.CordonRequest{Cluster: cluster, Node: node, Action: action})
			if err != nil {
				return err
			}
			for _, job := range response.GetEvicted() {
				fmt.Println("job", job, "evicted")
			}
			fmt.Println(args[0], verb+"ed")
			return nil
		}),
	}
}
