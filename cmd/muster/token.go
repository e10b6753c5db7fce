package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

func tokenCommand() *cobra.Command {
	create := &cobra.Command{
		Use:     "create NAME --role ROLE",
		Short:   "Make a token, and print it; its name owns what it submits",
		Args:    takes(1, 1),
		Example: "  muster token create vision-ci --role submitter --queue research.vision --ttl 720h",
	}
	request := new(musterv1.CreateTokenRequest)
	create.Flags().StringVar(&request.Role, "role", "", "the `ROLE`: admin, submitter or viewer")
	create.Flags().StringArrayVar(&request.Queues, "queue", nil,
		"hold a submitter to this `QUEUE` and those below it; may be repeated (default: all)")
	create.Flags().StringVar(&request.Ttl, "ttl", "", "let it expire after this `DURATION`, such as 720h (default: never)")
	create.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		if create.Flags().Changed("ttl") && request.Ttl == "" {
			return errors.New("--ttl is empty; give a duration, such as 720h")
		}
		request.Name = args[0]
		response, err := api.CreateToken(ctx, request)
		if err == nil {
			fmt.Println(response.GetToken())
		}
		return err
	})
	revoke := &cobra.Command{
		Use: "revoke NAME", Short: "End a token at once; its jobs run on", Args: takes(1, 1),
		Long: "End a token at once; its jobs run on. If that is `admin`, " +
			"each broker writes a new one to its client.yaml.",
		Example: "  muster token revoke vision-ci",
		RunE: online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
			_, err := api.RevokeToken(ctx, &musterv1.RevokeTokenRequest{Name: args[0]})
			if err == nil {
				fmt.Println("token", args[0], "revoked")
			}
			return err
		}),
	}
	cmd := &cobra.Command{
		Use: "token create|revoke", Aliases: []string{"tokens"}, Short: "Let people and programs in",
		Example: `  muster token create monitoring --role viewer
  muster get tokens`,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true}, // they are those of a misspelt command
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return unknownCommand(cmd, args[0])
			}
			return usageError(cmd, errors.New("write create or revoke"))
		},
	}
	cmd.AddCommand(create, revoke)
	return cmd
}
