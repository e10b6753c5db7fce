package reserve_test

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

type interval = [3]int64

type result struct {
	Accept    bool
	Intervals []interval
	Reason    string
	Evicted   []string
}

type op struct {
	Op, ID, User, Planner, Direction, Combine string
	Arrival, Deadline, Period, Now, Lookahead timeline.Time
	Stages                                    []stage
	Intervals                                 []interval
	Capacity                                  int64
	Dry                                       bool
	Derived                                   result
}

type stage struct {
	Size        int64
	Count, Gang int
	Duration    timeline.Time
}

// A plan is YARN's: one node, and the same quota for every user.
type plan struct {
	Capacity int64
	Step     timeline.Time
	Quota    *struct {
		Window  timeline.Time
		Instant int64 `json:"instant_pct"`
		Average int64 `json:"average_pct"`
	}
	leases calendar.Entries
	users  map[string]string
}

func (p *plan) calendar(user string) *calendar.Calendar {
	node := calendar.Node{Name: "n", Capacity: resource.Vector{p.Capacity}, Entries: p.leases}
	c := &calendar.Calendar{Step: p.Step, Capacity: node.Capacity, Booked: p.leases}
	c.Clusters = []calendar.Cluster{{Name: "c", Nodes: func() []calendar.Node { return []calendar.Node{node} }}}
	if q := p.Quota; q != nil {
		own := slices.DeleteFunc(slices.Clone(p.leases), func(l *calendar.Entry) bool { return p.users[l.Reservation] != user })
		c.Limits = []calendar.Limit{{Entries: own, Free: func(w timeline.Span) timeline.Line {
			return own.Leave(resource.Vector{p.Capacity * q.Instant / 100}, w)
		}}}
		c.Averages = []calendar.Average{{Window: q.Window, Most: resource.Limit{p.Capacity * q.Average / 100}, Entries: own}}
	}
	return c
}

func (p *plan) remove(id string) {
	p.leases = slices.DeleteFunc(slices.Clone(p.leases), func(l *calendar.Entry) bool { return l.Reservation == id })
}

func (o op) repeat() timeline.Repeat {
	const twoDays = 2 * 86_400_000 // longer than any quota's window
	if o.Period == 0 {
		return timeline.Repeat{Count: 1}
	}
	return timeline.Repeat{Period: o.Period, Count: int(twoDays / o.Period)}
}

func (p *plan) add(o op, intervals []interval) {
	if p.users == nil {
		p.users = map[string]string{}
	}
	p.users[o.ID] = o.User
	for _, in := range intervals {
		p.leases = append(p.leases, &calendar.Entry{ID: calendar.ID(len(p.users)), Reservation: o.ID, First: span(in), Repeat: o.repeat(), Amount: resource.Vector{in[2]}})
	}
}

func span(in interval) timeline.Span {
	return timeline.Span{Start: timeline.Time(in[0]), End: timeline.Time(in[1])}
}

func (o op) request() calendar.Request {
	r := calendar.Request{
		Window: timeline.Span{Start: o.Arrival, End: o.Deadline}, Repeat: o.repeat(), Late: o.Direction == "late", Aligned: o.Planner == "aligned", MaxClusters: 1,
		Combine: map[string]calendar.Combine{"ANY": calendar.Any, "ORDER": calendar.Order, "ORDER_NO_GAP": calendar.OrderNoGap}[o.Combine],
	}
	for _, s := range o.Stages {
		r.Stages = append(r.Stages, calendar.Stage{Size: resource.Vector{s.Size}, Count: s.Count, Gang: s.Gang, Duration: s.Duration, Selects: func(map[string]string, []*musterv1.Taint) bool { return true }})
	}
	return r
}

var reasons = map[calendar.Cause]string{calendar.NoFit: "no_fit", calendar.OverCapacity: "capacity", calendar.OverLimit: "instant_quota", calendar.OverAverage: "average_quota"}

