package policy_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/place/placetest"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A scene is a Policy, with the parts that a round would give it.
type scene struct {
	*policy.Policy
	cache *cache.Cache
	tree  *queues.Tree
	holds map[state.JobID]*policy.Hold
}

func newScene(f *placetest.Fleet) *scene {
	v, all := f.View(), resource.Ratio{Part: 1, Of: 1}
	s := &scene{cache: cache.New(nil), holds: map[state.JobID]*policy.Hold{}}
	s.cache.Sync(v)
	s.tree = queues.NewTree(v, s.cache.Fleet(), s.cache.Backlog)
	s.tree.AssignIdeals()
	settings := policy.Settings{HoldAfter: 24 * time.Hour, Pace: share.Pace{RoundCap: all, Damping: all, DeadZone: resource.Ratio{Of: 1}}}
	s.Policy = policy.New(policy.Inputs{
		Settings: settings, View: v, Now: placetest.Now, Tree: s.tree, Holds: s.holds, MayLackOnlyOthers: s.cache.MayLackOnlyOthers,
	})
	return s
}

func (s *scene) job(record *state.Job) *policy.Job {
	return policy.JobOf(s.tree.Leaf(record.Queue), record)
}

// grounds returns, by name, the attempts that a blocked job may evict, each with the mildest ground.
func (s *scene) grounds(record *state.Job) map[string]string {
	job, grounds := s.job(record), map[string]string{}
	for right := range s.Rights(policy.Claimant{Job: job, Total: job.Needs.Least, Blocked: true}) {
		for _, leaf := range s.tree.Leaves {
			for a := range s.cache.Ranked(s.tree).Of(leaf.Name) {
				lacked := job.Needs.Least.Set()
				if v := preempt.Whole(a, lacked); right.MayEvict(v, lacked) && grounds[a.Name] == "" {
					grounds[a.Name] = right.GroundsFor(&preempt.Result{Lacked: lacked, Victims: []preempt.Victim{v}})[0].String()
				}
			}
		}
	}
	return grounds
}

func fourCPUs(t *testing.T) *placetest.Fleet {
	t.Helper()
	return placetest.New(t).Cluster("a", placetest.Nodes{Resources: "cpu=4"})
}

func oneCPU(name, queue string, priority int) placetest.Job {
	return placetest.Job{Name: name, Queue: queue, Priority: priority, Sets: []placetest.Set{{Resources: "cpu=1"}}}
}

func TestWhomAJobMayEvict(t *testing.T) {
	cpus := func(n string) map[string]string { return placetest.Pairs("cpu=" + n) }
	for name, c := range map[string]struct {
		own, other *musterv1.Queue
		want       map[string]string
	}{
		"within its guarantee, any attempt of a queue that is over": {
			&musterv1.Queue{Guarantee: cpus("2")}, &musterv1.Queue{Guarantee: cpus("2")},
			map[string]string{"first": "Guarantee", "second": "Guarantee", "third": "Guarantee"},
		},
		"nothing of a protected queue": {
			&musterv1.Queue{Guarantee: cpus("2")}, &musterv1.Queue{Protected: new(true), Max: cpus("4")}, map[string]string{},
		},
		"within its ideal, what others have beyond theirs": {
			&musterv1.Queue{}, &musterv1.Queue{}, map[string]string{"first": "Share", "second": "Share", "third": "Share"},
		},
		"beyond its ideal, nothing": {
			&musterv1.Queue{}, &musterv1.Queue{Guarantee: cpus("3")}, map[string]string{},
		},
		"with preemptWithin, its own queue's lower priorities": {
			&musterv1.Queue{PreemptWithin: true}, &musterv1.Queue{Guarantee: cpus("3")}, map[string]string{"sibling": "Priority"},
		},
		"within its guarantee in a cluster, also what is guaranteed elsewhere": {
			&musterv1.Queue{Guarantee: cpus("2"), Clusters: map[string]*musterv1.LocalQuota{"a": {Guarantee: cpus("2")}}},
			&musterv1.Queue{Guarantee: cpus("3")},
			map[string]string{"first": "LocalGuarantee", "second": "LocalGuarantee", "third": "LocalGuarantee"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.own.Name, c.other.Name = "own", "other"
			f := fourCPUs(t).Queue(c.own).Queue(c.other)
			for _, name := range []string{"first", "second", "third"} {
				f.Run(oneCPU(name, "other", 0), "a0")
			}
			f.Run(oneCPU("sibling", "own", 0), "a0")
			claimant := f.Submit(oneCPU("claimant", "own", 1))
			s := newScene(f)
			require.Equal(t, c.want, s.grounds(claimant))
			if job := s.job(claimant); s.LacksRights(job.Leaf, job.Terms, job.Turn(), job.Needs) {
				require.Empty(t, c.want, "the shortcut must agree with Rights")
			}
		})
	}
}

