package main

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

func cancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cancel JOB...", Short: "Stop jobs for good", Args: takes(0, math.MaxInt),
		Example: `  muster cancel train
  muster cancel -q research -l sweep=lr`,
	}
	selected := selectionFlags(cmd)
	now := cmd.Flags().Bool("now", false, "kill their pods at once, with no grace period")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, jobs []string) error {
		selector, err := selected.nonEmpty(jobs)
		if err != nil {
			return err
		}
		if *now {
			if err := requireLevel(ctx, api, level.For("--now", level.GraceLimits)); err != nil {
				return err
			}
		}
		response, err := api.CancelJobs(ctx, &musterv1.CancelJobsRequest{Selector: selector, Now: *now})
		if err != nil {
			return err
		}
		for _, name := range response.GetCancelled() {
			fmt.Println("job", name, "cancelled")
		}
		if len(response.GetCancelled()) == 0 {
			note("no unfinished job matches")
		}
		warn("cancel", "--now", response.GetWarning())
		return nil
	})
	return cmd
}
