package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply -f FILE", Short: "Create or update jobs, queues, clusters and reservations", Args: takes(0, 0),
		Example: `  muster apply -f train.yaml
  muster apply -f train.yaml --rerun   # once more, after it has finished
  muster examples gang | muster apply -f -`,
	}
	in := inputFlags(cmd)
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, _ []string) error {
		file, response, err := send(ctx, api, in, api.Apply)
		if err != nil {
			return err
		}
		out := bufio.NewWriter(os.Stdout)
		for i, applied := range response.GetApplied() {
			fmt.Fprintln(out, file.Documents[i].KindName(), applied.GetName(), describeChange(applied))
		}
		return out.Flush()
	})
	return cmd
}

// describeChange says what has become of a document, and for a reservation what is booked.
func describeChange(applied *musterv1.Applied) string {
	return strings.ToLower(applied.GetChange().String()) + when(applied.GetSlot() != "", ": "+applied.GetSlot())
}
