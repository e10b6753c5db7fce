package place_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A heavyJob is a large gang, for 10 clusters of 100 nodes.
type heavyJob struct {
	node        string
	sets        int
	set         func(i int) set
	maxClusters int
}

const heavyNodes = 1000

func (h heavyJob) build(t placetest.T) (*placetest.Fleet, *place.Request) {
	f := placetest.New(t).Clusters(10,
		nodes{Count: 50, Resources: h.node, Labels: "zone=x rack=p", HostLabel: true},
		nodes{Count: 50, Resources: h.node, Labels: "zone=y rack=q", HostLabel: true})
	j := job{MaxClusters: h.maxClusters}
	for i := range h.sets {
		j.Sets = append(j.Sets, h.set(i))
	}
	return f, place.RequestOf(f.Submit(j))
}

func alike(s set) func(int) set { return func(int) set { return s } }

// unlike returns sets of which none asks for less than another in all resources.
func unlike(count, minCount int) func(int) set {
	return func(i int) set {
		return set{Count: count, MinCount: minCount, Resources: fmt.Sprintf("cpu=%dm memory=%d", 4000-i, 1+i)}
	}
}

// hopelessJobs do not fit. passes is how many times a search may look at each node for each pod set.
var hopelessJobs = map[string]struct {
	heavyJob
	passes int
}{
	"4 sets need more than there is":      {heavyJob{"cpu=4", 4, alike(set{Count: 300, Resources: "cpu=4"}), 10}, 1},
	"32 sets need more than there is":     {heavyJob{"cpu=4", 32, alike(set{Count: 38, Resources: "cpu=4"}), 10}, 1},
	"unlike sets need more than there is": {heavyJob{"cpu=4 memory=64", 32, unlike(38, 38), 10}, 1},
	"the nodes hold too few such pods":    {heavyJob{"cpu=7", 32, alike(set{Count: 38, Resources: "cpu=4"}), 10}, 1},
	"it may take too few clusters":        {heavyJob{"cpu=4", 32, alike(set{Count: 20, Resources: "cpu=4"}), 6}, 1},
	"even its least size is too large":    {heavyJob{"cpu=4", 32, alike(set{Count: 3000, MinCount: 38, Resources: "cpu=4"}), 10}, 1},
	"32 spreads need more than there is":  {heavyJob{"cpu=4", 32, alike(set{Count: 38, Resources: "cpu=4", Spread: "host"}), 10}, 1},
	"32 packs need more than there is":    {heavyJob{"cpu=4", 32, alike(set{Count: 38, Resources: "cpu=4", Pack: "rack"}), 10}, 3},
	"only packing shows it":               {heavyJob{"cpu=7 memory=64", 32, unlike(38, 38), 10}, 5},
	"only packing shows it at each size":  {heavyJob{"cpu=7 memory=64", 32, unlike(50, 38), 10}, 8},
}

func TestAGangThatDoesNotFitIsRuledOutInAFewPasses(t *testing.T) {
	for name, c := range hopelessJobs {
		t.Run(name, func(t *testing.T) {
			f, request := c.build(t)
			index := indexOf(f)
			request.Budget = work.NewBudget(index.WorkFor(request.Shape))
			s := index.Search(request)
			assert.Nil(t, s.Largest())
			assert.False(t, s.Exhausted())
			assert.Less(t, request.Budget.Spent(), c.passes*heavyNodes*c.sets*11/10)
		})
	}
}

// largeJobs fit, with so many pods in so many clusters.
var largeJobs = map[string]struct {
	heavyJob
	pods, clusters int
}{
	"32 sets fill the fleet":            {heavyJob{"cpu=4", 32, alike(set{Count: 31, Resources: "cpu=4"}), 10}, 992, 10},
	"32 elastic sets":                   {heavyJob{"cpu=4", 32, alike(set{Count: 3000, MinCount: 1, Resources: "cpu=4"}), 10}, 1000, 10},
	"the sums suggest too few clusters": {heavyJob{"cpu=7 memory=64", 32, unlike(25, 25), 10}, 800, 8},
	"the most pods":                     {heavyJob{"cpu=100", 1, alike(set{Count: 100_000, Resources: "cpu=1"}), 10}, 100_000, 10},
	"the most pods spread by host": {
		heavyJob{"cpu=100", 1, alike(set{Count: 100_000, Resources: "cpu=1", Spread: "host", MaxSkew: 1}), 10}, 100_000, 10,
	},
	"32 sets spread by zone": {heavyJob{"cpu=4", 32, alike(set{Count: 30, Resources: "cpu=4", Spread: "zone", MaxSkew: 1}), 10}, 960, 10},
	"32 sets spread by host": {heavyJob{"cpu=4", 32, alike(set{Count: 30, Resources: "cpu=4", Spread: "host"}), 10}, 960, 10},
	"32 required packs":      {heavyJob{"cpu=4", 32, alike(set{Count: 25, Resources: "cpu=4", Pack: "rack", Required: true}), 10}, 800, 8},
}

func countPods(assignments []*state.Assignment) (pods int) {
	for _, a := range assignments {
		pods += int(a.GetPods())
	}
	return pods
}

func TestALargeGangIsPlacedWithinItsBudget(t *testing.T) {
	for name, c := range largeJobs {
		t.Run(name, func(t *testing.T) {
			f, request := c.build(t)
			index := indexOf(f)
			found := index.Search(request).Largest()
			assert.Equal(t, c.pods, countPods(found))
			assert.Len(t, state.ClustersOf(found), c.clusters)
			assert.True(t, index.Fits(request, found))
		})
	}
}

