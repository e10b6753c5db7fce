package check

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/proto/musterv1"
)

var start = time.Unix(1000, 0)

// fleet has two idle nodes of 2 CPUs. The queue owner is guaranteed 2 of those, and guest none.
func fleet(at time.Duration) State {
	status := &musterv1.ClusterStatus{State: musterv1.ClusterStatus_Ready, Abilities: []string{"HostCommands"}}
	s := State{Now: start.Add(at), Clusters: []*musterv1.Cluster{{Name: "c", Status: status}}}
	for _, name := range []string{"n0", "n1"} {
		s.Nodes = append(s.Nodes, &musterv1.Node{Cluster: "c", Name: name, Resources: cpu("2"), Status: new(musterv1.NodeStatus)})
	}
	s.Queues = []*musterv1.Queue{{Name: "guest", Status: new(musterv1.QueueStatus)}, {Name: "owner", Status: &musterv1.QueueStatus{Guarantee: cpu("2")}}}
	return s
}

// with adds a job that is named for its queue, and has two pods of 1 CPU. It runs on the node, or with none it waits.
func (s State) with(queue, node string) State {
	set := &musterv1.PodSet{MinCount: new(int32(2)), Count: new(int32(2)), Step: new(int32(1)), Resources: cpu("1")}
	status := &musterv1.JobStatus{Id: queue, State: musterv1.JobStatus_Pending}
	if node != "" {
		status.State, status.Attempt, status.Attempts = musterv1.JobStatus_Running, 1, []*musterv1.Attempt{{Attempt: 1}}
		status.Pods = []*musterv1.Pod{{Cluster: "c", Node: node}, {Cluster: "c", Node: node}}
		s.node("c", node).Status.Used, s.queue(queue).Status.Used = cpu("2"), cpu("2")
	}
	s.Jobs = append(s.Jobs, &musterv1.Job{Name: queue, Queue: queue, MaxClusters: new(int32(1)), PodSets: []*musterv1.PodSet{set}, Status: status})
	return s
}

func (s State) cordoned(node string) State {
	s.node("c", node).Status.Cordoned = true
	return s
}

// evicting has the second job displace the first.
func (s State) evicting() State {
	victim, claimant := s.Jobs[0].GetStatus(), s.Jobs[1].GetStatus()
	victim.State, claimant.Reason = musterv1.JobStatus_Stopping, "Preempting"
	victim.Attempts[0].Reason, victim.Attempts[0].Message = "Preempted", fmt.Sprintf("job %s took its room, to get its queue's guarantee back", s.Jobs[1].GetName())
	return s
}

// booking adds a reservation that has a slot on the node, or with none has lost that.
func (s State) booking(node string) State {
	r := &musterv1.Reservation{Name: "r", Queue: "guest", Stages: []*musterv1.Stage{{Resources: cpu("1")}}, Status: new(musterv1.ReservationStatus)}
	if node != "" {
		r.Status.Allocations = []*musterv1.Allocation{{
			Cluster: "c", Start: timestamppb.New(start.Add(time.Hour)), End: timestamppb.New(start.Add(2 * time.Hour)), Nodes: map[string]int32{node: 1},
		}}
	}
	s.Reservations = append(s.Reservations, r)
	return s
}

func brokenPromise(c *Checker) int {
	if violation, ok := errors.AsType[*Violation](c.Err()); ok {
		return violation.Promise
	}
	return 0
}

func TestEachStepIsJudged(t *testing.T) {
	contest := func(at time.Duration, running, waiting string) State {
		return fleet(at).with(running, "n0").with(waiting, "")
	}
	for name, history := range map[string]struct {
		promise int
		states  []State
	}{
		"a placement":               {0, []State{fleet(0).with("guest", "n0")}},
		"one on a cordoned node":    {2, []State{fleet(0).cordoned("n0").with("guest", "n0")}},
		"a borrower is evicted":     {0, []State{contest(0, "guest", "owner"), contest(time.Minute, "guest", "owner"), contest(time.Minute, "guest", "owner").evicting()}},
		"a guaranteed job is":       {5, []State{contest(0, "owner", "guest"), contest(time.Minute, "owner", "guest"), contest(time.Minute, "owner", "guest").evicting()}},
		"a slot goes with its node": {0, []State{fleet(0).booking("n0"), fleet(0).cordoned("n0").booking("")}},
		"with another node":         {7, []State{fleet(0).booking("n0"), fleet(0).cordoned("n1").booking("")}},
		"after an earlier loss":     {7, []State{fleet(0).booking("n0"), fleet(0).cordoned("n0").booking("n1"), fleet(0).booking("")}},
		"a slot outlasts its node":  {7, []State{fleet(0).booking("n0"), fleet(0).cordoned("n0").booking("n0")}},
		"a reservation vanishes":    {1, []State{fleet(0).booking("n0"), fleet(0)}},
	} {
		c := new(Checker)
		for _, s := range history.states {
			c.Step(s)
		}
		require.Equal(t, history.promise, brokenPromise(c), "%s: %v", name, c.Err())
	}
}

