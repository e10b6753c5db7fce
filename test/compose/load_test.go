//go:build compose

package compose

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// witness is a job whose pods each take one of a resource, and record their lives.
func witness(name string, pods int32, resource, duration, policy string) *musterv1.Job {
	set := &musterv1.PodSet{Count: &pods, Resources: map[string]string{resource: "1"}, Command: []string{"witness", duration}}
	return &musterv1.Job{Name: name, MaxClusters: new(int32(3)), GracePeriod: "500ms", OnClusterLost: policy, LostAfter: "5s", PodSets: []*musterv1.PodSet{set}}
}

// An access is a read or a write of a register: a queue's priority, or whether a job exists.
type access struct {
	key   string
	write bool
	value int32
}

var registers = porcupine.Model{
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		index := map[string]int{}
		for _, op := range history {
			a, _ := op.Input.(access)
			if _, ok := index[a.key]; !ok {
				index[a.key], parts = len(parts), append(parts, nil)
			}
			parts[index[a.key]] = append(parts[index[a.key]], op)
		}
		return parts
	},
	Init: func() any { return int32(0) },
	Step: func(state, input, _ any) (bool, any) {
		a, _ := input.(access)
		return a.write || state == a.value, a.value
	},
}

// A load is clients that keep submitting jobs, and reading and writing registers, and note all that they are told.
type load struct {
	stack
	name  string
	began time.Time
	stop  func()

	submitted, values, progress atomic.Int32
	mu                          sync.Mutex
	history                     []porcupine.Operation
	acknowledged                []*musterv1.Applied
}

// startLoad gives one client all the addresses, and one more each. So a broker that is cut off is asked too.
func (s stack) startLoad(name string) *load {
	ctx, cancel := context.WithCancel(s.T.Context())
	var clients sync.WaitGroup
	l := &load{stack: s, name: name, began: time.Now(), stop: func() { cancel(); clients.Wait() }}
	repeat := func(cfg client.Config, pause time.Duration, step func(context.Context, musterv1.AdminClient)) {
		api := s.Connect(cfg)
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				call, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
				step(call, api)
				cancel()
			}
		})
	}
	cfg := s.Config()
	repeat(cfg, 200*time.Millisecond, l.submit)
	for _, cfg.Address = range append(strings.Split(cfg.Address, ","), cfg.Address) {
		repeat(cfg, 20*time.Millisecond, l.touch)
	}
	s.T.Cleanup(l.stop)
	return l
}

// note takes a write that failed for one that may take effect at any later time.
func (l *load) note(a access, call time.Time, err error) {
	op := porcupine.Operation{Input: a, Call: int64(call.Sub(l.began)), Return: int64(time.Since(l.began))}
	if err != nil {
		op.Return = math.MaxInt64
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil || a.write {
		l.history = append(l.history, op)
	}
}

func (l *load) jobName(n int32) string { return fmt.Sprint(l.name, "-", n) }

func (l *load) submit(ctx context.Context, api musterv1.AdminClient) {
	job := witness(l.jobName(l.submitted.Add(1)), 1+rand.Int32N(4), "cpu", "200ms", []string{"wait", "retry"}[rand.IntN(2)])
	call := time.Now()
	// With rerun, a request that took effect twice would make a second job.
	response, err := api.Apply(ctx, &musterv1.ApplyRequest{Rerun: true, Documents: []*musterv1.Document{{Kind: &musterv1.Document_Job{Job: job}}}})
	if l.note(access{job.GetName(), true, 1}, call, err); err == nil {
		l.acknowledged = append(l.acknowledged, response.GetApplied()...)
		l.progress.Add(1)
	}
}

func (l *load) touch(ctx context.Context, api musterv1.AdminClient) {
	a, call := access{key: fmt.Sprint(l.name, "-queue", rand.IntN(3))}, time.Now()
	var err error
	switch rand.IntN(3) {
	case 0:
		a.write, a.value = true, l.values.Add(1)
		err = harness.SetPriority(ctx, api, a.key, a.value)
	case 1:
		var queues *musterv1.ListQueuesResponse
		if queues, err = api.ListQueues(ctx, &musterv1.ListRequest{Name: a.key}); err == nil {
			a.value = queues.GetItems()[0].GetPriority()
		}
	default:
		a.key = l.jobName(l.submitted.Load())
		if _, err = api.ListJobs(ctx, &musterv1.ListJobsRequest{Selector: &musterv1.JobSelector{Jobs: []string{a.key}}}); err == nil {
			a.value = 1
		}
	}
	if status.Code(err) == codes.NotFound {
		err = nil
	}
	l.note(a, call, err)
}

// goesOn waits until some more jobs have been acknowledged.
func (l *load) goesOn() {
	l.T.Helper()
	enough := l.progress.Load() + 5
	harness.Eventually(l.T, "more jobs are acknowledged", func() bool { return l.progress.Load() >= enough })
}

// judge waits for the jobs, and checks the load's history and the whole life of the stack.
func (l *load) judge(checker *check.Checker) {
	l.stop()
	require.Equal(l.T, porcupine.Ok, porcupine.CheckOperationsTimeout(registers, l.history, harness.Patience), "the API's history must be linearizable")
	l.Try("wait", "-q", "default")
	for _, applied := range l.acknowledged {
		checker.Acknowledged(applied)
		require.Equal(l.T, musterv1.JobStatus_Succeeded, l.Status(applied.GetId()).GetState())
	}
	queues, nodes := new(musterv1.ListQueuesResponse), new(musterv1.ListNodesResponse)
	l.Get(queues, "queues")
	l.Get(nodes, "nodes")
	state := check.State{Jobs: l.Jobs(), Queues: queues.GetItems(), Nodes: nodes.GetItems()}
	checker.Look(state)
	checker.Ledger(state)

	// Each line is a sign of life, so a pod's first is its start and its last its end.
	lines := slices.DeleteFunc(strings.Split(l.records(), "\n"), func(line string) bool { return !strings.HasPrefix(line, l.name+"-") })
	left := map[string]int{}
	for _, line := range lines {
		left[line]++
	}
	started := map[string]bool{}
	for _, line := range lines {
		var pod check.Pod
		_, err := fmt.Sscan(line, &pod.Job, &pod.JobID, &pod.Attempt, &pod.Rank, &pod.Size)
		if require.NoError(l.T, err); !started[line] {
			started[line] = true
			checker.Started(pod)
		}
		if left[line]--; left[line] == 0 {
			checker.Ended(pod, false)
		}
	}
	checker.Done()
	require.NoError(l.T, checker.Err())
	l.T.Logf("%d calls, %d jobs acknowledged, %d pods", len(l.history), len(l.acknowledged), len(started))
}
