package place_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

type (
	nodes = placetest.Nodes
	job   = placetest.Job
	set   = placetest.Set
)

var (
	pods     = placetest.Pods
	describe = placetest.Describe
)

func indexOf(f *placetest.Fleet) *place.Index {
	index := new(place.Index)
	index.Sync(f.View())
	return index
}

// search submits a job, and looks for its room in a new index.
func search(f *placetest.Fleet, j job) *place.Search {
	request := place.RequestOf(f.Submit(j))
	return indexOf(f).Search(request)
}

func TestWhereAJobGoesInOneCluster(t *testing.T) {
	cases := map[string]struct {
		nodes []nodes
		sets  []set
		want  string
	}{
		"the tightest node": {
			[]nodes{{Resources: "cpu=8"}, {Resources: "cpu=2"}, {Resources: "cpu=4"}},
			[]set{{Resources: "cpu=3"}},
			"a2",
		},
		"off the devices that it does not ask for": {
			[]nodes{{Resources: "cpu=2 gpu=1"}, {Resources: "cpu=8"}},
			[]set{{Resources: "cpu=2"}},
			"a1",
		},
		"within a node's limit on pods": {
			[]nodes{{Count: 2, Resources: "cpu=8", MaxPods: 2}},
			[]set{{Count: 3, Resources: "cpu=1"}},
			"a0*2 a1",
		},
		"nowhere if two sets together pass that limit": {
			[]nodes{{Resources: "cpu=8 memory=8", MaxPods: 3}},
			[]set{{Count: 2, Resources: "cpu=1"}, {Count: 2, Resources: "memory=1"}},
			"",
		},
		"at the largest size that fits": {
			[]nodes{{Count: 2, Resources: "cpu=5"}},
			[]set{{Count: 9, MinCount: 2, Resources: "cpu=2"}},
			"a0*2 a1*2",
		},
		"with a choosy set first": {
			[]nodes{{Resources: "cpu=1", Labels: "disk=ssd"}, {Resources: "cpu=1"}},
			[]set{{Resources: "cpu=1"}, {Resources: "cpu=1", Selector: "disk=ssd"}},
			"a1 | a0",
		},
		"with sets that need unlike resources on one node": {
			[]nodes{{Resources: "cpu=5 memory=5"}},
			[]set{{Resources: "cpu=4 memory=1"}, {Resources: "cpu=1 memory=4"}},
			"a0 | a0",
		},
		"with a rabbit apart from a devil": {
			[]nodes{{Count: 2, Resources: "cpu=4"}},
			[]set{{Resources: "cpu=1", Class: "rabbit"}, {Resources: "cpu=1", Class: "devil"}},
			"a0 | a1",
		},
		"into the smallest rack that holds it": {
			[]nodes{{Count: 3, Resources: "cpu=1", Labels: "rack=p"}, {Count: 2, Resources: "cpu=1", Labels: "rack=q"}},
			[]set{{Count: 2, Resources: "cpu=1", Pack: "rack"}},
			"a3 a4",
		},
		"nowhere if no rack holds a required pack": {
			[]nodes{{Resources: "cpu=1", Labels: "rack=p"}, {Resources: "cpu=1", Labels: "rack=q"}},
			[]set{{Count: 2, Resources: "cpu=1", Pack: "rack", Required: true}},
			"",
		},
		"shrunk to keep its skew": {
			[]nodes{{Resources: "cpu=8", Labels: "zone=x"}, {Resources: "cpu=1", Labels: "zone=y"}},
			[]set{{Count: 6, MinCount: 1, Resources: "cpu=1", Spread: "zone", MaxSkew: 1}},
			"a1 a0*2",
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := search(placetest.New(t).Cluster("a", c.nodes...), job{Sets: c.sets})
			assert.Equal(t, c.want, describe(s.Largest()))
			assert.False(t, s.Exhausted())
		})
	}
}

