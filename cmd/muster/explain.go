package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain JOB", Short: "Say why a job waits, and what would let it start", Args: takes(1, 1),
		Example: "  muster explain train\n  muster explain train -o json",
	}
	output := reportFlag(cmd)
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		e, err := api.Explain(ctx, &musterv1.ExplainRequest{Job: args[0]})
		if err != nil {
			return err
		}
		return printReport(*output, e, func(r report) { r.explanation(e) })
	})
	return cmd
}

func (r report) explanation(e *musterv1.Explanation) {
	r.line("Job %s (%s): %v%s", e.GetName(), e.GetId(), e.GetState(), when(e.GetReason() != "", ", "+e.GetReason()))
	r.sentence(e.GetMessage())
	if e.GetState() != musterv1.JobStatus_Pending {
		r.section("Its nodes", e.GetPlacement())
	}
	if e.GetReason() != "Preempted" { // or else the message has told of it
		r.section("It was preempted", e.GetPreemption())
	}
	if e.GetReason() == "PodFailed" {
		r.section("Its output", "muster logs "+e.GetId())
	}
	var obstacles, remedies, ahead []string
	width, edited, alike := 0, false, len(e.GetClusters()) > 1
	for _, o := range e.GetClusters() {
		width, alike = max(width, len(o.GetCluster())), alike && o.GetMessage() == e.GetClusters()[0].GetMessage()
	}
	for _, o := range e.GetClusters() {
		obstacles = append(obstacles, fmt.Sprintf("%-*s  %s", width, o.GetCluster(), o.GetMessage()))
	}
	if alike {
		obstacles = []string{e.GetClusters()[0].GetMessage()}
	}
	for _, job := range e.GetAhead() {
		ahead = append(ahead, job.GetName())
	}
	if more := int(e.GetJobsAhead()) - len(ahead); more > 0 {
		ahead = append(ahead, fmt.Sprint("and ", more, " more"))
	}
	for _, remedy := range e.GetRemedies() {
		remedies = append(remedies, "- "+remedy.GetMessage())
		edited = edited || slices.ContainsFunc(remedy.GetEdits(), func(edit *musterv1.Edit) bool { return edit.GetKind() == "Job" })
	}
	r.section("In each cluster", obstacles...)
	r.section("Its queue", when(ahead != nil, "ahead of it: "+strings.Join(ahead, ", ")), e.GetShare())
	r.section("What would let it start", append(remedies, when(edited, "To change the job, cancel it, and apply it again with --rerun."))...)
	if start := e.GetExpectedStart(); start != nil {
		r.section("Expected start", fmt.Sprintf("%s, in %v", start.AsTime().Format(time.RFC3339), max(0, time.Until(start.AsTime())).Round(time.Second)))
	}
}
