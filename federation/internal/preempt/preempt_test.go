package preempt_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/proto/musterv1"
)

type (
	nodes = placetest.Nodes
	job   = placetest.Job
	set   = placetest.Set
)

var pods = placetest.Pods

// A running job has a pod on each of some nodes. One whose name starts with "safe" may not be evicted.
type running struct {
	name, resources, nodes string
	priority               int
}

func (r running) start(f *placetest.Fleet, queue string) {
	on := strings.Fields(r.nodes)
	sets := []set{{Count: len(on), Resources: r.resources}}
	f.Run(job{Name: r.name, Queue: queue, Priority: r.priority, MaxClusters: 10, Sets: sets}, on...)
}

// A scene is a waiting job's query, with the caches that it is asked of.
type scene struct {
	index       *place.Index
	allocations *preempt.Allocations
	query       preempt.Query
}

// queryFor prices an allocation by its pods, and then by its priority, which stands for its work.
func queryFor(j *state.Job) preempt.Query {
	return preempt.Query{
		Request: place.RequestOf(j),
		Sizes:   j.Shape.Sizes(gang.Range.Least),
		MayGo:   func(v preempt.Victim, _ resource.Set) bool { return !strings.HasPrefix(v.Name, "safe") },
		Price: func(v preempt.Victim) preempt.Cost {
			return preempt.Cost{Pods: v.LostPods, Work: int64(v.Priority)}
		},
	}
}

func newScene(f *placetest.Fleet, claimant job) *scene {
	s := &scene{index: new(place.Index), query: queryFor(f.Submit(claimant))}
	s.index.Sync(f.View())
	s.allocations = preempt.NewAllocations(f.View())
	return s
}

func (s *scene) find() *preempt.Result { return s.allocations.FindVictims(s.index, s.query) }

