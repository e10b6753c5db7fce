package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/muster-sched/muster/proto/musterv1"
)

// steadyOwners answers for owners who each hold the same every day: owner n has n GPU-hours, and loses one.
type steadyOwners struct {
	musterv1.AdminClient
	names []string
	// sent counts the items of all answers.
	sent int
}

func newSteadyOwners(n int) *steadyOwners {
	s := new(steadyOwners)
	for i := range n {
		s.names = append(s.names, fmt.Sprint("owner", i+1))
	}
	return s
}

func (s *steadyOwners) GetReport(_ context.Context, req *musterv1.ReportRequest, _ ...grpc.CallOption) (*musterv1.Report, error) {
	first := req.GetSince().AsTime()
	items, daysPerItem := 1, int(req.GetUntil().AsTime().Sub(first)/day)
	if slices.Contains(req.GetBy(), "day") {
		items, daysPerItem = daysPerItem, 1
	}
	type group struct {
		owner      string
		held, lost int
	}
	var groups []group
	for i, name := range s.names {
		switch {
		case req.GetOwner() != "" && req.GetOwner() != name:
		case slices.Contains(req.GetBy(), "owner") || groups == nil:
			groups = append(groups, group{owner: name, held: i + 1, lost: 1})
		default:
			groups[0].held += i + 1
			groups[0].lost++
		}
	}
	report := new(musterv1.Report)
	for i := range items {
		for _, g := range groups {
			report.Items = append(report.Items, &musterv1.ReportItem{
				Day: new(first.AddDate(0, 0, i).Format(time.DateOnly)), Owner: new(g.owner),
				Hours:     map[string]float64{"nvidia.com/gpu": float64(g.held * daysPerItem)},
				LostHours: map[string]float64{"nvidia.com/gpu": float64(g.lost * daysPerItem)},
			})
		}
	}
	s.sent += len(report.GetItems())
	return report, nil
}

func usageOf(t *testing.T, api musterv1.AdminClient, query string) (_ *usagePage, html string) {
	t.Helper()
	request := httptest.NewRequest(http.MethodGet, "/usage?"+query, nil)
	p, err := (&dashboard{api: api}).usage(request)
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, parse("usage").ExecuteTemplate(&text, "main", frame{Page: p, Query: request.URL.Query()}))
	return p, text.String()
}

func partsOf(bar usageBar) (parts []string) {
	for _, part := range bar.Parts {
		parts = append(parts, fmt.Sprintf("%s %.0f", part.Name, part.Hours))
	}
	return parts
}

func TestTheChartStacksTheLargestGroupsAndAddsUpTheOthers(t *testing.T) {
	p, _ := usageOf(t, newSteadyOwners(9), "by=owner&days=7")
	require.Equal(t, usageRow{Held: 45 * 7, Lost: 9 * 7}, p.Total)
	require.Len(t, p.Chart.Bars, 7)
	for _, bar := range p.Chart.Bars {
		require.Equal(t, []string{"owner9 9", "owner8 8", "owner7 7", "owner6 6", "owner5 5", "owner4 4", "owner3 3", "Others 3"}, partsOf(bar))
	}
	require.Equal(t, chartLabel{At: "0.00%", Text: "50"}, p.Chart.Lines[5])
	require.Equal(t, barPart{Name: "owner9", Hours: 9, Y: "82.00%", Height: "18.00%"}, p.Chart.Bars[0].Parts[0])

	p, _ = usageOf(t, newSteadyOwners(2), "by=owner&hours=lost")
	require.Equal(t, []string{"owner1 1", "owner2 1"}, partsOf(p.Chart.Bars[29]))
}

func TestAYearOfTenThousandOwnersIsASmallPageFromFewItems(t *testing.T) {
	const owners = 10_000
	api := newSteadyOwners(owners)
	p, html := usageOf(t, api, "by=owner&days=364")
	require.Less(t, api.sent, owners+10*364)
	require.Less(t, len(html), 100<<10)
	require.Contains(t, html, "9,950 more")
	require.Len(t, p.Chart.Bars, 52)
	others := 7 * (owners - 7) * (owners - 6) / 2
	parts := partsOf(p.Chart.Bars[51])
	require.Equal(t, []string{"owner10000 70000", fmt.Sprint("Others ", others)}, []string{parts[0], parts[chartedGroups]})
}

func TestTheUsagePageShowsNamesAsText(t *testing.T) {
	_, html := usageOf(t, &steadyOwners{names: []string{`"></title><script>`}}, "by=owner")
	require.NotContains(t, html, "<script>")
	require.Contains(t, html, "&lt;script&gt;")
}