func TestManyChoosySetsGoBeforeTheEasyOnes(t *testing.T) {
	var groups []nodes
	var choosy []set
	for i := range 16 {
		label := fmt.Sprint("kind=k", i)
		groups = append(groups, nodes{Count: 30, Resources: "cpu=1", Labels: label})
		choosy = append(choosy, set{Count: 30, Resources: "cpu=1", Selector: label})
	}
	f := placetest.New(t).Cluster("a", append(groups, nodes{Count: 480, Resources: "cpu=1500m"})...)
	easy := slices.Repeat([]set{{Count: 30, Resources: "cpu=1"}}, 16)
	assert.Equal(t, 960, countPods(search(f, job{Sets: slices.Concat(easy, choosy)}).Largest()))
}

func TestASearchGivesUpWithItsBudget(t *testing.T) {
	f, request := largeJobs["the sums suggest too few clusters"].build(t)
	index := indexOf(f)
	sizes := request.Shape.Sizes(gang.Range.Full)
	for name, units := range map[string]int{"while it measures": 10_000, "while it packs": 40_000} {
		t.Run(name, func(t *testing.T) {
			request.Budget = work.NewBudget(units)
			s := index.Search(request)
			assert.Nil(t, s.Fit(sizes))
			assert.True(t, s.Exhausted())
			assert.True(t, s.DependsOnJob(), "its verdict must not be shared")
			assert.Less(t, request.Budget.Spent(), units+2*heavyNodes)
		})
	}
	request.Budget = nil
	require.NotNil(t, index.Search(request).Fit(sizes), "a search that gave up leaves nothing wrong in the caches")
}

// spentOn returns the work of one question about a job's full size.
func spentOn(f *placetest.Fleet, request *place.Request, ask func(s *place.Search, sizes []int)) int {
	index := indexOf(f)
	request.Budget = work.NewBudget(index.WorkFor(request.Shape))
	ask(index.Search(request), request.Shape.Sizes(gang.Range.Full))
	return request.Budget.Spent()
}

func TestToAskWhetherASpreadFitsTakesNoWorkForEachPod(t *testing.T) {
	for _, maxSkew := range []int{0, 1} {
		f, request := heavyJob{"cpu=4", 1, alike(set{Count: 100_000, Spread: "host", MaxSkew: maxSkew}), 1}.build(t)
		spent := spentOn(f, request, func(s *place.Search, sizes []int) { assert.True(t, s.CanFit(sizes)) })
		assert.Less(t, spent, 2*heavyNodes)
	}
}

// longSelector returns so many labels.
func longSelector(labels int) (selector string) {
	for i := range labels {
		selector += fmt.Sprintf("l%d=x ", i)
	}
	return selector
}

func TestASetThatNamesAHostLooksAtNoOther(t *testing.T) {
	common := longSelector(musterv1.MaxLabels - 1)
	f := placetest.New(t).Cluster("a", nodes{Count: heavyNodes, Resources: "cpu=4", Labels: common, HostLabel: true})
	for host, want := range map[string]string{"a999": "a999*2", "absent": ""} {
		request := place.RequestOf(f.Submit(job{Sets: []set{{Count: 2, Resources: "cpu=1", Selector: common + "host=" + host}}}))
		spent := spentOn(f, request, func(s *place.Search, sizes []int) { assert.Equal(t, want, describe(s.Fit(sizes))) })
		assert.Less(t, spent, 100)
	}
}

func TestTheNodesOfARareLabelAreTakenTightestFirst(t *testing.T) {
	f := placetest.New(t).Cluster("a",
		nodes{Resources: "cpu=8", Labels: "kind=rare"},
		nodes{Resources: "cpu=1 gpu=1", Labels: "kind=rare"},
		nodes{Count: 2, Resources: "cpu=2", Labels: "kind=rare"},
		nodes{Count: 100, Resources: "cpu=1"})
	onRare := func(pods int) job { return job{Sets: []set{{Count: pods, Resources: "cpu=1", Selector: "kind=rare"}}} }
	assert.Equal(t, "a2", describe(indexOf(f).FitSingle(place.RequestOf(f.Submit(onRare(1))))))
	assert.Equal(t, "a2*2 a3*2 a0*8 a1", describe(search(f, onRare(13)).Largest()))
}

func TestALongSelectorIsPaidForAndStillFitsInTheBudget(t *testing.T) {
	const count = 10 * heavyNodes // So many that the budget's fixed part does not cover the selector.
	labels := longSelector(musterv1.MaxLabels - 1)
	f := placetest.New(t).Cluster("a", nodes{Count: count, Resources: "cpu=4", Labels: labels, HostLabel: true})
	spentWith := func(selector string) int {
		pods := set{Count: count / 4, Resources: "cpu=4", Spread: "host", Selector: selector}
		request := place.RequestOf(f.Submit(job{Sets: slices.Repeat([]set{pods}, 4)}))
		return spentOn(f, request, func(s *place.Search, sizes []int) { assert.Equal(t, count, countPods(s.Fit(sizes))) })
	}
	assert.Greater(t, spentWith(labels), spentWith("")+10*4*count)
}

// BenchmarkSearch reports what a unit of work takes when nothing is cached.
func BenchmarkSearch(b *testing.B) {
	run := func(name string, h heavyJob) {
		b.Run(name, func(b *testing.B) {
			f, request := h.build(b)
			for b.Loop() {
				index := indexOf(f)
				request.Budget = work.NewBudget(index.WorkFor(request.Shape))
				index.Search(request).Largest()
			}
			b.ReportMetric(float64(request.Budget.Spent()), "units")
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*request.Budget.Spent()), "ns/unit")
		})
	}
	for name, c := range hopelessJobs {
		run(name, c.heavyJob)
	}
	for name, c := range largeJobs {
		run(name, c.heavyJob)
	}
}
