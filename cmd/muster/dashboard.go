package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

func dashboardCommand() *cobra.Command {
	return &cobra.Command{
		Use: "dashboard", Short: "Print a link that signs a browser in, once", Args: takes(0, 0),
		Long: "Print a link that signs a browser in to the dashboard, with your token and its role. It works once, " +
			"within five minutes.",
		Example: `  muster dashboard
  xdg-open "$(muster dashboard)"`,
		RunE: online(func(ctx context.Context, api musterv1.AdminClient, _ []string) error {
			response, err := api.SignIn(ctx, new(musterv1.SignInRequest))
			if err == nil {
				fmt.Println(response.GetLink())
			}
			return err
		}),
	}
}
