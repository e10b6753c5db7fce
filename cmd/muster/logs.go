package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs JOB", Short: "Print the output of a job's pods", Args: takes(1, 1),
		Example: `  muster logs train -f
  muster logs train --rank 0 --attempt 1
  muster logs sweep:17 --tail 20`,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job ends")
	rank := cmd.Flags().Int32("rank", 0, "only the pod of this `RANK` (default: all, each line after its rank)")
	attempt := cmd.Flags().Int32("attempt", 0, "attempt `N`, from 1 (default: the latest)")
	tail := cmd.Flags().Int32("tail", 0, "begin with the last `N` lines of each pod (default: all)")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		if cmd.Flags().Changed("tail") {
			if err := requireLevel(ctx, api, level.For("--tail", level.JobOptions)); err != nil {
				return err
			}
		}
		job, err := getJob(ctx, api, args[0])
		if err != nil {
			return err
		}
		request := &musterv1.LogsRequest{
			Job: job.GetStatus().GetId(), Follow: *follow,
			Rank: ifGiven(cmd, "rank", rank), Attempt: ifGiven(cmd, "attempt", attempt), Tail: ifGiven(cmd, "tail", tail),
		}
		if status := job.GetStatus(); status.GetAttempt() == 0 && !isFolded(status) && (job.GetArray() == nil || status.GetState() == musterv1.JobStatus_Pending) {
			note("%s", describe(job))
		}
		return printOutput(ctx, api, job, request)
	})
	return cmd
}

// isFolded reports whether a task without attempts has had some, which its array no longer keeps.
func isFolded(task *musterv1.JobStatus) bool {
	return task.Task != nil && (task.GetState() == musterv1.JobStatus_Succeeded || task.GetState() == musterv1.JobStatus_Failed)
}

// The output of a whole array is printed if it has no more tasks than this.
const mostPrintedTasks = 1000

// printOutput prints what a request asks for of a job. An array's comes task after task, and each line says whose it is.
func printOutput(ctx context.Context, api musterv1.AdminClient, job *musterv1.Job, request *musterv1.LogsRequest) error {
	isRanked, tasks := request.Rank == nil && podCount(job) > 1, job.GetStatus().GetTasks().Total()
	if tasks == 0 || tasks > mostPrintedTasks {
		return printLogs(ctx, api, request, &prefixer{isRanked: isRanked})
	}
	var firstErr, noAttempt error
	hasAttempt := false
	for task := range tasks {
		request.Job = fmt.Sprint(job.GetStatus().GetId(), ":", task)
		err := printLogs(ctx, api, proto.CloneOf(request), &prefixer{task: fmt.Sprint(task), isRanked: isRanked})
		switch {
		case client.FindCause(err, "NoSuchAttempt") != nil: // Not every task has had as many.
			noAttempt = cmp.Or(noAttempt, err)
			continue
		case client.FindCause(err, "OutputUnreachable") != nil:
			firstErr = cmp.Or(firstErr, err)
		case err != nil:
			return err
		}
		hasAttempt = true
	}
	if !hasAttempt {
		return noAttempt
	}
	return firstErr
}

func podCount(job *musterv1.Job) (n int32) {
	for _, set := range job.GetPodSets() {
		n += set.GetCount()
	}
	return n
}

// printLogs prints the output of one job or task.
func printLogs(ctx context.Context, api musterv1.AdminClient, request *musterv1.LogsRequest, lines *prefixer) error {
	stream, err := api.Logs(ctx, request)
	if err != nil {
		return err
	}
	var attempt int32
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
		if _, err := os.Stdout.Write(lines.add(chunk.GetRank(), chunk.GetData())); err != nil {
			return err
		}
	}
}

// A prefixer starts each line with its task, its rank or both. With neither, it leaves output as it was written.
type prefixer struct {
	task     string
	isRanked bool
	// partial holds the start of each rank's next line.
	partial map[int32][]byte
	// drawing is the rank whose line was printed without its end, or nil. Such a line has a carriage return, as a progress bar does.
	drawing *int32
	// isAtStart means that a carriage return is the last that was printed of it.
	isAtStart bool
}

// add returns the lines that data completes, and what it draws of a progress bar. It ends a very long line itself.
func (p *prefixer) add(rank int32, data []byte) (out []byte) {
	const longest = 1 << 20
	label := strings.Trim(p.task+"/"+when(p.isRanked, fmt.Sprint(rank)), "/")
	if label == "" {
		return data
	}
	if p.partial == nil {
		p.partial = map[int32][]byte{}
	}
	data = slices.Concat(p.partial[rank], data)
	delete(p.partial, rank)
	for line := range bytes.Lines(data) {
		isWhole := bytes.HasSuffix(line, []byte("\n"))
		switch {
		case isWhole || p.isDrawing(rank) || bytes.Contains(line, []byte("\r")):
			out = p.print(out, rank, "["+label+"] ", line)
		case len(line) > longest:
			out = p.print(out, rank, "["+label+"] ", append(line, '\n'))
		default:
			p.partial[rank] = line
		}
	}
	return out
}

func (p *prefixer) isDrawing(rank int32) bool { return p.drawing != nil && *p.drawing == rank }

// returns matches the carriage returns after which a line is drawn anew.
var returns = regexp.MustCompile("\r([^\r\n])")

// print adds a line, or a part of one, to some output. It first ends another rank's line.
func (p *prefixer) print(out []byte, rank int32, prefix string, line []byte) []byte {
	switch {
	case p.isDrawing(rank) && p.isAtStart && line[0] != '\r' && line[0] != '\n':
		out = append(out, prefix...)
	case p.isDrawing(rank):
	case p.drawing != nil:
		out = append(append(out, '\n'), prefix...)
	default:
		out = append(out, prefix...)
	}
	last := line[len(line)-1]
	p.drawing, p.isAtStart = nil, last == '\r'
	if last != '\n' {
		p.drawing = &rank
	}
	if bytes.IndexByte(line, '\r') >= 0 {
		line = returns.ReplaceAll(line, []byte("\r"+prefix+"$1"))
	}
	return append(out, line...)
}

func (p *prefixer) flush() {
	if p.drawing != nil {
		fmt.Printf("%s", p.add(*p.drawing, []byte("\n")))
	}
	for _, rank := range slices.Sorted(maps.Keys(p.partial)) {
		fmt.Printf("%s", p.add(rank, []byte("\n")))
	}
}