func names(victims []preempt.Victim) string {
	var all []string
	for _, a := range victims {
		all = append(all, a.Name)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// outcome writes a result as in "x y for a0".
func outcome(r *preempt.Result) string {
	if r == nil {
		return "none"
	}
	return names(r.Victims) + " for " + placetest.Describe(r.Assignments)
}

func TestWhoIsEvicted(t *testing.T) {
	two := []nodes{{Count: 2, Resources: "cpu=8 gpu=8"}}
	cases := map[string]struct {
		nodes    []nodes
		running  []running
		claimant job
		want     string
	}{
		"nobody if there is room": {two, []running{{"x", "gpu=8", "a0", 0}}, pods(1, "gpu=8"), " for a1"},
		"one large job before two small ones": {
			two,
			[]running{{"x", "gpu=1", "a0", 0}, {"y", "gpu=1", "a0", 0}, {"z", "gpu=6", "a0", 1}, {"safe", "gpu=8", "a1", 0}},
			pods(1, "gpu=2"), "z for a0",
		},
		"the lower priority": {
			two, []running{{"x", "gpu=8", "a0", 1}, {"y", "gpu=8", "a1", 2}}, pods(1, "gpu=8"), "x for a0",
		},
		"the later of two that cost the same": {
			two, []running{{"x", "gpu=8", "a0", 0}, {"y", "gpu=8", "a1", 0}}, pods(1, "gpu=8"), "y for a1",
		},
		"only one that has what is lacking": {
			two,
			[]running{{"x", "cpu=4", "a0", 0}, {"y", "gpu=8", "a0", 5}, {"safe", "gpu=8", "a1", 0}},
			pods(1, "cpu=1 gpu=1"), "y for a0",
		},
		"nobody if that would not be enough": {
			two, []running{{"x", "gpu=8", "a0", 0}, {"safe", "gpu=1", "a1", 0}}, pods(2, "gpu=8"), "none",
		},
		"a whole gang, and no other if that makes room": {
			[]nodes{{Count: 4, Resources: "gpu=8"}},
			[]running{{"x", "gpu=8", "a0", 0}, {"gang", "gpu=8", "a1 a2 a3", 1}},
			pods(2, "gpu=8"), "gang for a1 a2",
		},
		"one job for its place among the node's pods": {
			[]nodes{{Resources: "cpu=8", MaxPods: 2}},
			[]running{{"x", "cpu=1", "a0", 0}, {"y", "cpu=1", "a0", 1}},
			pods(1, "cpu=1"), "x for a0",
		},
		"enough for two sets that must share a node": {
			[]nodes{{Resources: "cpu=3"}},
			[]running{{"x", "cpu=1", "a0", 0}, {"y", "cpu=1", "a0", 1}, {"z", "cpu=1", "a0", 2}},
			job{Sets: []set{{Resources: "cpu=1"}, {Resources: "cpu=1"}}},
			"x y for a0 | a0",
		},
		"those of one rack for a required pack": {
			[]nodes{{Count: 2, Resources: "cpu=1", Labels: "rack=p"}, {Count: 2, Resources: "cpu=1", Labels: "rack=q"}},
			[]running{{"w", "cpu=1", "a0", 0}, {"x", "cpu=1", "a1", 9}, {"y", "cpu=1", "a2", 1}, {"z", "cpu=1", "a3", 2}},
			job{Sets: []set{{Count: 2, Resources: "cpu=1", Pack: "rack", Required: true}}},
			"y z for a2 a3",
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := placetest.New(t).Cluster("a", c.nodes...)
			for _, r := range c.running {
				r.start(f, "")
			}
			assert.Equal(t, c.want, outcome(newScene(f, c.claimant).find()))
		})
	}
}

// fourInTwoClusters has a job on each node, of which the cheapest two are in different clusters.
func fourInTwoClusters(t *testing.T) *placetest.Fleet {
	t.Helper()
	f := placetest.New(t).Clusters(2, nodes{Count: 2, Resources: "cpu=1"})
	for _, r := range []running{{"w", "cpu=1", "a0", 0}, {"x", "cpu=1", "a1", 9}, {"y", "cpu=1", "b0", 1}, {"z", "cpu=1", "b1", 2}} {
		r.start(f, "")
	}
	return f
}

func TestTheQueryNarrowsTheSearch(t *testing.T) {
	cases := map[string]struct {
		change func(*scene)
		want   string
	}{
		"as it is, the cheapest cluster wins": {func(*scene) {}, "y z for b0 b1"},
		"a quick one takes the first":         {func(s *scene) { s.query.Quick = true }, "w x for a0 a1"},
		"to one cluster":                      {func(s *scene) { s.query.Request.OnlyCluster = "a" }, "w x for a0 a1"},
		"to victims that may go together": {
			func(s *scene) {
				gone := map[string]int{}
				s.query.OnRelease = func(v preempt.Victim, sign int) { gone[v.Name] += sign }
				s.query.MayGo = func(preempt.Victim, resource.Set) bool { return gone["y"]+gone["z"] == 0 }
			},
			"w x for a0 a1",
		},
		"to those that are preemptible": {
			func(s *scene) {
				s.query.OnlyPreemptible = true
				for a := range s.allocations.Of("default") {
					s.allocations.SetPreemptible(a, a.Name != "z")
				}
			},
			"w x for a0 a1",
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScene(fourInTwoClusters(t), pods(2, "cpu=1"))
			c.change(s)
			assert.Equal(t, c.want, outcome(s.find()))
		})
	}
}

func TestAVictimMakesRoomInAQuota(t *testing.T) {
	f := placetest.New(t).Cluster("a", nodes{Resources: "cpu=8"}).Queue(&musterv1.Queue{Name: "q", Max: placetest.Pairs("cpu=3")})
	running{"outsider", "cpu=2", "a0", 0}.start(f, "")
	running{"small", "cpu=1", "a0", 1}.start(f, "q")
	running{"large", "cpu=2", "a0", 2}.start(f, "q")
	assert.Equal(t, "large for a0", outcome(newScene(f, job{Queue: "q", Sets: []set{{Resources: "cpu=2"}}}).find()))
}

func TestTheUpperBoundCountsOnlyPreemptibleRoom(t *testing.T) {
	s := newScene(fourInTwoClusters(t), pods(4, "cpu=1"))
	shape := s.query.Request.Shape
	assert.Equal(t, []int{0}, s.allocations.UpperBound(s.index, shape, nil))
	for a := range s.allocations.Of("default") {
		s.allocations.SetPreemptible(a, a.Name != "z")
	}
	assert.Equal(t, []int{2}, s.allocations.UpperBound(s.index, shape, nil), "the job may take one cluster")
	assert.Equal(t, []int{4}, s.allocations.UpperBound(s.index, shape, work.NewBudget(1)), "one that is cut short rules nothing out")
}

