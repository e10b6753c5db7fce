package dashboard

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// The axes have at most so many steps, and so many dates.
	chartSteps = 5
	chartDates = 7
	// A bar fills this part of its column.
	barFill = 0.8
)

// A usageSeries has one group's hours on each day of a period.
type usageSeries struct {
	name string
	days []float64
}

// A usageChart is stacked bars. Its positions and lengths are percentages of the drawing.
type usageChart struct {
	// Step is the time that one bar stands for.
	Step         string
	BarWidth     string
	Bars         []usageBar
	Lines, Dates []chartLabel
}

type usageBar struct {
	X, When string
	Parts   []barPart
}

type barPart struct {
	Series    int
	Name      string
	Hours     float64
	Y, Height string
}

type chartLabel struct{ At, Text string }

func newUsageChart(series []usageSeries, first time.Time, p period) *usageChart {
	stacks := make([][]float64, p.Days/p.daysPerBar)
	var tallest float64
	for i := range stacks {
		for _, s := range series {
			stacks[i] = append(stacks[i], sum(s.days[i*p.daysPerBar:(i+1)*p.daysPerBar]))
		}
		tallest = max(tallest, sum(stacks[i]))
	}
	bars := float64(len(stacks))
	c := &usageChart{Step: "day", BarWidth: percent(barFill, bars)}
	if p.daysPerBar > 1 {
		c.Step = "week"
	}
	top := c.addLines(tallest)
	barsPerDate := (len(stacks) + chartDates - 1) / chartDates
	for i, stack := range stacks {
		const layout = "Jan 2"
		start := first.AddDate(0, 0, i*p.daysPerBar)
		bar := usageBar{X: percent(float64(i)+(1-barFill)/2, bars), When: start.Format(layout), Parts: stackParts(series, stack, top)}
		if isDated := (len(stacks)-1-i)%barsPerDate == 0; isDated {
			c.Dates = append(c.Dates, chartLabel{At: percent(float64(i)+0.5, bars), Text: bar.When})
		}
		if p.daysPerBar > 1 {
			bar.When += " to " + start.AddDate(0, 0, p.daysPerBar-1).Format(layout)
		}
		c.Bars = append(c.Bars, bar)
	}
	return c
}

// addLines marks round amounts, and returns the one at the top of the drawing.
func (c *usageChart) addLines(tallest float64) (top float64) {
	if tallest == 0 {
		tallest = 1
	}
	power := math.Pow(10, math.Floor(math.Log10(tallest/chartSteps)))
	sizes := []float64{power, 2 * power, 5 * power, 10 * power, 20 * power}
	step := sizes[slices.IndexFunc(sizes, func(size float64) bool { return size*chartSteps >= tallest })]
	steps := int(math.Ceil(tallest / step))
	for i := range steps + 1 {
		c.Lines = append(c.Lines, chartLabel{At: percent(float64(steps-i), float64(steps)), Text: axisAmount(float64(i) * step)})
	}
	return float64(steps) * step
}

// axisAmount writes a round amount in few characters.
func axisAmount(amount float64) string {
	if amount < 1000 {
		return strconv.FormatFloat(amount, 'g', 3, 64)
	}
	value, prefix := humanize.ComputeSI(amount)
	return strconv.FormatFloat(value, 'g', 3, 64) + prefix
}

// stackParts puts the first series at the bottom.
func stackParts(series []usageSeries, stack []float64, top float64) (parts []barPart) {
	var reached float64
	for i, amount := range stack {
		reached += amount
		if amount > 0 {
			parts = append(parts, barPart{Series: i, Name: series[i].name, Hours: amount, Y: percent(top-reached, top), Height: percent(amount, top)})
		}
	}
	return parts
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}
