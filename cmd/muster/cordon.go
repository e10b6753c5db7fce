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
		Example: fmt.Sprintf("  muster %s east\n  muster %[1]s east/east-0", verb),
		RunE: online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
			cluster, node, cut := strings.Cut(args[0], "/")
			if cut && node == "" { // an unset shell variable must not drain the whole cluster
				return fmt.Errorf("%q names no node; write CLUSTER or CLUSTER/NODE", args[0])
			}
			erase := showProgress(ctx, func(ctx context.Context) string {
				used := pairs(usedIn(ctx, api, cluster, node))
				return verb + "ing " + args[0] + when(used != "", ", where pods hold "+used)
			})
			response, err := api.Cordon(ctx, &musterv1.CordonRequest{Cluster: cluster, Node: node, Action: action})
			erase()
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

// usedIn returns nothing if no broker tells.
func usedIn(ctx context.Context, api musterv1.AdminClient, cluster, node string) map[string]string {
	if node == "" {
		clusters, _ := fetch[*musterv1.Cluster](ctx, cluster, api.ListClusters)
		if len(clusters) == 0 {
			return nil
		}
		return clusters[0].GetStatus().GetUsed()
	}
	nodes, _ := fetch[*musterv1.Node](ctx, cluster+"/"+node, api.ListNodes)
	if len(nodes) == 0 {
		return nil
	}
	return nodes[0].GetStatus().GetUsed()
}