func TestWhatARoundPlacesUsesUpTheGuarantee(t *testing.T) {
	f := fourCPUs(t).Queue(&musterv1.Queue{Name: "own", Guarantee: placetest.Pairs("cpu=1")})
	f.Run(placetest.Pods(1, "cpu=3"), "a0")
	first, second := f.Submit(oneCPU("first", "own", 0)), f.Submit(oneCPU("second", "own", 0))
	s := newScene(f)
	all := func() string {
		powers, _ := s.PowersOf(s.job(second))
		return powers.Grounds.String()
	}
	require.Contains(t, all(), "guarantee")
	s.tree.Leaf("own").Charge(first.Shape, placetest.On("a0"))
	require.NotContains(t, all(), "guarantee")
}

func TestWhoMayUseRoomThatIsKeptForAnHourFromNow(t *testing.T) {
	for name, c := range map[string]struct {
		job          placetest.Job
		held, booked bool
	}{
		"a job that ends in time":          {placetest.Job{TimeLimit: "1h"}, true, true},
		"a job that ends too late":         {placetest.Job{TimeLimit: "61m"}, false, false},
		"a job that can be evicted":        {placetest.Job{}, true, true},
		"a job that outranks the holder":   {placetest.Job{TimeLimit: "61m", Priority: 1}, true, false},
		"a high priority in another queue": {placetest.Job{TimeLimit: "61m", Priority: 1, Queue: "other"}, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := fourCPUs(t).Queue(&musterv1.Queue{Name: "other"})
			c.job.Sets = []placetest.Set{{Resources: "cpu=1"}}
			holder, passer := f.Submit(placetest.Pods(4, "cpu=1")), f.Submit(c.job)
			s, start := newScene(f), placetest.Now+state.Time(time.Hour)
			s.holds[holder.ID] = &policy.Hold{Job: s.job(holder), Record: holder, Kept: true, Start: start}
			request := s.Request(s.job(passer), s.job(passer).Needs.Least)
			require.Equal(t, c.held, !request.Respects(&place.Nomination{Job: holder}))
			require.Equal(t, c.booked, !request.Respects(&place.Nomination{Job: holder, Slot: &state.Slot{Start: start}}))
		})
	}
}

func TestLargeAndShortJobsGetAHoldSooner(t *testing.T) {
	for _, c := range []struct {
		pods            int
		timeLimit, want time.Duration
	}{
		{2, time.Hour, 2 * time.Hour},
		{3, time.Hour, time.Hour},
		{2, 0, time.Hour},
		{4, time.Hour, 10 * time.Second},
		{1, 100 * time.Hour, 24 * time.Hour},
	} {
		f := fourCPUs(t)
		job := f.Submit(placetest.Pods(c.pods, "cpu=1"))
		s := newScene(f)
		require.Equal(t, c.want, time.Duration(s.Patience(s.job(job).Needs.Least, c.timeLimit)), c)
	}
}
