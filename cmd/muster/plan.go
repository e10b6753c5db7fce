package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/musterv1"
)

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "plan -f FILE",
		Short:   "Say what applying a file would start and evict, and change nothing",
		Args:    takes(0, 0),
		Example: "  muster plan -f train.yaml\n  muster plan -f quotas.yaml -o json",
	}
	in := inputFlags(cmd)
	output := proseFlag(cmd)
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, _ []string) error {
		file, plan, err := send(ctx, api, in, api.Plan)
		if err != nil {
			return err
		}
		return printProse(*output, plan, func(r prose) { r.plan(file, plan) })
	})
	return cmd
}

func (r prose) plan(file *document.File, plan *musterv1.PlanResponse) {
	for i, applied := range plan.GetApplied() {
		r.line("%s %s would be %s", file.Documents[i].KindName(), applied.GetName(), describeChange(applied))
	}
	r.section("Would start", plannedLines(plan.GetStarts())...)
	r.section("Would be evicted", plannedLines(plan.GetEvictions())...)
	r.section("Would wait", plannedLines(plan.GetWaits())...)
	isPutOff := func(job *musterv1.PlannedJob) bool { return job.GetReason() == "PutOff" }
	if slices.ContainsFunc(plan.GetWaits(), isPutOff) {
		fmt.Fprintln(r, "\nA job that is put off may yet start within seconds: the search for its room had not ended.")
	} else if len(plan.GetStarts())+len(plan.GetEvictions()) == 0 {
		fmt.Fprintln(r, "\nNo job would start or be evicted now.")
	}
}

func plannedLines(jobs []*musterv1.PlannedJob) (lines []string) {
	for _, job := range jobs {
		line := job.GetName() + when(job.GetId() != "", " ("+job.GetId()+")") + ", of queue " + job.GetQueue()
		if n := len(job.GetPods()); n > 0 {
			line += fmt.Sprintf(", with %d pod%s (%s)", n, when(n > 1, "s"), countByCluster(job.GetPods()))
		}
		if models := modelsOfPods(job.GetPods()); models != nil {
			line += " on " + strings.Join(models, " and ")
		}
		if job.GetReason() != "" {
			line += ": " + job.GetReason() + ": " + job.GetMessage()
		}
		lines = append(lines, line)
	}
	return lines
}
