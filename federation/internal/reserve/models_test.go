package reserve_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/proto/musterv1"
)

// gpuNode returns a node of one GPU, which is booked during some spans.
func gpuNode(model string, booked ...timeline.Span) calendar.Node {
	n := calendar.Node{Model: model, Capacity: resource.Vector{1}}
	for _, during := range booked {
		n.Entries = append(n.Entries, &calendar.Entry{First: during, Repeat: timeline.Repeat{Count: 1}, Amount: resource.Vector{1}})
	}
	return n
}

// gpuCalendar returns one whose only cluster, c, has some nodes in the order given.
func gpuCalendar(nodes []calendar.Node, limits ...calendar.Limit) *calendar.Calendar {
	for i := range nodes {
		nodes[i].Name = fmt.Sprintf("n%04d", i)
	}
	cluster := calendar.Cluster{Name: "c", Nodes: func() []calendar.Node { return nodes }}
	return &calendar.Calendar{Step: 1, Capacity: resource.Vector{int64(len(nodes))}, Clusters: []calendar.Cluster{cluster}, Limits: limits}
}

func gpuLimit(in resource.Segment, most int64) calendar.Limit {
	limit := calendar.Capped(resource.Vector{most}, nil)
	limit.Segment = in
	return limit
}

// gpuStage returns one gang of pods with a GPU each, which lasts 10 steps.
func gpuStage(pods int, models ...string) calendar.Stage {
	return calendar.Stage{
		Size: resource.Vector{1}, Count: pods, Gang: pods, Duration: 10, HasGPUs: true, Models: models,
		Selects: func(map[string]string, []*musterv1.Taint) bool { return true },
	}
}

// book returns the one allocation that some stages get by the time 1000, and the work that the search took.
func book(t *testing.T, c *calendar.Calendar, combine calendar.Combine, stages ...calendar.Stage) (_ calendar.Allocation, spent int) {
	t.Helper()
	budget := work.NewBudget(1 << 30)
	booking, refusal := reserve.NewPlanner(c, reserve.Options{Budget: budget}).Book(calendar.Request{
		Window: timeline.Span{End: 1000}, Repeat: timeline.Repeat{Count: 1}, MaxClusters: 1, Combine: combine, Stages: stages,
	})
	require.Nil(t, refusal)
	require.Len(t, booking, 1)
	return booking[0], budget.Spent()
}

func TestALaterModelOfAStageGoesBeforeALaterStage(t *testing.T) {
	c := gpuCalendar([]calendar.Node{gpuNode("a100"), gpuNode("t4")})
	booked, _ := book(t, c, calendar.Any, gpuStage(1, "h100", "a100"), gpuStage(1, "t4"))
	require.Equal(t, 0, booked.Stage)
	require.Equal(t, []string{"a100"}, booked.Models())
}

// The cluster has room for one pod at all times. Until 50, that is on the model of which the queue may have none.
func TestAStageFindsAModelThatComesFreeAsAnotherIsTaken(t *testing.T) {
	nodes := []calendar.Node{gpuNode("a100", timeline.Span{Start: 59, End: 1000}), gpuNode("h100", timeline.Span{End: 50})}
	booked, _ := book(t, gpuCalendar(nodes, gpuLimit(resource.Segment{Model: "a100"}, 0)), calendar.All, gpuStage(1))
	require.Equal(t, timeline.Time(50), booked.Start)
	require.Equal(t, []string{"h100"}, booked.Models())
}

func TestLimitsThatLeaveAStageOneModelDoNotMixIt(t *testing.T) {
	nodes := []calendar.Node{gpuNode("a100"), gpuNode("h100"), gpuNode("h100")}
	c := gpuCalendar(nodes, gpuLimit(resource.Segment{Cluster: "c"}, 2), gpuLimit(resource.Segment{Model: "h100"}, 2))
	booked, _ := book(t, c, calendar.All, gpuStage(2))
	require.Equal(t, []string{"h100"}, booked.Models())
}

// One node comes free at each step, and the gang needs them all.
func TestALimitOfAModelAddsLittleWork(t *testing.T) {
	const size = 500
	var nodes []calendar.Node
	for i := range timeline.Time(size) {
		nodes = append(nodes, gpuNode("h100", timeline.Span{End: 1 + i}))
	}
	_, without := book(t, gpuCalendar(slices.Clone(nodes)), calendar.All, gpuStage(size))
	_, with := book(t, gpuCalendar(nodes, gpuLimit(resource.Segment{Model: "h100"}, size)), calendar.All, gpuStage(size))
	require.Less(t, with, 2*without)
}
