package hours

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A report that gives no start has so many days.
const defaultDays = 30

// A dimension is one thing that a report may be by.
type dimension struct {
	compare func(a, b key) int
	show    func(key, *musterv1.ReportItem)
}

var dimensions = map[string]dimension{
	"day": {
		func(a, b key) int { return cmp.Compare(a.day, b.day) },
		func(k key, item *musterv1.ReportItem) {
			item.Day = new(k.day.Start().Wall().UTC().Format(time.DateOnly))
		},
	},
	"queue": {
		func(a, b key) int { return cmp.Compare(a.Queue, b.Queue) },
		func(k key, item *musterv1.ReportItem) { item.Queue = new(k.Queue) },
	},
	"owner": {
		func(a, b key) int { return cmp.Compare(a.Owner, b.Owner) },
		func(k key, item *musterv1.ReportItem) { item.Owner = new(k.Owner) },
	},
	"cluster": {
		func(a, b key) int { return cmp.Compare(a.Cluster, b.Cluster) },
		func(k key, item *musterv1.ReportItem) { item.Cluster = new(k.Cluster) },
	},
	"model": {
		func(a, b key) int { return cmp.Compare(a.Model, b.Model) },
		func(k key, item *musterv1.ReportItem) { item.Model = new(k.Model) },
	},
}

// A query is a request that has been checked.
type query struct {
	// It has the days from first up to just before end.
	first, end   state.Day
	queue, owner string
	// dimensions are in the request's order.
	dimensions                                  []dimension
	byDay, byQueue, byOwner, byCluster, byModel bool
}

func newQuery(req *musterv1.ReportRequest, now state.Time) (*query, *musterv1.Refusal) {
	by := req.GetBy()
	if len(by) == 0 {
		by = []string{"queue"}
	}
	q := &query{queue: req.GetQueue(), owner: req.GetOwner()}
	for i, name := range by {
		d, isKnown := dimensions[name]
		if !isKnown {
			return nil, spec.Invalid("by", fmt.Sprintf("a report cannot be by %.64q; write day, queue, owner, cluster or model", name))
		}
		if slices.Contains(by[:i], name) {
			return nil, spec.Invalid("by", "has "+name+" twice; give each key once")
		}
		q.dimensions = append(q.dimensions, d)
	}
	q.byDay, q.byQueue, q.byOwner = slices.Contains(by, "day"), slices.Contains(by, "queue"), slices.Contains(by, "owner")
	q.byCluster, q.byModel = slices.Contains(by, "cluster"), slices.Contains(by, "model")

	q.end = state.DayOf(now) + 1
	if req.GetUntil() != nil {
		q.end = state.DayOf(max(timeOf(req.GetUntil())-1, 0)) + 1
	}
	q.first = max(q.end-defaultDays, 0)
	if req.GetSince() != nil {
		q.first = state.DayOf(timeOf(req.GetSince()))
	}
	if q.first >= q.end && req.GetUntil() == nil {
		return nil, spec.Invalid("since", "is in the future; give an earlier time")
	}
	if q.first >= q.end {
		return nil, spec.Invalid("until", "is not after since; give a later time, and mind that a date means the midnight at which it begins")
	}
	return q, nil
}

func timeOf(t *timestamppb.Timestamp) state.Time { return state.ClampedTime(t.AsTime()) }

func (q *query) selects(group state.HoursGroup) bool {
	return (q.queue == "" || state.Within(group.Queue, q.queue)) && (q.owner == "" || group.Owner == q.owner)
}

func (q *query) keyOf(day state.Day, group state.HoursGroup) (k key) {
	if q.byDay {
		k.day = day
	}
	if q.byQueue {
		k.Queue = group.Queue
	}
	if q.byOwner {
		k.Owner = group.Owner
	}
	if q.byCluster {
		k.Cluster = group.Cluster
	}
	if q.byModel {
		k.Model = group.Model
	}
	return k
}

func (q *query) compare(a, b key) int {
	for _, d := range q.dimensions {
		if order := d.compare(a, b); order != 0 {
			return order
		}
	}
	return 0
}
