package replay

import (
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"golang.org/x/text/number"
)

// Comparison is two replays of one trace, which it calls A and B.
type Comparison struct {
	Reports [2]*Report
	// Names say what sets each apart, such as its fleet file.
	Names [2]string
}

var runLabels = [2]string{"A", "B"}

// A figure is a score as people read it.
type figure struct {
	Name string
	// value is nil for a score that is taken over no jobs.
	value  *float64
	format func(float64) string
}

func (f figure) String() string {
	if f.value == nil {
		return "–"
	}
	return f.format(*f.value)
}

// count has a decimal only where that says something.
func count(n float64) string {
	if n >= 100 {
		n = math.Round(n)
	}
	return decimal(n, number.MaxFractionDigits(1))
}

func percentage(fraction float64) string { return fmt.Sprintf("%.1f%%", 100*fraction) }

// figures returns the same names in the same order for every report, but for the kind of its hours.
func (r *Report) figures() []figure {
	s := r.Scores
	hours := s.GPUHours
	if r.Resource == cpuResource {
		hours = s.CPUHours
	}
	return []figure{
		{"Jobs", new(float64(s.Jobs)), count},
		{r.HoursName(), &hours, count},
		{"Utilisation", &s.Utilisation, percentage},
		{"Mean delay", s.MeanDelay, duration},
		{"p99 delay", s.P99Delay, duration},
		{"Max delay", &s.MaxDelay, duration},
		{"Gangs' mean delay", s.GangMeanDelay, duration},
		{"Bounded slowdown", s.BoundedSlowdown, count},
		{"Entitled jobs", new(float64(s.EntitledJobs)), count},
		{"Entitled p99 wait", s.EntitledP99Wait, duration},
		{"Preemptions", new(float64(s.Preemptions)), count},
		{"Split jobs", new(float64(s.SplitJobs)), count},
	}
}

// A difference is one score of both runs.
type difference struct {
	Name string
	A, B figure
}

// Change says how B differs from A: in percent, or by how much if A is 0.
func (d difference) Change() string {
	if d.A.value == nil || d.B.value == nil || *d.A.value == *d.B.value {
		return ""
	}
	a, b := *d.A.value, *d.B.value
	if a == 0 {
		return "+" + d.B.String()
	}
	percent := 100 * (b - a) / a
	if math.Abs(percent) < 10 {
		return fmt.Sprintf("%+.1f%%", percent)
	}
	return fmt.Sprintf("%+.0f%%", percent)
}

func (c Comparison) scores() (rows []difference) {
	after := c.Reports[1].figures()
	for i, before := range c.Reports[0].figures() {
		rows = append(rows, difference{before.Name, before, after[i]})
	}
	return rows
}

// A queuePair is a queue's row in each report. It has nil for a run without that queue.
type queuePair struct {
	Queue string
	Waits [2]*Waits
}

func (c Comparison) queues() (pairs []queuePair) {
	places := map[string]int{}
	for run, report := range c.Reports {
		for _, waits := range report.Waits {
			if _, seen := places[waits.Queue]; !seen {
				places[waits.Queue] = len(pairs)
				pairs = append(pairs, queuePair{Queue: waits.Queue})
			}
			pairs[places[waits.Queue]].Waits[run] = &waits
		}
	}
	return pairs
}

func (c Comparison) delaysByQueue() (rows []difference) {
	meanDelay := func(w *Waits) figure {
		if w == nil {
			return figure{}
		}
		return figure{value: &w.MeanDelay, format: duration}
	}
	for _, pair := range c.queues() {
		rows = append(rows, difference{pair.Queue, meanDelay(pair.Waits[0]), meanDelay(pair.Waits[1])})
	}
	return rows
}

// WriteText writes the scores of both runs in columns, and then each queue's mean delay.
func (c Comparison) WriteText(w io.Writer) error {
	var text strings.Builder
	for run, name := range c.Names {
		fmt.Fprintf(&text, "%s: %s\n", runLabels[run], name)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	section := func(title string, rows []difference) {
		fmt.Fprintf(table, "\t\t\t\n%s\tA\tB\tCHANGE\n", title)
		for _, row := range rows {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", row.Name, row.A, row.B, row.Change())
		}
	}
	section("SCORE", c.scores())
	section("MEAN DELAY OF QUEUE", c.delaysByQueue())
	if err := table.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}
