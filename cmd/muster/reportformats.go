package main

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster-sched/muster/cmd/muster/internal/sheet"
	"github.com/muster-sched/muster/internal/device"
	"github.com/muster-sched/muster/proto/musterv1"
)

func printReportJSON(report *musterv1.Report) (err error) {
	items := make([]json.RawMessage, len(report.GetItems()))
	for i, item := range report.GetItems() {
		items[i], err = protojson.Marshal(item)
		if err != nil {
			return err
		}
	}
	return printJSON(map[string][]json.RawMessage{"items": items})
}

// writeReportCSV writes the keys, the hours of each resource, and then the lost hours of each. It rounds nothing.
func writeReportCSV(w io.Writer, report *musterv1.Report, by []string) error {
	resources := gpusFirst(totalOf(report).GetHours())
	header := slices.Clone(by)
	for _, prefix := range []string{"", "lost:"} {
		for _, resource := range resources {
			header = append(header, sheet.Text(prefix+resource))
		}
	}
	rows := [][]string{header}
	for _, item := range report.GetItems() {
		row := make([]string, 0, len(header))
		for _, key := range by {
			row = append(row, sheet.Text(reportKeys[key](item)))
		}
		for _, hours := range []map[string]float64{item.GetHours(), item.GetLostHours()} {
			for _, resource := range resources {
				row = append(row, strconv.FormatFloat(hours[resource], 'f', -1, 64))
			}
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func printReportTable(report *musterv1.Report, by []string) error {
	if len(report.GetItems()) == 0 {
		_, err := fmt.Printf("Nothing was used %s.\n", describeDays(report))
		return err
	}
	total := totalOf(report)
	if err := newTable(reportColumns(by, total), false).print(append(report.GetItems(), total)); err != nil {
		return err
	}
	lost := when(len(total.GetLostHours()) > 0, " LOST is the part that went to attempts which were preempted.")
	_, err := fmt.Printf("\nUsed %s.%s\n", describeDays(report), lost)
	return err
}

func describeDays(report *musterv1.Report) string {
	first := report.GetSince().AsTime().Format(time.DateOnly)
	last := report.GetUntil().AsTime().AddDate(0, 0, -1).Format(time.DateOnly)
	if first == last {
		return "on " + first + ", in UTC"
	}
	return "from " + first + " through " + last + ", in UTC"
}

// totalOf returns an item without keys.
func totalOf(report *musterv1.Report) *musterv1.ReportItem {
	total := &musterv1.ReportItem{Hours: map[string]float64{}, LostHours: map[string]float64{}}
	for _, item := range report.GetItems() {
		for resource, hours := range item.GetHours() {
			total.Hours[resource] += hours
		}
		for resource, hours := range item.GetLostHours() {
			total.LostHours[resource] += hours
		}
	}
	return total
}

// gpusFirst orders resources as GPUs, cpu, memory and the rest.
func gpusFirst(hours map[string]float64) []string {
	rank := func(resource string) int {
		return slices.Index([]bool{device.IsGPU(resource), resource == "cpu", resource == "memory", true}, true)
	}
	return slices.SortedFunc(maps.Keys(hours), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
}

// reportColumns are for a report's items, and a last row that is their total.
func reportColumns(by []string, total *musterv1.ReportItem) (columns []column[*musterv1.ReportItem]) {
	for i, key := range by {
		columns = append(columns, column[*musterv1.ReportItem]{strings.ToUpper(key), always, func(item *musterv1.ReportItem) string {
			if item == total {
				return cmp.Or(when(i == 0, "TOTAL"), " ") // An empty cell would get a dash.
			}
			return reportKeys[key](item)
		}})
	}
	for _, resource := range gpusFirst(total.GetHours()) {
		decimals := decimalsFor(total.GetHours()[resource])
		held := func(item *musterv1.ReportItem) string { return formatHours(item.GetHours()[resource], decimals) }
		lost := func(item *musterv1.ReportItem) string { return formatHours(item.GetLostHours()[resource], decimals) }
		columns = append(columns, numberColumn(hoursTitle(resource), held, total))
		if device.IsGPU(resource) || total.GetLostHours()[resource] > 0 {
			columns = append(columns, numberColumn("LOST", lost, total))
		}
	}
	return columns
}

func hoursTitle(resource string) string {
	switch {
	case resource == "nvidia.com/gpu":
		return "GPU-HOURS"
	case resource == "memory" || resource == "ephemeral-storage" || strings.HasPrefix(resource, "hugepages-"):
		return strings.ToUpper(resource) + "-GiB-HOURS"
	default:
		return strings.ToUpper(resource) + "-HOURS"
	}
}

// numberColumn aligns its cells on the right. The total's cell is the longest, but for the sign of one that is too small to show.
func numberColumn(title string, cell func(*musterv1.ReportItem) string, total *musterv1.ReportItem) column[*musterv1.ReportItem] {
	width := max(utf8.RuneCountInString(title), len(cell(total))+1)
	pad := func(text string) string { return fmt.Sprintf("%*s", width, text) }
	return column[*musterv1.ReportItem]{pad(title), always, func(item *musterv1.ReportItem) string { return pad(cell(item)) }}
}

// decimalsFor returns how many the numbers of a column get, given their total.
func decimalsFor(total float64) int {
	switch {
	case total >= 100:
		return 1
	case total >= 1:
		return 2
	default:
		return 4
	}
}

// formatHours tells a little from nothing.
func formatHours(hours float64, decimals int) string {
	if hours == 0 {
		return "-"
	}
	text := strconv.FormatFloat(hours, 'f', decimals, 64)
	if strings.Trim(text, "0.") == "" {
		return "<" + strings.TrimSuffix(text, "0") + "1"
	}
	whole, fraction, _ := strings.Cut(text, ".")
	number, _ := strconv.ParseFloat(whole, 64) // FormatFloat wrote it.
	return humanize.Commaf(number) + "." + fraction
}
