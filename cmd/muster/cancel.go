package main

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

func cancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cancel JOB...", Short: "Stop jobs for good", Args: takes(0, math.MaxInt),
		Example: `  muster cancel train
  muster cancel -q research -l sweep=lr`,
	}
	selected := selectionFlags(cmd)
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, jobs []string) error {
		selector, err := selected.nonEmpty(jobs)
		if err != nil {
			return err
		}
		response, err := api.CancelJobs(ctx, &musterv1.CancelJobsRequest{Selector: selector})
		if err != nil {
			return err
		}
		for _, name := range response.GetCancelled() {
			fmt.Println("job", name, "cancelled")
		}
		if len(response.GetCancelled()) == 0 {
			note("no unfinished job matches")
		}
		return nil
	})
	return cmd
}
