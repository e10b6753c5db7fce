package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/internal/suggest"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// So many groups have a colour of their own, as in the style sheet, and so many a row.
	chartedGroups = 7
	listedGroups  = 50
	// The days of all groups are fetched in one report if that cannot have more items than this.
	itemsAtOnce = 20_000
)

// A grouping is what the hours are told apart by.
type grouping struct {
	Key, Label string
	nameOf     func(*musterv1.ReportItem) string
	// narrow limits a request to one group. It is nil if the API has no such filter.
	narrow func(request *musterv1.ReportRequest, name string)
	// Within is the key by which a link to one group divides that.
	Within string
}

var groupings = []grouping{
	{"queue", "Queue", (*musterv1.ReportItem).GetQueue, func(r *musterv1.ReportRequest, name string) { r.Queue = name }, "owner"},
	{"owner", "Owner", (*musterv1.ReportItem).GetOwner, func(r *musterv1.ReportRequest, name string) { r.Owner = name }, "queue"},
	{"model", "Model", (*musterv1.ReportItem).GetModel, nil, ""},
}

// A period is some days that end with today.
type period struct {
	Label            string
	Days, daysPerBar int
}

var periods = []period{{"7 days", 7, 1}, {"30 days", 30, 1}, {"90 days", 90, 1}, {"52 weeks", 364, 7}}

const defaultPeriodDays = 30

// A usagePage shows the hours of one resource.
type usagePage struct {
	Groupings []grouping
	By        grouping
	Periods   []period
	Period    period
	Resources []resource
	Resource  resource
	// ChartsLost has the chart and the order of the rows go by lost hours.
	ChartsLost bool

	First, Last time.Time
	CountedFrom *timestamppb.Timestamp
	// Problem says why a filter selects nothing.
	Problem string

	// Rows are the largest groups, and Rest is the sum of the Unlisted others.
	Rows        []usageRow
	Unlisted    int
	Rest, Total usageRow
	Chart       *usageChart
}

type usageRow struct {
	Name       string
	Held, Lost float64
	// Series is its colour in the chart.
	Series int
}

func (d *dashboard) usage(r *http.Request) (*usagePage, error) {
	p := newUsagePage(r, time.Now())
	request := &musterv1.ReportRequest{
		Since: timestamppb.New(p.First), Until: timestamppb.New(p.Last.Add(day)),
		By: []string{p.By.Key}, Queue: param(r, "queue"), Owner: param(r, "owner"),
	}
	sums, err := d.api.GetReport(r.Context(), request)
	if client.FindCause(err, "NotFound") != nil {
		p.Problem, err = d.describeUnknownQueue(r.Context(), request.GetQueue())
	}
	if err != nil {
		return nil, err
	}
	p.CountedFrom = sums.GetCountedFrom()
	p.chooseResource(sums, resource(param(r, "resource")))
	p.rank(sums)
	if len(p.Rows) == 0 {
		return p, nil
	}
	series, err := d.dailySeries(r.Context(), p, request, len(sums.GetItems()))
	if err != nil {
		return nil, err
	}
	p.Chart = newUsageChart(series, p.First, p.Period)
	return p, nil
}

// newUsagePage takes the default for a choice that it does not know.
func newUsagePage(r *http.Request, now time.Time) *usagePage {
	p := &usagePage{Groupings: groupings, Periods: periods, ChartsLost: param(r, "hours") == "lost"}
	p.By = groupings[max(0, slices.IndexFunc(groupings, func(g grouping) bool { return g.Key == param(r, "by") }))]
	asked, _ := strconv.Atoi(param(r, "days"))
	for _, days := range []int{defaultPeriodDays, asked} {
		if i := slices.IndexFunc(periods, func(p period) bool { return p.Days == days }); i >= 0 {
			p.Period = periods[i]
		}
	}
	p.Last = now.UTC().Truncate(day)
	p.First = p.Last.AddDate(0, 0, 1-p.Period.Days)
	return p
}

func (d *dashboard) describeUnknownQueue(ctx context.Context, name string) (string, error) {
	queues, err := all(ctx, d.api.ListQueues)
	names := make([]string, len(queues))
	for i, q := range queues {
		names[i] = q.GetName()
	}
	return "there is no queue " + strconv.Quote(name) + suggest.Hint(name, names), err
}

func (p *usagePage) chooseResource(sums *musterv1.Report, asked resource) {
	known := amounts{"cpu": 0}
	for _, item := range sums.GetItems() {
		for name := range item.GetHours() {
			known[resource(name)] = 0
		}
	}
	p.Resource = cmp.Or(asked, known.resources()[0])
	known[p.Resource] = 0
	p.Resources = known.resources()
}