func TestAGangTakesTheFewestClusters(t *testing.T) {
	cases := map[string]struct {
		pods, maxClusters int
		want              []string
	}{
		"the fullest that holds it":   {2, 3, []string{"b"}},
		"two where one is too small":  {5, 3, []string{"a", "c"}},
		"all three":                   {9, 3, []string{"a", "b", "c"}},
		"none if it may take too few": {9, 2, nil},
		"none if all have too little": {10, 3, nil},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := placetest.New(t)
			for cluster, count := range map[string]int{"a": 4, "b": 2, "c": 3} {
				f.Cluster(cluster, nodes{Count: count, Resources: "cpu=1"})
			}
			gang := pods(c.pods, "cpu=1")
			gang.MaxClusters = c.maxClusters
			assert.ElementsMatch(t, c.want, state.ClustersOf(search(f, gang).Largest()))
		})
	}
}

func TestQuotasBoundAPlacement(t *testing.T) {
	fleet := func() *placetest.Fleet {
		inA := map[string]*musterv1.LocalQuota{"a": {Max: placetest.Pairs("cpu=2")}}
		queue := &musterv1.Queue{Name: "q", Max: placetest.Pairs("cpu=5"), Clusters: inA}
		return placetest.New(t).Cluster("a", nodes{Resources: "cpu=8"}).Cluster("b", nodes{Resources: "cpu=3"}).Queue(queue)
	}
	t.Run("two sets share the quota in a cluster", func(t *testing.T) {
		sets := []set{{Count: 4, Resources: "cpu=1"}, {Resources: "cpu=1"}}
		assert.Equal(t, "b0*3 a0 | a0", describe(search(fleet(), job{Queue: "q", MaxClusters: 2, Sets: sets}).Largest()))
	})
	t.Run("a limit over all clusters is named", func(t *testing.T) {
		s := search(fleet(), job{Queue: "q", MaxClusters: 2, Sets: []set{{Count: 6, Resources: "cpu=1"}}})
		assert.Nil(t, s.Largest())
		require.NotNil(t, s.Overrun)
		assert.Equal(t, state.Scope{Queue: "q"}, s.Overrun.Scope)
		assert.Equal(t, []int64{5000, 6000}, []int64{s.Overrun.Limit, s.Overrun.Needed})
	})
}

func TestWhomANominationBinds(t *testing.T) {
	respects := func(*place.Nomination) bool { return true }
	cases := map[string]struct {
		nomination place.Nomination
		respects   func(*place.Nomination) bool
		want       string
		isHeld     bool
	}{
		"a claim binds all":               {nomination: place.Nomination{Claim: true}, want: "a1"},
		"a hold binds one that respects":  {respects: respects, want: "a1", isHeld: true},
		"a hold does not bind the others": {want: "a0"},
		"a withdrawn claim binds nobody":  {nomination: place.Nomination{Claim: true, Withdrawn: true}, want: "a0"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := placetest.New(t).Cluster("a", nodes{Count: 2, Resources: "cpu=1"})
			nominee, other := f.Submit(pods(1, "cpu=1")), place.RequestOf(f.Submit(pods(1, "cpu=1")))
			c.nomination.Job, other.Respects = nominee, c.respects
			index := indexOf(f)
			index.Nominate(&c.nomination, placetest.On("a0"))

			s := index.Search(other)
			assert.Equal(t, c.want, describe(s.Largest()))
			assert.Equal(t, c.isHeld, s.HeldFor != nil)
			assert.Equal(t, c.want, describe(index.FitSingle(other)))
			assert.Equal(t, "a0", describe(index.FitSingle(place.RequestOf(nominee))), "none binds its own job")
			index.Sync(f.View())
			assert.Equal(t, "a0", describe(index.FitSingle(other)), "none outlasts its round")
		})
	}
}

func TestAHoldTakesUpPodsOfAnIdleNode(t *testing.T) {
	f := placetest.New(t).Cluster("a", nodes{Resources: "cpu=8", MaxPods: 1})
	holder, other := f.Submit(pods(1, "cpu=1")), place.RequestOf(f.Submit(pods(1, "cpu=1")))
	other.Respects = func(*place.Nomination) bool { return true }
	index := indexOf(f)
	assert.True(t, index.FitsWhenIdle(other, placetest.On("a0")))
	index.Nominate(&place.Nomination{Job: holder}, placetest.On("a0"))
	assert.False(t, index.FitsWhenIdle(other, placetest.On("a0")))
}

