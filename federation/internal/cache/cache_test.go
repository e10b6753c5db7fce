package cache_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/musterv1"
)

func synced(v *state.View, bounds *bound.Lowered) *cache.Cache {
	c := cache.New(bounds)
	c.Sync(v)
	return c
}

func idleWork(units int) *bound.Lowered {
	return bound.Lower(map[bound.Bound]int{bound.IdleWork: units}, func(bound.Bound) {})
}

func largest(c *cache.Cache, job *state.Job) []*state.Assignment {
	request := place.RequestOf(job)
	request.Budget = work.NewBudget(c.Room().WorkFor(job.Shape))
	found, _ := c.Largest(request)
	return found
}

// answers writes down all that a round can learn from a Cache.
func answers(c *cache.Cache, v *state.View) (all []string) {
	tree := queues.NewTree(v, c.Fleet(), c.Backlog)
	running := c.Ranked(tree)
	for _, leaf := range tree.Leaves {
		b := leaf.Backlog
		all = append(all, fmt.Sprint(leaf.Name, b.Used, b.Pending, b.Demand, b.UsedIn, b.DemandIn, len(b.Ready)))
		for _, line := range b.All {
			needs := line.Needs
			room := placetest.Describe(largest(c, v.Jobs.Get(line.Turn.Job)))
			all = append(all, fmt.Sprint(line.Turn, needs.Work, needs.Unchecked, needs.NeverFits != nil, needs.Clusters, room))
		}
		for a := range running.Of(leaf.Name) {
			all = append(all, fmt.Sprint(a.ID, a.AboveLowest, a.OutsideFleet, a.IsStopping()))
		}
	}
	return all
}

func TestAWarmCacheAnswersAsANewOneDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dice := placetest.Dice(func(least, most int) int { return rapid.IntRange(least, most).Draw(t, "n") })
		f, bounds := placetest.DrawFleet(t, dice), idleWork(dice(0, 300))
		warm := synced(f.View(), bounds)
		var running []*state.Job
		for range dice(1, 20) {
			switch action := dice(0, 6); {
			case action == 0:
				f.Cordon("a0", []musterv1.CordonRequest_Action{musterv1.CordonRequest_Cordon, musterv1.CordonRequest_Uncordon}[dice(0, 1)])
			case action == 1:
				f.Queue(&musterv1.Queue{Name: "default", Guarantee: placetest.Pairs(fmt.Sprint("cpu=", dice(0, 30)))})
			case action == 2 && len(running) > 0:
				f.End(running[0])
				running = running[1:]
			default:
				job := f.Submit(placetest.DrawJob(dice))
				warm.Sync(f.View())
				if found := largest(warm, job); found != nil {
					warm.Charge(job.Terms, found)
					if planIsApplied := dice(0, 2) > 0; planIsApplied {
						running = append(running, f.Start(job, found))
					}
				}
			}
			v := f.View()
			warm.Sync(v)
			require.Equal(t, answers(synced(v, bounds), v), answers(warm, v))
			for a := range warm.Running().Of("default") {
				warm.MarkEvicted(a, nil)
			}
		}
	})
}

func TestABacklogIsMadeAgainOnlyWhenItsOwnLeafChanges(t *testing.T) {
	f := placetest.New(t).Cluster("a", placetest.Nodes{Resources: "cpu=4"}).Queue(&musterv1.Queue{Name: "other"})
	f.Submit(placetest.Pods(1, "cpu=1"))
	c := cache.New(nil)
	backlog := func() *queues.Backlog {
		v := f.View()
		c.Sync(v)
		return c.Backlog(v.Queues.Get("default"))
	}
	first := backlog()
	f.Run(placetest.Pods(1, "cpu=1").In("other"), "a0")
	require.Same(t, first, backlog())
	f.Submit(placetest.Pods(1, "cpu=1"))
	require.NotSame(t, first, backlog())
	require.Same(t, first.All[0].Needs, backlog().All[0].Needs)
}

func TestOnlyWhatCouldStartCountsAsDemand(t *testing.T) {
	f := placetest.New(t).Cluster("a", placetest.Nodes{Count: 4, Resources: "cpu=4"})
	f.Queue(&musterv1.Queue{Name: "default", UserMax: placetest.Pairs("cpu=5")})
	for _, owner := range []string{"ann", "ann", "ann", "bob"} {
		job := placetest.Pods(1, "cpu=2")
		job.Owner = owner
		f.Submit(job)
	}
	f.Submit(placetest.Pods(1, "cpu=5"))
	v := f.View()
	b := synced(v, nil).Backlog(v.Queues.Get("default"))
	require.Equal(t, "13 cpu", v.Resources.Describe(b.Pending))
	require.Equal(t, "7 cpu", v.Resources.Describe(b.Demand), "Ann's userMax, and Bob's job")
}

func TestEachOwnerHasABudgetForTheIdleFleet(t *testing.T) {
	f := placetest.New(t).Cluster("a", placetest.Nodes{Resources: "cpu=4"})
	for i, owner := range []string{"ann", "ann", "ann", "bob"} {
		job := placetest.Pods(1, fmt.Sprint("cpu=", 5+i))
		job.Owner = owner
		f.Submit(job)
	}
	v := f.View()
	checked := map[string]int{}
	for _, line := range synced(v, idleWork(0)).Backlog(v.Queues.Get("default")).All {
		require.Equal(t, line.Needs.Unchecked, line.Needs.NeverFits == nil)
		if !line.Needs.Unchecked {
			checked[line.Owner]++
		}
	}
	require.Equal(t, map[string]int{"ann": 1, "bob": 1}, checked)
}

func TestASearchThatGaveUpIsPaidForAgainButNotMadeAgainUntilTheRoomChanges(t *testing.T) {
	f := placetest.New(t).Clusters(5, placetest.Nodes{Count: 4, Resources: "cpu=4"})
	job := f.Submit(placetest.Pods(5, "cpu=4"))
	c := cache.New(nil)
	search := func() (*place.Search, int) {
		c.Sync(f.View())
		request := place.RequestOf(job)
		request.Budget = work.NewBudget(2)
		_, s := c.Largest(request)
		require.True(t, s.Exhausted())
		return s, request.Budget.Spent()
	}
	first, spent := search()
	second, spentAgain := search()
	require.Same(t, first, second)
	require.Equal(t, spent, spentAgain)
	f.Run(placetest.Pods(1, "cpu=1"), "a0")
	third, _ := search()
	require.NotSame(t, first, third)
}