func (p *usagePage) rowOf(item *musterv1.ReportItem) usageRow {
	return usageRow{Name: p.By.nameOf(item), Held: item.GetHours()[string(p.Resource)], Lost: item.GetLostHours()[string(p.Resource)]}
}

// Charted returns those of a row's hours that the chart shows.
func (p *usagePage) Charted(row usageRow) float64 {
	if p.ChartsLost {
		return row.Lost
	}
	return row.Held
}

// Share returns a row's part of the chart.
func (p *usagePage) Share(row usageRow) string {
	part, whole := p.Charted(row), p.Charted(p.Total)
	switch {
	case part == 0:
		return "0%"
	case part < whole/1000:
		return "<0.1%"
	default:
		return fmt.Sprintf("%.1f%%", 100*part/whole)
	}
}

// rank fills the table, with the largest group first.
func (p *usagePage) rank(sums *musterv1.Report) {
	var rows []usageRow
	for _, item := range sums.GetItems() {
		if row := p.rowOf(item); row.Held > 0 {
			rows = append(rows, row)
		}
	}
	slices.SortStableFunc(rows, func(a, b usageRow) int { return cmp.Compare(p.Charted(b), p.Charted(a)) })
	for i, row := range rows {
		row.Series = min(i, chartedGroups)
		p.Total.add(row)
		if i < listedGroups {
			p.Rows = append(p.Rows, row)
			continue
		}
		p.Rest.add(row)
		p.Unlisted++
	}
}

func (row *usageRow) add(other usageRow) {
	row.Held += other.Held
	row.Lost += other.Lost
}

// Title is the row's name for people. Only a model can be empty.
func (row usageRow) Title() string { return cmp.Or(row.Name, "No model") }

// dailySeries returns a series for each of the largest groups, and one for all others if there are any. The request is that of the
// table, which had so many groups.
func (d *dashboard) dailySeries(ctx context.Context, p *usagePage, request *musterv1.ReportRequest, groups int) ([]usageSeries, error) {
	charted := p.Rows[:min(len(p.Rows), chartedGroups)]
	items, totals, err := d.dailyItems(ctx, p, request, charted, groups)
	if err != nil {
		return nil, err
	}
	var series []usageSeries
	others := usageSeries{name: "Others", days: p.byDay(totals)}
	for _, row := range charted {
		own := usageSeries{name: row.Title(), days: p.byDay(items[row.Name])}
		for i, hours := range own.days {
			others.days[i] = max(others.days[i]-hours, 0)
		}
		series = append(series, own)
	}
	if len(p.Rows) > len(charted) {
		series = append(series, others)
	}
	return series, nil
}

// dailyItems returns items by day: those of some groups, by name, and ones that add up to all groups. A year of 10,000 owners would be
// millions of items, so with many groups it asks for each of the few by itself.
func (d *dashboard) dailyItems(
	ctx context.Context, p *usagePage, request *musterv1.ReportRequest, wanted []usageRow, groups int,
) (byName map[string][]*musterv1.ReportItem, totals []*musterv1.ReportItem, _ error) {
	byName = map[string][]*musterv1.ReportItem{}
	daily := proto.CloneOf(request)
	daily.By = []string{"day", p.By.Key}
	if p.By.narrow == nil || groups*p.Period.Days <= itemsAtOnce {
		report, err := d.api.GetReport(ctx, daily)
		for _, item := range report.GetItems() {
			byName[p.By.nameOf(item)] = append(byName[p.By.nameOf(item)], item)
		}
		return byName, report.GetItems(), err
	}
	for _, row := range wanted {
		narrowed := proto.CloneOf(daily)
		p.By.narrow(narrowed, row.Name)
		report, err := d.api.GetReport(ctx, narrowed)
		if err != nil {
			return nil, nil, err
		}
		// A queue's filter also selects those below it.
		byName[row.Name] = slices.DeleteFunc(report.GetItems(), func(item *musterv1.ReportItem) bool { return p.By.nameOf(item) != row.Name })
	}
	daily.By = []string{"day"}
	report, err := d.api.GetReport(ctx, daily)
	return byName, report.GetItems(), err
}

// byDay adds up the charted hours of some items, for each day of the period.
func (p *usagePage) byDay(items []*musterv1.ReportItem) []float64 {
	days := make([]float64, p.Period.Days)
	for _, item := range items {
		date, _ := time.Parse(time.DateOnly, item.GetDay()) // The API wrote it.
		days[date.Sub(p.First)/day] += p.Charted(p.rowOf(item))
	}
	return days
}

// hours writes a number of them. It tells a little from nothing.
func hours(amount float64) string {
	switch {
	case amount == 0:
		return "0"
	case amount < 0.001:
		return "<0.001"
	case amount >= 1000:
		return humanize.Commaf(math.Round(amount))
	default:
		return humanize.Commaf(rounded(amount))
	}
}
