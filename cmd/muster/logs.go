package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs JOB", Short: "Print the output of a job's pods", Args: takes(1, 1),
		Example: `  muster logs train -f
  muster logs train --rank 0 --attempt 1`,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job ends")
	rank := cmd.Flags().Int32("rank", 0, "only the pod of this `RANK` (default: all, each line after its rank)")
	attempt := cmd.Flags().Int32("attempt", 0, "attempt `N`, from 1 (default: the latest)")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		job, err := getJob(ctx, api, args[0])
		if err != nil {
			return err
		}
		request := &musterv1.LogsRequest{Job: job.GetStatus().GetId(), Follow: *follow}
		if cmd.Flags().Changed("rank") {
			request.Rank = rank
		}
		if cmd.Flags().Changed("attempt") {
			request.Attempt = attempt
		}
		if job.GetStatus().GetAttempt() == 0 {
			note("%s", describe(job))
		}
		return printLogs(ctx, api, request, request.Rank == nil && podCount(job) > 1)
	})
	return cmd
}

func podCount(job *musterv1.Job) (n int32) {
	for _, set := range job.GetPodSets() {
		n += set.GetCount()
	}
	return n
}

// printLogs prints output as it was written or, with ranked, in whole lines that each start with their rank.
func printLogs(ctx context.Context, api musterv1.AdminClient, request *musterv1.LogsRequest, ranked bool) error {
	stream, err := api.Logs(ctx, request)
	if err != nil {
		return err
	}
	var attempt int32
	lines := partialLines{}
	defer lines.flush()
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if attempt != 0 && attempt != chunk.GetAttempt() {
			lines.flush()
			note("attempt %d:", chunk.GetAttempt())
		}
		attempt = chunk.GetAttempt()
		if chunk.GetDropped() > 0 {
			note("%d bytes of rank %d are no longer kept", chunk.GetDropped(), chunk.GetRank())
		}
		data := chunk.GetData()
		if ranked {
			data = lines.add(chunk.GetRank(), data)
		}
		if _, err := os.Stdout.Write(data); err != nil {
			return err
		}
	}
}

// partialLines holds the start of each rank's next line.
type partialLines map[int32][]byte

// add returns the lines that data completes. It ends a very long one itself.
func (p partialLines) add(rank int32, data []byte) (out []byte) {
	const longest = 1 << 20
	data = slices.Concat(p[rank], data)
	delete(p, rank)
	for line := range bytes.Lines(data) {
		if text, whole := bytes.CutSuffix(line, []byte("\n")); whole || len(line) > longest {
			out = fmt.Appendf(out, "[%d] %s\n", rank, text)
		} else {
			p[rank] = line
		}
	}
	return out
}

func (p partialLines) flush() {
	for _, rank := range slices.Sorted(maps.Keys(p)) {
		fmt.Printf("%s", p.add(rank, []byte("\n")))
	}
}
