package dashboard

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/muster-sched/muster/internal/podspec"
)

// A resource is named as in documents.
type resource string

// Label returns the resource's name for people.
func (r resource) Label() string {
	return cmp.Or(map[resource]string{"cpu": "CPU", "memory": "Memory", "nvidia.com/gpu": "GPU"}[r], string(r))
}

// HoursLabel names the unit in which reports have the resource.
func (r resource) HoursLabel() string {
	switch {
	case r == "memory" || r == "ephemeral-storage" || strings.HasPrefix(string(r), "hugepages-"):
		return "GiB-hours"
	case r == "cpu" || r == "nvidia.com/gpu":
		return r.Label() + "-hours"
	default:
		return "Hours"
	}
}

// Format rounds an amount. Only bytes come in millions.
func (r resource) Format(amount float64) string {
	if amount >= 1<<20 && r != "cpu" {
		return humanize.IBytes(uint64(amount))
	}
	return humanize.Commaf(rounded(amount))
}

// rounded keeps thousandths only of what is small.
func rounded(amount float64) float64 {
	if amount < 1 {
		return math.Round(amount*1000) / 1000
	}
	return math.Round(amount*10) / 10
}

// order is lowest for what is fought over most.
func (r resource) order() int {
	switch {
	case strings.HasSuffix(string(r), "/gpu"):
		return 0
	case r == "cpu":
		return 1
	case r == "memory":
		return 2
	}
	return 3
}

// in reads the resource's amount from the API's quantities.
func (r resource) in(quantities map[string]string) float64 {
	q, _ := podspec.ParseQuantity(cmp.Or(quantities[string(r)], "0")) // the API has checked it
	return q.AsApproximateFloat64()
}

// amounts are for show, and not exact.
type amounts map[resource]float64

// add adds n times some quantities.
func (a amounts) add(n int32, quantities map[string]string) {
	for name := range quantities {
		a[resource(name)] += float64(n) * resource(name).in(quantities)
	}
}

func (a amounts) resources() []resource {
	return slices.SortedFunc(maps.Keys(a), func(x, y resource) int {
		return cmp.Or(cmp.Compare(x.order(), y.order()), cmp.Compare(x, y))
	})
}

// describe writes the first few, as in "8 GPU · 64 CPU · 512 GiB".
func (a amounts) describe(most int) string {
	var parts []string
	for _, r := range a.resources()[:min(most, len(a))] {
		parts = append(parts, strings.TrimSuffix(r.Format(a[r])+" "+r.Label(), " Memory"))
	}
	return strings.Join(parts, " · ")
}

// size describes all of some quantities.
func size(quantities map[string]string) string {
	total := amounts{}
	total.add(1, quantities)
	return total.describe(len(total))
}