func TestAJobThatNobodyCouldEvictKeepsOutOfBookedRoom(t *testing.T) {
	f := placetest.New(t).Cluster("a", nodes{Count: 2, Resources: "cpu=1"})
	request := place.RequestOf(f.Submit(pods(1, "cpu=1")))
	index := indexOf(f)
	assert.Equal(t, "a0", describe(index.Search(request).Largest()))
	request.Booked = func(key state.CalendarKey) state.Booked {
		if key.Node == "a0" {
			return state.Booked{Vector: request.Shape.Sets[0].Request, Pods: 1}
		}
		return state.Booked{}
	}
	s := index.Search(request)
	assert.Equal(t, "a1", describe(s.Largest()))
	assert.True(t, s.Booked)
}

func TestASubsetHasOnlyTheRoomThatItIsGiven(t *testing.T) {
	f := placetest.New(t).Cluster("a", nodes{Count: 2, Resources: "cpu=8"})
	f.Run(pods(1, "cpu=8"), "a1")
	gang := f.Submit(job{Sets: []set{{Count: 8, MinCount: 1, Resources: "cpu=1"}}})
	subset := indexOf(f).Subset(map[state.Pair]resource.Vector{placetest.Key("a1"): gang.Shape.Total([]int{3})})
	assert.Equal(t, "a1*3", describe(subset.Search(place.RequestOf(gang)).Largest()))
}

func TestTheShortfallNamesTheSetThatDoesNotFit(t *testing.T) {
	cases := map[string]struct {
		sets []set
		want place.Shortfall
	}{
		"one that needs two clusters": {
			[]set{{Resources: "cpu=1"}, {Count: 3, Resources: "cpu=1"}},
			place.Shortfall{Set: 1, Room: 2, Anywhere: 4, Networks: 1},
		},
		"one whose label no node has": {
			[]set{{Resources: "cpu=1", Pack: "rack"}},
			place.Shortfall{Label: "rack"},
		},
		"none if each fits alone": {
			[]set{{Resources: "cpu=1"}, {Count: 2, Resources: "cpu=1"}},
			place.Shortfall{Set: -1},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := search(placetest.New(t).Clusters(2, nodes{Resources: "cpu=2"}), job{Sets: c.sets})
			assert.Nil(t, s.Largest())
			assert.Equal(t, c.want, s.Shortfall())
		})
	}
}

func TestRearrangeKeepsOnlyACheaperPlacement(t *testing.T) {
	cases := map[string]struct{ before, after string }{
		"from a roomy node":      {before: "a1", after: "a0"},
		"from the tightest node": {before: "a0"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := placetest.New(t).Cluster("a", nodes{Resources: "cpu=1"}, nodes{Resources: "cpu=8"})
			request := place.RequestOf(f.Submit(pods(1, "cpu=1")))
			index := indexOf(f)
			index.Charge(request, placetest.On(c.before))
			after := ""
			for _, p := range index.Rearrange([]place.Placement{{Request: request, Assignments: placetest.On(c.before)}}) {
				after = describe(p.Assignments)
			}
			assert.Equal(t, c.after, after)
			assert.False(t, index.Fits(request, placetest.On("a0")), "the pod is charged to the tightest node")
			assert.Equal(t, 8, index.Node(placetest.Key("a1")).Holds(request, &request.Shape.Sets[0]))
		})
	}
}

func TestToReleaseWhatIsNotChargedPanics(t *testing.T) {
	f := placetest.New(t).Cluster("a", nodes{Resources: "cpu=1"})
	request := place.RequestOf(f.Submit(pods(1, "cpu=1")))
	assert.Panics(t, func() { indexOf(f).Release(request, placetest.On("a0")) })
}
