package replay

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

//go:embed *.html
var templates embed.FS

// A layer is the outline of a band and of all those below it, in steps and percent of the axis.
type layer struct {
	Band int
	Path string
}

// A tick marks an axis at a percentage of its length.
type tick struct {
	At    float64
	Label string
}

// A chart is a report's use over time, on axes that may reach further than it does.
type chart struct {
	*Report
	// Width is the span as a percentage of the time axis, and CapacityAt is the capacity's percentage from the top.
	Width, CapacityAt   float64
	Step                float64
	Layers              []layer
	UseTicks, TimeTicks []tick
}

// A frame is what both kinds of page have.
type frame struct{ Title, Command string }

// WriteHTML draws the report as a page that needs no other file. The command tells its reader how it was made.
func (r *Report) WriteHTML(w io.Writer, title, command string) error {
	return writePage(w, "report.html", struct {
		frame
		*Report
		Figures []figure
		Chart   chart
	}{frame{title, command}, r, r.figures(), r.chart(r.Span, r.Capacity)})
}

// WriteHTML draws both runs on one such page. Their charts have the same axes.
func (c Comparison) WriteHTML(w io.Writer, title, command string) error {
	a, b := c.Reports[0], c.Reports[1]
	span, capacity := max(a.Span, b.Span), max(a.Capacity, b.Capacity)
	return writePage(w, "compare.html", struct {
		frame
		Comparison
		Labels      [2]string
		Differences []difference
		Charts      [2]chart
		Queues      []queuePair
	}{frame{title, command}, c, runLabels, c.scores(), [2]chart{a.chart(span, capacity), b.chart(span, capacity)}, c.queues()})
}

func writePage(w io.Writer, name string, data any) error {
	pages, err := template.New(name).Funcs(template.FuncMap{
		"decimal": decimal, "count": count, "duration": duration, "waitScale": waitScale, "waitTicks": waitTicks,
		"percent": func(part, whole int) float64 { return 100 * float64(part) / float64(whole) },
	}).ParseFS(templates, "*.html")
	if err != nil {
		return err
	}
	return pages.Execute(w, data)
}

// chart takes the ends of the axes.
func (r *Report) chart(span, top float64) chart {
	top = cmp.Or(top, 1)
	unit, name := unitOf(span / 3) // so that the axis has several ticks
	useTicks := ticks(top, "")
	for i, mark := range useTicks {
		useTicks[i].At = 100 - mark.At // SVG counts from the top
	}
	return chart{
		Report: r, Width: 100 * r.Span / span, CapacityAt: 100 * (1 - r.Capacity/top), Step: r.Span / steps,
		Layers: r.layers(top), UseTicks: useTicks, TimeTicks: ticks(span/unit, " "+name),
	}
}

// layers returns the highest first: each is painted over the one before, which leaves no seam between them.
func (r *Report) layers(top float64) (layers []layer) {
	var stacked [steps]float64
	for i, band := range r.Use {
		var path strings.Builder
		for step, use := range band.Use {
			stacked[step] += use
			fmt.Fprintf(&path, "V%.1fh1", 100*(1-stacked[step]/top))
		}
		layers = append(layers, layer{i, "M0 100" + path.String() + "V100z"})
	}
	slices.Reverse(layers)
	return layers
}

func waitTicks() (marks []tick) {
	for _, d := range []time.Duration{time.Minute, time.Hour, day, 30 * day} {
		marks = append(marks, tick{waitScale(d.Seconds()), duration(d.Seconds())})
	}
	return marks
}

// ticks marks up to six round numbers, from 0 to top.
func ticks(top float64, suffix string) (marks []tick) {
	step := 1.0
	for i := 0; top > 5*step; i++ {
		step *= []float64{2, 2.5, 2}[i%3]
	}
	for at := 0.0; at <= top; at += step {
		marks = append(marks, tick{100 * at / top, decimal(at) + suffix})
	}
	return marks
}

// waitScale is a bar's length in percent. It is logarithmic and fixed, so that bars compare between reports.
func waitScale(seconds float64) float64 {
	const full = 100 * day
	return min(100, 100*math.Log1p(seconds)/math.Log1p(full.Seconds()))
}

// unitOf returns the largest unit that a time reaches.
func unitOf(seconds float64) (unit float64, name string) {
	switch {
	case seconds >= day.Seconds():
		return day.Seconds(), "d"
	case seconds >= time.Hour.Seconds():
		return time.Hour.Seconds(), "h"
	case seconds >= time.Minute.Seconds():
		return time.Minute.Seconds(), "min"
	}
	return 1, "s"
}

func duration(seconds float64) string {
	unit, name := unitOf(seconds)
	return decimal(seconds/unit, number.Precision(3)) + " " + name
}

func decimal(value any, options ...number.Option) string {
	return message.NewPrinter(language.English).Sprint(number.Decimal(value, options...))
}
