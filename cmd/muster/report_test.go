package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/proto/musterv1"
)

type hoursByResource = map[string]float64

func januaryReport(items ...*musterv1.ReportItem) *musterv1.Report {
	first := time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)
	return &musterv1.Report{Since: timestamppb.New(first), Until: timestamppb.New(first.AddDate(0, 1, 0)), Items: items}
}

// printed returns what a function writes to standard output.
func printed(t *testing.T, write func() error) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	defer file.Close()
	stdout := os.Stdout
	os.Stdout = file
	defer func() { os.Stdout = stdout }()
	require.NoError(t, write())
	text, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	return string(text)
}

func TestTheManualShowsTheTableOfAReport(t *testing.T) {
	report := januaryReport(
		&musterv1.ReportItem{Queue: new("analytics"), Owner: new("carol"), Hours: hoursByResource{"cpu": 1830.5, "memory": 7322}},
		&musterv1.ReportItem{
			Queue: new("research"), Owner: new("alice"),
			Hours: hoursByResource{"nvidia.com/gpu": 5952, "cpu": 47616}, LostHours: hoursByResource{"nvidia.com/gpu": 96, "cpu": 768},
		},
		&musterv1.ReportItem{Queue: new("research"), Owner: new("bob"), Hours: hoursByResource{"nvidia.com/gpu": 0.02, "cpu": 0.16}})
	page, err := os.ReadFile("../../docs/accounting.md")
	require.NoError(t, err)
	_, shown, _ := strings.Cut(string(page), "--by queue,owner\n")
	shown, _, _ = strings.Cut(shown, "```")
	require.Equal(t, shown, printed(t, func() error { return printReportTable(report, []string{"queue", "owner"}) }))
}

func TestTheCSVOfAReportIsExactAndHasNoFormulas(t *testing.T) {
	report := januaryReport(
		&musterv1.ReportItem{Owner: new("@alice"), Model: new(""), Hours: hoursByResource{"cpu": 1.0 / 3}},
		&musterv1.ReportItem{
			Owner: new("=1,2"), Model: new("h100"),
			Hours: hoursByResource{"nvidia.com/gpu": 1e21}, LostHours: hoursByResource{"nvidia.com/gpu": 1e-7},
		})
	var text strings.Builder
	require.NoError(t, writeReportCSV(&text, report, []string{"owner", "model"}))
	require.Equal(t, `owner,model,nvidia.com/gpu,cpu,lost:nvidia.com/gpu,lost:cpu
'@alice,,0,0.3333333333333333,0,0
"'=1,2",h100,1000000000000000000000,0,0.0000001,0
`, text.String())
}

func TestTheJSONOfAReportHasOnlyItsItems(t *testing.T) {
	asJSON := func(report *musterv1.Report) string {
		return printed(t, func() error { return printReportJSON(report) })
	}
	item := &musterv1.ReportItem{Queue: new("a"), Model: new(""), Hours: hoursByResource{"nvidia.com/gpu": 1.5}}
	require.JSONEq(t, `{"items": [{"queue": "a", "model": "", "hours": {"nvidia.com/gpu": 1.5}}]}`, asJSON(januaryReport(item)))
	require.JSONEq(t, `{"items": []}`, asJSON(januaryReport()))
}

func TestATimeIsADateAnInstantOrADurationAgo(t *testing.T) {
	now := time.Date(2027, time.March, 3, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"2027-01-31":                "2027-01-31T00:00:00Z",
		"2027-01-31T01:00:00+02:00": "2027-01-30T23:00:00Z",
		"30d":                       "2027-02-01T12:00:00Z",
		"1d12h":                     "2027-03-02T00:00:00Z",
	} {
		parsed, err := parsePastTime("--since", text, now)
		require.NoError(t, err)
		require.Equal(t, want, clock(parsed), text)
	}
	for _, text := range []string{"yesterday", "-1h", "30", "2027-02-30", "2027-01-31 12:00"} {
		_, err := parsePastTime("--since", text, now)
		require.ErrorContains(t, err, "is not a time", text)
	}
}
