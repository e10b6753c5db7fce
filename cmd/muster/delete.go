package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete job|queue|cluster|reservation|broker NAME",
		Short: "Remove a finished job, an empty queue, an idle cluster, a reservation or a broker",
		Args:  takes(2, 2),
		Example: `  muster delete job train
  muster delete queue research.vision --force`,
	}
	force := cmd.Flags().Bool("force", false,
		"cancel the job or the queue's jobs first; for a cluster, give up its pods and queue their jobs again")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		kind, err := parseKind(args[0], deletedKinds)
		if err != nil {
			return err
		}
		name := args[1]
		request := &musterv1.DeleteRequest{Force: *force}
		switch kind {
		case "job":
			request.Kind = &musterv1.DeleteRequest_Job{Job: name}
		case "queue":
			request.Kind = &musterv1.DeleteRequest_Queue{Queue: name}
		case "cluster":
			request.Kind = &musterv1.DeleteRequest_Cluster{Cluster: name}
		case "reservation":
			request.Kind = &musterv1.DeleteRequest_Reservation{Reservation: name}
		case "broker":
			request.Kind = &musterv1.DeleteRequest_Broker{Broker: name}
		}
		erase := showProgress(ctx, doing("deleting %s %s", kind, name))
		_, err = api.Delete(ctx, request)
		erase()
		if err != nil {
			return err
		}
		fmt.Println(kind, name, "deleted")
		return nil
	})
	return cmd
}
