package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/musterv1"
)

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "plan -f FILE", Short: "Say what applying a file would start and evict, and change nothing", Args: takes(0, 0),
		Example: "  muster plan -f train.yaml\n  muster plan -f quotas.yaml -o json",
	}
	in, output := inputFlags(cmd), reportFlag(cmd)
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, _ []string) error {
		file, plan, err := send(ctx, in, api.Plan)
		if err != nil {
			return err
		}
		return printReport(*output, plan, func(r report) { r.plan(file, plan) })
	})
	return cmd
}

func (r report) plan(file *document.File, plan *musterv1.PlanResponse) {
	for i, applied := range plan.GetApplied() {
		kind := file.Documents[i].KindName()
		r.line("%s %s would be %s%s", kind, applied.GetName(), strings.ToLower(applied.GetChange().String()), when(applied.GetSlot() != "", ": "+applied.GetSlot()))
	}
	list := func(heading string, jobs []*musterv1.PlannedJob) {
		lines := make([]string, len(jobs))
		for i, job := range jobs {
			clusters := map[string]int{}
			for _, pod := range job.GetPods() {
				clusters[pod.GetCluster()]++
			}
			lines[i] = fmt.Sprintf("%s%s, of queue %s", job.GetName(), when(job.GetId() != "", " ("+job.GetId()+")"), job.GetQueue())
			if n := len(job.GetPods()); n > 0 {
				lines[i] += fmt.Sprintf(", with %d pod%s (%s)", n, when(n > 1, "s"), pairs(clusters))
			}
			lines[i] += when(job.GetReason() != "", ": "+job.GetReason()+": "+job.GetMessage())
		}
		r.section(heading, lines...)
	}
	list("Would start", plan.GetStarts())
	list("Would be evicted", plan.GetEvictions())
	list("Would wait", plan.GetWaits())
	if len(plan.GetStarts())+len(plan.GetEvictions()) == 0 {
		fmt.Fprintln(r, "\nNo job would start or be evicted now.")
	}
}
