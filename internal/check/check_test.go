package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/proto/musterv1"
)

func cpu(n string) map[string]string { return map[string]string{"cpu": n} }

// listing has one job of 2 or 4 pods, and a node and a queue that have room for 2, and are charged for them.
func listing(state musterv1.JobStatus_State, attempt int32, pods int) State {
	status := &musterv1.JobStatus{Id: "1", State: state, Attempt: attempt, Attempts: []*musterv1.Attempt{{PlacedAt: timestamppb.New(time.Unix(10, 0))}}}
	for range pods {
		status.Pods = append(status.Pods, &musterv1.Pod{Cluster: "c", Node: "n"})
	}
	set := &musterv1.PodSet{MinCount: new(int32(2)), Count: new(int32(4)), Step: new(int32(2)), Resources: cpu("500m")}
	return State{
		Jobs:   []*musterv1.Job{{Name: "j", Queue: "q.a", MaxClusters: new(int32(1)), PodSets: []*musterv1.PodSet{set}, Status: status}},
		Nodes:  []*musterv1.Node{{Cluster: "c", Name: "n", Resources: cpu("1"), Status: &musterv1.NodeStatus{Used: cpu("1")}}},
		Queues: []*musterv1.Queue{{Name: "q", Max: cpu("1"), Status: &musterv1.QueueStatus{Used: cpu("1")}}},
	}
}

func pod(attempt, rank int32) Pod {
	return Pod{Job: "j", JobID: "1", Attempt: attempt, Rank: rank, Size: 2}
}

func run(c *Checker, attempt int32) {
	for rank := range int32(2) {
		c.Started(pod(attempt, rank))
		c.Ended(pod(attempt, rank), true)
	}
}

// Each history goes on from a job that is starting.
func TestEachKindOfViolation(t *testing.T) {
	const running, succeeded = musterv1.JobStatus_Running, musterv1.JobStatus_Succeeded
	for name, history := range map[string]struct {
		promise int
		then    func(*Checker)
	}{
		"none":                   {0, func(c *Checker) { run(c, 1); c.Look(listing(succeeded, 1, 2)); c.Done() }},
		"none across a removal":  {0, func(c *Checker) { c.Started(pod(1, 0)); c.Removed("c"); c.Started(pod(2, 0)) }},
		"lost":                   {1, func(c *Checker) { c.Look(State{}) }},
		"made twice":             {1, func(c *Checker) { c.Acknowledged(&musterv1.Applied{Name: "j", Id: "2"}) }},
		"over a node's size":     {2, func(c *Checker) { s := listing(running, 2, 4); s.Queues = nil; c.Look(s) }},
		"over a parent's max":    {2, func(c *Checker) { s := listing(running, 2, 4); s.Nodes = nil; c.Look(s) }},
		"charged for nothing":    {2, func(c *Checker) { c.Ledger(listing(running, 1, 0)) }},
		"a size between steps":   {3, func(c *Checker) { c.Look(listing(running, 2, 3)) }},
		"starting for ever":      {3, func(c *Checker) { c.Overdue(time.Unix(11, 0)) }},
		"success without pods":   {10, func(c *Checker) { c.Look(listing(succeeded, 1, 2)); c.Done() }},
		"two attempts at once":   {4, func(c *Checker) { c.Started(pod(1, 0)); c.Started(pod(2, 1)) }},
		"a pod twice":            {4, func(c *Checker) { run(c, 1); c.Started(pod(1, 0)) }},
		"again after its work":   {4, func(c *Checker) { run(c, 1); run(c, 2) }},
		"again after its result": {4, func(c *Checker) { c.Look(listing(succeeded, 1, 2)); c.Look(listing(running, 2, 2)) }},
		"never finished":         {6, (*Checker).Done},
		"brokers that differ":    {8, func(c *Checker) { c.Agree("all", []byte("a"), []byte("b")) }},
	} {
		c, first := new(Checker), listing(musterv1.JobStatus_Starting, 1, 2)
		c.Look(first)
		c.Ledger(first)
		require.NoError(t, c.Err())
		history.then(c)
		require.Equal(t, history.promise, brokenPromise(c), "%s: %v", name, c.Err())
	}
}