func (p *plan) do(o op) (r result) {
	before, request := p.leases, o.request()
	p.remove(o.ID)
	var booking calendar.Booking
	var refusal *calendar.Refusal
	switch o.Op {
	case "delete":
		return r
	case "replan":
		return p.replan(o)
	case "admit":
		request.Stages = []calendar.Stage{{Size: resource.Vector{1}}}
		for _, in := range o.Intervals {
			booking = append(booking, calendar.Allocation{Span: span(in), Assignments: []*logv1.Slot{{Cluster: "c", Node: "n", Pods: int32(in[2])}}})
		}
		refusal = p.calendar(o.User).Check(&request, booking)
	default:
		booking, refusal = reserve.NewPlanner(p.calendar(o.User), reserve.Options{}).Book(request)
		var load timeline.Line
		for _, a := range booking {
			load = timeline.Sum(load, timeline.Block(a.Span, resource.Vector{int64(a.Pods()) * o.Stages[a.Stage].Size}))
		}
		for _, step := range load {
			if amount := step.Value.At(0); amount > 0 {
				r.Intervals = append(r.Intervals, interval{int64(step.At), int64(load.Next(step.At)), amount})
			}
		}
	}
	if p.add(o, append(o.Intervals, r.Intervals...)); o.Dry || refusal != nil {
		p.leases = before
	}
	if r.Accept = refusal == nil; !r.Accept {
		r.Reason = reasons[refusal.Cause]
	}
	return r
}

func (p *plan) replan(o op) (r result) {
	for {
		ahead := func(w timeline.Span) timeline.Line {
			return p.leases.Leave(resource.Vector{o.Capacity}, w.Within(timeline.Span{Start: o.Now, End: o.Now + o.Lookahead}))
		}
		newest, _ := calendar.Limit{Free: ahead, Entries: p.leases}.Excess(o.Now, func(*calendar.Entry) bool { return true })
		if newest == nil {
			slices.Sort(r.Evicted)
			return r
		}
		p.remove(newest.Reservation)
		r.Evicted = append(r.Evicted, newest.Reservation)
	}
}

// The cases include items 4 and 5 of YARN's defects, both in the check of averages.
func TestPublishedCases(t *testing.T) {
	data, err := os.ReadFile("testdata/reservations.json")
	require.NoError(t, err)
	var cases []struct {
		Name      string
		Plan      plan
		Load, Ops []op
	}
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)
	for _, c := range cases {
		for _, o := range c.Load {
			c.Plan.add(o, o.Intervals)
		}
		for i, o := range c.Ops {
			assert.Equal(t, o.Derived, c.Plan.do(o), "%s, step %d", c.Name, i)
		}
	}
}

func TestYARNsDefectsAreLeftOut(t *testing.T) {
	const day = 86_400_000
	booked := func(intervals ...interval) result { return result{Accept: true, Intervals: intervals} }
	for name, c := range map[string]struct {
		load []interval
		op   op
		want result
	}{
		"6: a stage's waves leave each other room": {
			[]interval{{0, 10, 5}},
			op{Deadline: 100, Stages: []stage{{1, 15, 5, 20}}},
			booked(interval{0, 10, 5}, interval{10, 30, 10}, interval{30, 40, 5}),
		},
		"7: a snug late fit": {
			[]interval{{0, 10, 10}},
			op{Direction: "late", Deadline: 30, Stages: []stage{{1, 10, 10, 20}}},
			booked(interval{10, 30, 10}),
		},
		"8: every occurrence is checked": {
			[]interval{{day + day/2, day + day/2 + 10, 1}},
			op{Deadline: 10, Period: day / 2, Stages: []stage{{1, 10, 10, 10}}},
			result{Reason: "no_fit"},
		},
		"10: the window is rounded inwards": {
			nil,
			op{Planner: "aligned", Combine: "ORDER", Arrival: 3, Deadline: 39, Stages: []stage{{1, 1, 1, 7}, {1, 2, 2, 1}}},
			booked(interval{10, 20, 1}, interval{20, 30, 2}),
		},
		"11: waves that overlap have no gap": {
			[]interval{{0, 10, 5}},
			op{Combine: "ORDER_NO_GAP", Deadline: 100, Stages: []stage{{1, 10, 5, 20}, {1, 1, 1, 10}}},
			booked(interval{0, 10, 5}, interval{10, 20, 10}, interval{20, 30, 5}, interval{30, 40, 1}),
		},
		"12: only what holds room then is dropped": {
			[]interval{{50, 60, 8}, {0, 10, 1}},
			op{Op: "replan", Capacity: 7, Lookahead: 100},
			result{Evicted: []string{"0"}},
		},
		"14: an overload is only no room": {
			[]interval{{0, 10, 12}},
			op{Deadline: 100, Stages: []stage{{1, 1, 1, 10}}},
			booked(interval{10, 20, 1}),
		},
	} {
		p := &plan{Capacity: 10, Step: 10}
		for i, in := range c.load {
			p.add(op{ID: string(rune('0' + i))}, []interval{in})
		}
		assert.Equal(t, c.want, p.do(c.op), name)
	}
}
