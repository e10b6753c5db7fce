package queues_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// fleet has one cluster of 12 CPUs, and queues with the given guarantees of CPUs, as in "x=4 y=0".
func fleet(t *testing.T, guarantees string) *placetest.Fleet {
	t.Helper()
	f := placetest.New(t).Cluster("a", placetest.Nodes{Resources: "cpu=12"})
	for field := range strings.FieldsSeq(guarantees) {
		name, cpus, _ := strings.Cut(field, "=")
		f.Queue(&musterv1.Queue{Name: name, Guarantee: placetest.Pairs("cpu=" + cpus)})
	}
	return f
}

func submit(f *placetest.Fleet, queue string, jobs int) {
	for range jobs {
		f.Submit(placetest.Pods(1, "cpu=1").In(queue))
	}
}

func treeOf(v *state.View) *queues.Tree {
	c := cache.New(nil)
	c.Sync(v)
	tree := queues.NewTree(v, c.Fleet(), c.Backlog)
	tree.AssignIdeals()
	return tree
}

// turns returns the jobs in the order of their turns. Each starts, unless its name is "blocked".
func turns(v *state.View) (jobs []*state.Job) {
	order := queues.NewOrder(v, v.Now, treeOf(v), func(*queues.Queue) bool { return false })
	for !order.Done() {
		leaf, line := order.Next()
		job := v.Jobs.Get(line.Turn.Job)
		jobs = append(jobs, job)
		if job.Name == "blocked" {
			order.Block(leaf, nil)
		} else {
			leaf.Charge(line.Shape, []*state.Assignment{{Pods: int32(line.Shape.MostPods())}})
			order.Advance(leaf)
		}
	}
	return jobs
}

func TestIdeals(t *testing.T) {
	for name, c := range map[string]struct {
		guarantees string
		jobs       map[string]int
		want       map[string]string
	}{
		"the rest goes by guarantee":       {"x=2 y=4", map[string]int{"x": 20, "y": 20}, map[string]string{"x": "4 cpu", "y": "8 cpu"}},
		"nobody gets more than its demand": {"x=2 y=4", map[string]int{"x": 20, "y": 1}, map[string]string{"x": "11 cpu", "y": "1 cpu"}},
		"too much is scaled down":          {"x=12 y=24", map[string]int{"x": 20, "y": 20}, map[string]string{"x": "4 cpu", "y": "8 cpu"}},
		"siblings get what a queue leaves": {"p=6 p.x=1 p.z=5 y=6", map[string]int{"p.x": 20, "y": 20}, map[string]string{"p.x": "6 cpu", "y": "6 cpu"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := fleet(t, c.guarantees)
			for queue, jobs := range c.jobs {
				submit(f, queue, jobs)
			}
			v := f.View()
			tree := treeOf(v)
			for queue, want := range c.want {
				require.Equal(t, want, v.Resources.Describe(tree.Leaf(queue).Ideal))
			}
		})
	}
}

func TestTheQueueFurthestBelowItsIdealGoesNext(t *testing.T) {
	f := fleet(t, "x=4 y=8")
	submit(f, "x", 4)
	submit(f, "y", 8)
	var order strings.Builder
	for _, job := range turns(f.View()) {
		order.WriteString(job.Queue)
	}
	require.Equal(t, "xyyxyyxyyxyy", order.String())
}

func TestBehindABlockedJobTheShortestGoFirstWithinAPriority(t *testing.T) {
	f := fleet(t, "")
	for _, job := range []placetest.Job{
		{Name: "older", TimeLimit: "9h"},
		{Name: "blocked", TimeLimit: "8h"},
		{Name: "same-line", TimeLimit: "8h"},
		{Name: "endless"},
		{Name: "long", TimeLimit: "2h"},
		{Name: "short", TimeLimit: "1h"},
		{Name: "low", TimeLimit: "1m", Priority: -1},
		{Name: "urgent", Priority: 1},
	} {
		job.Sets = []placetest.Set{{Resources: "cpu=1"}}
		f.Submit(job)
	}
	var names []string
	for _, job := range turns(f.View()) {
		names = append(names, job.Name)
	}
	require.Equal(t, []string{"urgent", "older", "blocked", "short", "long", "endless", "low"}, names)
}

func TestAParentsSharesAreThoseOfItsLeavesTogether(t *testing.T) {
	f := fleet(t, "p.x=0 p.y=0").Cluster("b", placetest.Nodes{Resources: "cpu=2"})
	f.Run(placetest.Pods(1, "cpu=1").In("p.x"), "b0")
	f.Run(placetest.Pods(1, "cpu=2").In("p.y"), "a0")
	f.Submit(placetest.Pods(1, "cpu=4").In("p.y"))
	v := f.View()
	describe := func(s *queues.Share) []string {
		return []string{v.Resources.Describe(s.Used), v.Resources.Describe(s.Pending), v.Resources.Describe(s.Ideal)}
	}
	parent := treeOf(v).Shares(v)["p"]
	require.Equal(t, []string{"3 cpu", "4 cpu", "7 cpu"}, describe(&parent.InFleet))
	require.Equal(t, []string{"2 cpu", "4 cpu", "6 cpu"}, describe(parent.In[state.Segment{Cluster: "a"}]))
	require.Empty(t, parent.In[state.Segment{Cluster: "b"}].Pending, "the job that waits is too large for b")
}
