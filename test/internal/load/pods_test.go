package load

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/record"
)

// finalState has the nodes c/m and c/n of 1 CPU each, and jobs of 1 CPU that succeeded in their second attempts. The
// jobs x and y are below a queue with a max of 1 CPU.
func finalState() check.State {
	oneCPU := map[string]string{"cpu": "1"}
	state := check.State{Queues: []*musterv1.Queue{{Name: "limited", Max: oneCPU}, {Name: "open"}}}
	for _, name := range []string{"m", "n"} {
		state.Nodes = append(state.Nodes, &musterv1.Node{Cluster: "c", Name: name, Resources: oneCPU})
	}
	for name, queue := range map[string]string{"a": "open", "b": "open", "x": "limited.leaf", "y": "limited.leaf"} {
		state.Jobs = append(state.Jobs, &musterv1.Job{
			Name:    name,
			Queue:   queue,
			PodSets: []*musterv1.PodSet{{Resources: oneCPU}},
			Status:  &musterv1.JobStatus{Id: name, State: musterv1.JobStatus_Succeeded, Attempt: 2},
		})
	}
	return state
}

func alive(job string, attempt int32, node string) record.Line {
	return record.Line{Pod: record.Pod{Job: job, JobID: job, Attempt: attempt, Size: 1, Cluster: "c", Node: node}}
}

func done(job string, attempt int32, node string) record.Line {
	return record.Line{Pod: alive(job, attempt, node).Pod, Completed: true}
}

func TestWhatThePodsRecordsGiveAway(t *testing.T) {
	for name, c := range map[string]struct {
		lines    []record.Line
		killedAt int
		want     string
	}{
		"one pod after another on a node": {
			lines: []record.Line{alive("a", 2, "n"), done("a", 2, "n"), alive("b", 2, "n"), done("b", 2, "n")},
		},
		"two pods at once on a node": {
			lines: []record.Line{alive("a", 2, "n"), done("b", 2, "n"), done("a", 2, "n")},
			want:  "node c/n ran pods of 2000m cpu at once",
		},
		"two pods at once below a max": {
			lines: []record.Line{alive("x", 2, "m"), done("y", 2, "n"), done("x", 2, "m")},
			want:  "queue limited ran pods of 2000m cpu at once",
		},
		"a pod on no known node": {
			lines: []record.Line{done("a", 2, "other")},
			want:  "c/other, which is not among the nodes",
		},
		"a pod of no known job": {
			lines: []record.Line{done("other", 1, "n")},
			want:  "job other has run, but is not listed",
		},
		"two attempts at once": {
			lines: []record.Line{alive("a", 1, "m"), done("a", 2, "n"), alive("a", 1, "m")},
			want:  "run at once",
		},
		"again after a pod was killed": {
			lines: []record.Line{alive("a", 1, "n"), done("a", 2, "n")},
		},
		"again after all its work": {
			lines: []record.Line{done("a", 1, "n"), done("a", 2, "n")},
			want:  "did all its work",
		},
		"again after its host was killed": {
			lines:    []record.Line{done("a", 1, "n"), done("a", 2, "n")},
			killedAt: 1,
		},
		"again although its host was killed only earlier": {
			lines:    []record.Line{done("b", 2, "n"), done("a", 1, "n"), done("a", 2, "n")},
			killedAt: 1,
			want:     "did all its work",
		},
		"a success that was cut short": {
			lines: []record.Line{alive("a", 2, "n")},
			want:  "did not run to its end",
		},
	} {
		t.Run(name, func(t *testing.T) {
			state, checker := finalState(), new(check.Checker)
			all, eventsErr := events(c.lines, state.Jobs)
			replay(checker, all, map[string]int{"c": c.killedAt})
			_, roomErr := checkRoom(state, all)
			err := errors.Join(eventsErr, checker.Err(), roomErr, checkSuccesses(all))
			if c.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.want)
			}
		})
	}
}