func TestAGangIsOwedWhatBorrowersHold(t *testing.T) {
	for name, c := range map[string]struct {
		protected bool
		promise   int
	}{"a borrower": {false, 5}, "one that is protected": {true, 0}} {
		checker := new(Checker)
		for _, at := range []time.Duration{0, time.Minute} {
			s := fleet(at).cordoned("n1").with("guest", "n0").with("owner", "")
			s.queue("guest").Protected = &c.protected
			checker.Step(s)
			checker.Owed(s, time.Second)
		}
		require.Equal(t, c.promise, brokenPromise(checker), "%s: %v", name, checker.Err())
	}
}

// onModels gives the two nodes GPUs of some models, and the first job a pod on each that names both.
func (s State) onModels(models ...string) State {
	gpu := map[string]string{"nvidia.com/gpu": "1"}
	doc, guest := s.Jobs[0], s.queue("guest").GetStatus()
	doc.PodSets[0].Resources, doc.PodSets[0].GpuModels = gpu, []string{"h100", "a100"}
	guest.Used, guest.GpuModels = map[string]string{"nvidia.com/gpu": "2"}, map[string]*musterv1.LocalShare{}
	s.Clusters[0].Status.GpuModels = map[string]*musterv1.ModelStatus{}
	for i, node := range s.Nodes {
		node.GpuModel, node.Resources, node.Status.Used = models[i], gpu, gpu
		doc.Status.Pods[i] = &musterv1.Pod{Cluster: "c", Node: node.GetName(), GpuModel: models[i]}
		used := gpu
		if models[0] == models[1] {
			used = guest.GetUsed()
		}
		guest.GpuModels[models[i]] = &musterv1.LocalShare{Used: used}
		s.Clusters[0].Status.GpuModels[models[i]] = &musterv1.ModelStatus{Used: used}
	}
	return s
}

func TestASetKeepsToOneModelThatItNames(t *testing.T) {
	on := func(models ...string) State { return fleet(0).with("guest", "n0").onModels(models...) }
	mislabelled, miscounted := on("a100", "a100"), on("a100", "a100")
	mislabelled.Jobs[0].Status.Pods[1].GpuModel = ""
	miscounted.Clusters[0].Status.GpuModels = nil
	for name, history := range map[string]struct {
		promise int
		states  []State
	}{
		"its second choice":       {0, []State{on("a100", "a100")}},
		"another model":           {2, []State{on("t4", "t4")}},
		"both":                    {3, []State{on("h100", "a100")}},
		"both, as a node changes": {0, []State{on("a100", "a100"), on("h100", "a100")}},
		"a pod shows none":        {3, []State{mislabelled}},
		"its cluster shows none":  {2, []State{miscounted}},
	} {
		c := new(Checker)
		for _, s := range history.states {
			c.Step(s)
		}
		require.Equal(t, history.promise, brokenPromise(c), "%s: %v", name, c.Err())
	}
}

func TestAFinishedJobMayGoOnlyWhenItIsDeletedOrOldEnough(t *testing.T) {
	for name, c := range map[string]struct {
		deleted bool
		after   time.Duration
		promise int
	}{"too soon": {false, time.Minute, 1}, "deleted": {true, time.Minute, 0}, "pruned": {false, time.Hour, 0}} {
		checker, s := &Checker{Retention: time.Hour}, fleet(0).with("guest", "")
		s.Jobs[0].Status.State, s.Jobs[0].Status.FinishedAt = musterv1.JobStatus_Cancelled, timestamppb.New(start)
		checker.Step(s)
		if c.deleted {
			checker.Deleting("guest")
		}
		checker.Step(fleet(c.after))
		require.Equal(t, c.promise, brokenPromise(checker), "%s: %v", name, checker.Err())
	}
}