func TestWhoIsInTheWayOfFixedAssignments(t *testing.T) {
	cases := map[string]struct {
		node      nodes
		resources string
		victims   string
		// freeAt goes by the jobs' priorities, which stand for their ends.
		freeAt state.Time
	}{
		"nobody":                     {nodes{Resources: "cpu=5"}, "cpu=1", "", 0},
		"the first to end":           {nodes{Resources: "cpu=4"}, "cpu=1", "x", 10},
		"both":                       {nodes{Resources: "cpu=4"}, "cpu=3", "x y", 20},
		"one, for the limit on pods": {nodes{Resources: "cpu=9", MaxPods: 3}, "cpu=1", "x", 10},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := placetest.New(t).Cluster("a", c.node)
			for _, r := range []running{{"x", "cpu=1", "a0", 10}, {"y", "cpu=2", "a0", 20}, {"safe", "cpu=1", "a0", 0}} {
				r.start(f, "")
			}
			s := newScene(f, pods(1, c.resources))
			s.query.Price = func(v preempt.Victim) preempt.Cost { return preempt.Cost{Until: state.Time(v.Priority)} }
			victims, enough := s.allocations.VictimsOn(s.index, s.query, placetest.On("a0"))
			assert.True(t, enough)
			assert.Equal(t, c.victims, names(victims))
			assert.Equal(t, c.freeAt, s.allocations.FreeAt(s.index, s.query, placetest.On("a0")))
		})
	}
}

// crowd fills 10 clusters with so many jobs of one CPU on each node.
func crowd(t placetest.T, nodesEach, cpus int) *placetest.Fleet {
	f := placetest.New(t).Clusters(10, nodes{Count: nodesEach, Resources: fmt.Sprintf("cpu=%d memory=64", cpus)})
	for i := range 10 * nodesEach * cpus {
		f.Run(pods(1, "cpu=1"), fmt.Sprint(string(rune('a'+i%10)), i/10%nodesEach))
	}
	return f
}

func TestALargeGangFindsItsVictimsWithinItsBudget(t *testing.T) {
	var unlike []set
	for i := range 32 {
		unlike = append(unlike, set{Count: 10, Resources: fmt.Sprintf("cpu=%dm memory=%d", 4000-i, 1+i)})
	}
	cases := map[string]struct {
		nodesEach, cpus int
		sets            []set
		victims         int
	}{
		"32 sets that are alike":   {100, 4, slices.Repeat([]set{{Count: 20, Resources: "cpu=4"}}, 32), 2560},
		"32 sets that are not":     {100, 4, unlike, 1280},
		"small pods on full nodes": {2, 200, []set{{Count: 3900, Resources: "cpu=1"}}, 3900},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			found := newScene(crowd(t, c.nodesEach, c.cpus), job{MaxClusters: 10, Sets: c.sets}).find()
			require.NotNil(t, found)
			assert.Len(t, found.Victims, c.victims)
		})
	}
}

func TestNoVictimIsPricedForAGangThatTheFleetCouldNotHold(t *testing.T) {
	s := newScene(crowd(t, 100, 4), job{MaxClusters: 10, Sets: slices.Repeat([]set{{Count: 38, Resources: "cpu=4"}}, 32)})
	s.query.Request.Budget = work.NewBudget(1 << 30)
	s.query.Price = func(preempt.Victim) preempt.Cost {
		require.FailNow(t, "a victim is priced")
		return preempt.Cost{}
	}
	assert.Nil(t, s.find())
	assert.Less(t, s.query.Request.Budget.Spent(), 20_000)
}

func TestASearchGivesUpWithItsBudget(t *testing.T) {
	s := newScene(crowd(t, 10, 4), job{MaxClusters: 10, Sets: []set{{Count: 90, Resources: "cpu=4"}}})
	for _, units := range []int{0, 100, 1000, 3000} {
		s.query.Request.Budget = work.NewBudget(units)
		assert.Nil(t, s.find())
		assert.True(t, s.query.Request.Budget.Exhausted())
		assert.Less(t, s.query.Request.Budget.Spent(), units+100)
	}
	s.query.Request.Budget = nil
	assert.Len(t, s.find().Victims, 360, "a search that gave up leaves nobody released")
}
