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
	output := proseFlag(cmd)
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		e, err := api.Explain(ctx, &musterv1.ExplainRequest{Job: args[0]})
		if err != nil {
			return err
		}
		return printProse(*output, e, func(r prose) { r.explanation(e) })
	})
	return cmd
}

func (r prose) explanation(e *musterv1.Explanation) {
	r.line("Job %s (%s): %v%s", e.GetName(), e.GetId(), e.GetState(), when(e.GetReason() != "", ", "+e.GetReason()))
	r.sentence(e.GetMessage())
	if !strings.HasPrefix(e.GetMessage(), e.GetTasks()) {
		r.sentence(e.GetTasks())
	}
	r.section("It comes after", dependencyLines(e.GetDependencies())...)
	r.section("After it come", dependencyLines(e.GetDependants())...)
	if e.GetState() != musterv1.JobStatus_Pending {
		r.section("Its nodes", e.GetPlacement())
		r.section("Its size", e.GetGrowth())
	}
	if e.GetReason() != "Preempted" { // or else the message has told of it
		r.section("It was preempted", e.GetPreemption())
	}
	if e.GetReason() == "PodFailed" {
		r.section("Its output", "muster logs "+e.GetId())
	}
	r.section("In each cluster", obstacleLines(e.GetClusters())...)
	r.section("Its queue", aheadLine(e), e.GetShare())
	r.section("Why it evicts nobody", objectionLines(e.GetObjections())...)
	r.section("What would let it start", remedyLines(e.GetRemedies())...)
	if e.GetExpectedStart() != nil {
		start := e.GetExpectedStart().AsTime()
		wait := max(0, time.Until(start)).Round(time.Second)
		r.section("Expected start", fmt.Sprintf("%s, in %v", start.Format(time.RFC3339), wait))
	}
}

func dependencyLines(dependencies []*musterv1.Dependency) (lines []string) {
	for _, d := range dependencies {
		job := fmt.Sprintf("%s (%s), which is %v", d.GetJob().GetName(), d.GetJob().GetId(), d.GetState())
		if d.GetJob().GetName() == "" {
			job = d.GetJob().GetId() + ", which is no longer kept"
		}
		lines = append(lines, fmt.Sprintf("%s; `%s` is %smet", job, d.GetField(), when(!d.GetMet(), "not ")))
	}
	return lines
}

// obstacleLines returns a line for each cluster, or just one if they would all say the same.
func obstacleLines(obstacles []*musterv1.Obstacle) (lines []string) {
	differs := func(o *musterv1.Obstacle) bool { return o.GetMessage() != obstacles[0].GetMessage() }
	if len(obstacles) > 1 && !slices.ContainsFunc(obstacles, differs) {
		return []string{obstacles[0].GetMessage()}
	}
	width := 0
	for _, o := range obstacles {
		width = max(width, len(o.GetCluster()))
	}
	for _, o := range obstacles {
		lines = append(lines, fmt.Sprintf("%-*s  %s", width, o.GetCluster(), o.GetMessage()))
	}
	return lines
}

func aheadLine(e *musterv1.Explanation) string {
	var ahead []string
	for _, job := range e.GetAhead() {
		ahead = append(ahead, job.GetName())
	}
	if more := int(e.GetJobsAhead()) - len(ahead); more > 0 {
		ahead = append(ahead, fmt.Sprint("and ", more, " more"))
	}
	return when(len(ahead) > 0, "ahead of it: "+strings.Join(ahead, ", "))
}

func objectionLines(objections []*musterv1.Objection) (lines []string) {
	for _, objection := range objections {
		lines = append(lines, "- "+objection.GetMessage())
	}
	return lines
}

func remedyLines(remedies []*musterv1.Remedy) (lines []string) {
	for _, remedy := range remedies {
		isAnUpdate := len(remedy.GetEdits()) > 0 && len(remedy.GetCommand()) > 0
		lines = append(lines, "- "+remedy.GetMessage()+when(isAnUpdate, ": `muster "+strings.Join(remedy.GetCommand(), " ")+"`"))
	}
	if slices.ContainsFunc(remedies, editsJob) {
		lines = append(lines, "To change the job, cancel it, and apply it again with --rerun.")
	}
	return lines
}

func editsJob(remedy *musterv1.Remedy) bool {
	editsDocument := func(edit *musterv1.Edit) bool { return edit.GetKind() == "Job" }
	return len(remedy.GetCommand()) == 0 && slices.ContainsFunc(remedy.GetEdits(), editsDocument)
}
