package replay

import (
	_ "embed"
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

//go:embed page.html
var pageText string

// A layer is the outline of a band and of all those below it, in steps and percent of the capacity.
type layer struct {
	Band int
	Path string
}

// A tick marks an axis at a percentage of its length.
type tick struct {
	At    float64
	Label string
}

// WriteHTML draws the report as a page that needs no other file. The command tells its reader how it was made.
func (r *Report) WriteHTML(w io.Writer, title, command string) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"decimal": decimal, "duration": duration, "waitScale": waitScale,
		"ofJobs": func(jobs int) float64 { return 100 * float64(jobs) / float64(r.Scores.Jobs) },
	}).Parse(pageText)
	if err != nil {
		return err
	}
	unit, name := unitOf(r.Span / 3) // so that the axis has several ticks
	useTicks := ticks(r.Capacity, "")
	for i, mark := range useTicks {
		useTicks[i].At = 100 - mark.At // SVG counts from the top
	}
	var waitTicks []tick
	for _, d := range []time.Duration{time.Minute, time.Hour, day, 30 * day} {
		waitTicks = append(waitTicks, tick{waitScale(d.Seconds()), duration(d.Seconds())})
	}
	return page.Execute(w, struct {
		*Report
		Title, Command                 string
		Step                           float64
		Layers                         []layer
		UseTicks, TimeTicks, WaitTicks []tick
	}{
		Report: r, Title: title, Command: command, Step: r.Span / steps, Layers: r.layers(),
		UseTicks: useTicks, TimeTicks: ticks(r.Span/unit, " "+name), WaitTicks: waitTicks,
	})
}

// layers returns the highest first: each is painted over the one before, which leaves no seam between them.
func (r *Report) layers() (layers []layer) {
	var top [steps]float64
	for i, band := range r.Use {
		var path strings.Builder
		for step, use := range band.Use {
			top[step] += use
			fmt.Fprintf(&path, "V%.1fh1", 100*(1-top[step]/r.Capacity))
		}
		layers = append(layers, layer{i, "M0 100" + path.String() + "V100z"})
	}
	slices.Reverse(layers)
	return layers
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
