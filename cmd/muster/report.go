package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/internal/duration"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// reportKeys are what a report may be by, each with the way to read it from an item.
var reportKeys = map[string]func(*musterv1.ReportItem) string{
	"queue":   (*musterv1.ReportItem).GetQueue,
	"owner":   (*musterv1.ReportItem).GetOwner,
	"cluster": (*musterv1.ReportItem).GetCluster,
	"model":   (*musterv1.ReportItem).GetModel,
	"day":     (*musterv1.ReportItem).GetDay,
}

var (
	reportKeyNames = slices.Sorted(maps.Keys(reportKeys))
	reportFormats  = []string{"csv", "json"}
)

// reportFlags are as they were typed.
type reportFlags struct {
	since, until, by string
	queue, owner     string
	output           string
}

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report", Short: "Say who has used how many GPU-hours, and hours of other resources", Args: takes(0, 0),
		Long: "Say who has used how many GPU-hours, and hours of other resources. A report has whole days in UTC. " +
			"A TIME is a date, an RFC 3339 time, or a duration ago such as 30d.",
		Example: `  muster report
  muster report --since 7d --by owner,model -q research
  muster report --since 2027-01-01 --until 2027-02-01 --by queue,owner -o csv > january.csv`,
	}
	var f reportFlags
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "", "start with the day of this `TIME` (default: 30 days before the end)")
	flags.StringVar(&f.until, "until", "", "end at the first midnight at or after this `TIME`, so a date itself is left out (default: now)")
	flags.StringVar(&f.by, "by", "queue", "a row for each of these `KEYS`, with commas between them: queue, owner, cluster, model or day")
	flags.StringVarP(&f.queue, "queue", "q", "", "only this `QUEUE` and those below it")
	flags.StringVar(&f.owner, "owner", "", "only this `OWNER`")
	flags.StringVarP(&f.output, "output", "o", "", "the `FORMAT`: csv or json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"since", "until", "queue", "owner"} { // An unset shell variable must not select everything.
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
		if f.output != "" && !slices.Contains(reportFormats, f.output) {
			return notAmong(f.output, "a format", reportFormats)
		}
		request, err := f.request(time.Now())
		if err != nil {
			return err
		}
		return online(func(ctx context.Context, api musterv1.AdminClient, _ []string) error {
			return showReport(ctx, api, request, f.output)
		})(cmd, args)
	}
	return cmd
}

func (f reportFlags) request(now time.Time) (request *musterv1.ReportRequest, err error) {
	request = &musterv1.ReportRequest{Queue: f.queue, Owner: f.owner}
	for word := range strings.SplitSeq(f.by, ",") {
		key := strings.ToLower(strings.TrimSpace(word))
		if reportKeys[key] == nil {
			return nil, notAmong(word, "a key for --by", reportKeyNames)
		}
		request.By = append(request.By, key)
	}
	request.Since, err = parsePastTime("--since", f.since, now)
	if err != nil {
		return nil, err
	}
	request.Until, err = parsePastTime("--until", f.until, now)
	return request, err
}

// parsePastTime reads a date in UTC, an RFC 3339 time or a duration ago. It returns nil for the empty text.
func parsePastTime(flag, text string, now time.Time) (*timestamppb.Timestamp, error) {
	if text == "" {
		return nil, nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return timestamppb.New(t), nil
		}
	}
	if ago, err := duration.Parse(text); err == nil && ago >= 0 {
		return timestamppb.New(now.Add(-ago)), nil
	}
	return nil, fmt.Errorf("%s %q is not a time; write one like 2027-01-31 or 2027-01-31T12:00:00Z, or like 30d for so long ago", flag, text)
}

func showReport(ctx context.Context, api musterv1.AdminClient, request *musterv1.ReportRequest, output string) error {
	if err := requireLevel(ctx, api, level.For("muster report", level.Accounting)); err != nil {
		return err
	}
	report, err := api.GetReport(ctx, request)
	if refusal := musterv1.AsRefusal(err); refusal.GetField() != "" {
		refusal.Field = "--" + refusal.GetField()
		return refusal
	}
	if err != nil {
		return err
	}
	if from := report.GetCountedFrom(); from != nil {
		note("the report counts from %s; the brokers have no hours from before then", clock(from))
	}
	switch output {
	case "json":
		return printReportJSON(report)
	case "csv":
		return writeReportCSV(os.Stdout, report, request.GetBy())
	default:
		return printReportTable(report, request.GetBy())
	}
}
