package federation_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (w *world) explain(name string) *musterv1.Explanation {
	w.planner.Round(w.state.View(), w.now)
	return w.planner.Explain(w.id(name), w.now)
}

// explainAll asks about every job that waits in the Planner's latest round. That must leave the round as it was.
func (w *world) explainAll(round *federation.Round) {
	queues, settled := round.Queues(), round.Plan() == nil
	for id, job := range w.jobs() {
		if job.GetStatus().GetState() != musterv1.JobStatus_Pending {
			continue
		}
		before, e := round.Job(id), w.planner.Explain(id, w.now)
		requireSame(w.t, []*musterv1.Job{before}, []*musterv1.Job{round.Job(id)})
		if !settled {
			continue
		}
		require.NotEmpty(w.t, e.GetRemedies(), e)
		// The reason would not tell, since it is Preempted for a job that was also evicted.
		if isPutOff := strings.Contains(e.GetMessage(), "every few seconds"); isPutOff {
			continue // It may well have room.
		}
		require.NotContains(w.t, e.String(), "its turn is coming")
		require.NotContains(w.t, e.String(), "HasRoom")
		if e.GetExpectedStart() != nil && w.all(stopping) == nil && w.all(starting) == nil {
			require.True(w.t, e.GetExpectedStart().AsTime().After(w.now), e)
		}
	}
	requireSame(w.t, queues, round.Queues())
}

// edited returns a document as a person would have it after making the edits that name it.
func edited(t require.TestingT, doc proto.Message, name string, edits []*musterv1.Edit) string {
	data, err := document.JSON(doc)
	require.NoError(t, err)
	var root map[string]any
	require.NoError(t, json.Unmarshal(data, &root))
	for _, edit := range edits {
		if edit.GetName() != name || edit.GetKind() != root["kind"] {
			continue
		}
		var at any = root
		parent := root
		path := edit.GetPath()
		for _, step := range path[:len(path)-1] {
			if i, err := strconv.Atoi(step); err == nil {
				list, _ := at.([]any)
				at = list[i]
			} else {
				parent, _ = at.(map[string]any)
				at = parent[step]
			}
		}
		fields, _ := at.(map[string]any)
		if list, isList := at.([]any); isList {
			i, _ := strconv.Atoi(path[len(path)-1])
			parent[path[len(path)-2]] = slices.Replace(list, i, min(i+1, len(list)), any(edit.GetValue()))
		} else if fields[path[len(path)-1]] = edit.GetValue(); edit.GetValue() == "" {
			delete(fields, path[len(path)-1])
		}
	}
	data, err = json.Marshal(root)
	require.NoError(t, err)
	return string(data[1 : len(data)-1])
}

// take does what a remedy says, and no more.
func (w *world) take(name string, e *musterv1.Explanation, remedy *musterv1.Remedy) {
	switch edits, command := remedy.GetEdits(), remedy.GetCommand(); {
	case edits != nil && edits[0].GetKind() == "Job":
		doc := w.state.View().Job(w.id(name))
		w.cancel(name)
		_, err := w.try(&logv1.Command{Owner: doc.GetStatus().GetOwner(), Op: &logv1.Command_Submit{Submit: &logv1.Submit{Rerun: true}}}, edited(w.t, doc, name, edits))
		require.NoError(w.t, err)
	case edits != nil:
		var docs []string
		for _, q := range w.planner.Round(w.state.View(), w.now).Queues() {
			if after := edited(w.t, q, q.GetName(), edits); after != edited(w.t, q, "", nil) {
				docs = append(docs, after)
			}
		}
		w.apply(docs...)
	case remedy.GetJobs() != nil:
		for _, other := range remedy.GetJobs() {
			w.cancel(other.GetName())
		}
	case command != nil && command[0] == "resume":
		w.must(&logv1.Command{Op: &logv1.Command_Resume{Resume: new(logv1.Resume)}})
		w.silence("east", 0)
	case command != nil:
		cluster, node, _ := strings.Cut(command[1], "/")
		w.must(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: cluster, Node: node, Action: musterv1.CordonRequest_Uncordon}}})
	case strings.Contains(remedy.GetMessage(), "back in touch"):
		w.silence("east", 0)
	case strings.Contains(remedy.GetMessage(), "add nodes that offer 2 gpus"):
		w.grow(cluster("north", 1, "gpus: 2"))
	default:
		w.now = e.GetExpectedStart().AsTime()
	}
	w.schedule()
}

func TestExplainNamesEachCauseAndItsAdviceStartsTheJob(t *testing.T) {
	const inQ = "queue: q"
	cordon := func(w *world, node string) {
		w.must(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: "east", Node: node}}})
	}
	two := func(w *world) { w.grow(cluster("west", 1, "cpu: 4", "labels: {region: eu}")) }
	// The fleet is cluster east, whose two nodes have 4 CPUs each. The job that is explained is x.
	for name, c := range map[string]struct {
		set           func(*world)
		reason, east  string
		remedies      []string
		expectedStart time.Duration
	}{
		"Queued": {
			set:    func(w *world) { w.apply(job("x", oneCPU)) },
			reason: "Queued", expectedStart: 0,
		},
		"NoFit": {
			set: func(w *world) {
				w.run(job("a", cpus(3), "timeLimit: 1h"), job("b", cpus(2), "timeLimit: 2h"), job("x", "count: 2, "+cpus(2)))
			},
			reason: "NoFit", east: "NoFit: there is room for 1 of 2 pods; the nearest node, east-0, is short of 1 cpu",
			remedies: []string{"lower minCount to 1", "lower cpu to 1 for each pod", "wait for the end of a"}, expectedStart: time.Hour,
		},
		"NoFit in one cluster": {
			set:    func(w *world) { w.run(job("a", cpus(4))); two(w); w.run(job("x", "count: 2, "+cpus(4))) },
			reason: "NoFit", east: "NoFit: there is room for 1 of 2 pods; the nearest node, east-",
			remedies: []string{"raise maxClusters to 2", "lower minCount to 1", "lower cpu to 2 for each pod", "wait for the end of a"},
		},
		"NoFit by clusterSelector": {
			set: func(w *world) {
				two(w)
				w.run(job("a", cpus(4), "clusterSelector: {region: eu}"), job("x", cpus(4), "clusterSelector: {region: eu}"))
			},
			reason: "NoFit", east: `ClusterSelector: its clusterSelector asks for region="eu", and the cluster has no labels`,
			remedies: []string{"remove clusterSelector", "wait for the end of a"},
		},
		"NeverFits by size": {
			set:    func(w *world) { w.run(job("x", cpus(9))) },
			reason: "NeverFits", east: "NeverFits: no node is large enough: the nearest, east-0, is short of 5 cpu even when idle",
			remedies: []string{"lower cpu to 4 for each pod"},
		},
		"NeverFits by a misspelt device": {
			set: func(w *world) {
				w.grow(cluster("west", 1, "nvidia.com/gpu: 2"))
				w.run(job("x", "resources: {gpus: 2}"))
			},
			reason: "NeverFits", east: "NeverFits: no node has any gpus",
			remedies: []string{"write nvidia.com/gpu for gpus, which no node has", "add nodes that offer 2 gpus"},
		},
		"NeverFits by nodeSelector": {
			set:    func(w *world) { w.run(job("x", oneCPU+", nodeSelector: {zone: z}")) },
			reason: "NeverFits", east: `NodeSelector: no node has zone="z"`, remedies: []string{"remove nodeSelector"},
		},
		"NeverFits by spread": {
			set:    func(w *world) { w.run(job("x", oneCPU+", spread: {key: zone}")) },
			reason: "NeverFits", east: `NodeSelector: no node that it may use has the label "zone"`, remedies: []string{"remove spread"},
		},
		"NeverFits by a cordon": {
			set:    func(w *world) { cordon(w, ""); w.run(job("x", oneCPU)) },
			reason: "NeverFits", east: "Cordoned: the cluster is cordoned", remedies: []string{"have an admin run `muster uncordon east`"},
		},
		"NeverFits by a cordoned node": {
			set:    func(w *world) { cordon(w, "east-1"); w.run(job("x", "count: 2, "+cpus(4))) },
			reason: "NeverFits", east: "NoFit: there is room for 1 of 2 pods, and no more would fit on the 1 node that it may use; cordoned: 1 node",
			remedies: []string{"lower minCount to 1", "lower cpu to 2 for each pod", "have an admin run `muster uncordon east/east-1`"},
		},
		"NeverFits by silence": {
			set:    func(w *world) { w.silence("east", time.Minute); w.run(job("x", oneCPU)) },
			reason: "NeverFits", east: "ClusterSilent: the cluster's agent is not heard from", remedies: []string{"bring the agent of cluster east back in touch"},
		},
		"QueueMax": {
			set: func(w *world) {
				w.run(queue("p", "max: {cpu: 2}"), queue("p.q"), job("a", cpus(2), "queue: p.q, timeLimit: 10m"), job("x", oneCPU, "queue: p.q"))
			},
			reason: "QueueMax", east: "QueueMax: it needs 1 cpu, and queue p uses 2 of its max of 2",
			remedies: []string{"have an admin raise max.cpu of queue p to 3", "wait for the end of a"}, expectedStart: 10 * time.Minute,
		},
		"QueueMax in a cluster": {
			set:    func(w *world) { w.run(queue("q", "clusters: {east: {max: {cpu: 1}}}"), job("x", cpus(2), inQ)) },
			reason: "QueueMax", east: "QueueMax: it needs 2 cpu, more than the max in cluster east of queue q",
			remedies: []string{"lower cpu to 1 for each pod", "have an admin raise clusters.east.max.cpu of queue q to 2"},
		},
		"UserMax": {
			set:    func(w *world) { w.run(queue("q", "userMax: {cpu: 1}"), job("a", oneCPU, inQ), job("x", oneCPU, inQ)) },
			reason: "UserMax", east: "UserMax: it needs 1 cpu, and in queue q its owner uses 1 of its userMax of 1",
			remedies: []string{"have an admin raise userMax.cpu of queue q to 2", "wait for the end of a"},
		},
		"RoomHeld": {
			set: func(w *world) {
				w.run(job("a", cpus(4), "timeLimit: 2h"), job("big", "count: 2, "+cpus(4), "timeLimit: 1h"))
				w.pass(time.Hour)
				w.run(job("x", cpus(4), "timeLimit: 3h"))
			},
			reason: "RoomHeld", east: "more is held for job big",
			remedies: []string{"set timeLimit to 54m0s or less", "wait for the end of big"}, expectedStart: 2 * time.Hour,
		},
		"Preempting": {
			set: func(w *world) {
				w.run(queue("q", "guarantee: {cpu: 4}"), job("a", "count: 2, "+cpus(4)))
				w.submit(job("x", cpus(4), inQ))
			},
			reason: "Preempting", east: "Preempting: other jobs are leaving its room here",
			remedies: []string{"wait: the jobs in its room have been told to stop"}, expectedStart: 30 * time.Second,
		},
		"Preempted": {
			set: func(w *world) {
				w.run(queue("q", "guarantee: {cpu: 8}"), job("x", cpus(4)))
				w.run(job("a", "count: 2, "+cpus(4), inQ))
			},
			reason: "Preempted", east: "NoFit: there is room for 0 of 1 pod; the nearest node, east-0, is short of 4 cpu", remedies: []string{"wait for the end of a"},
		},
		"Reserved": {
			set:    func(w *world) { w.run(reservation("r", 120, 180, gang(1, 60)), job("x", cpus(2), "reservation: r")) },
			reason: "Reserved", east: "Reserved: reservation r has room here from 2001-09-09T03:46:40Z",
			remedies: []string{"wait for the slot of reservation r", "remove reservation"}, expectedStart: 2 * time.Hour,
		},
		"RoomBooked": {
			set: func(w *world) {
				w.run(reservation("r", 20, 80, gang(4, 60)), job("b", "count: 4, "+cpus(2), "reservation: r, timeLimit: 1h"), job("x", cpus(4), "timeLimit: 3h"))
			},
			reason: "RoomBooked", east: "more is booked by reservation r",
			remedies: []string{"set timeLimit to 18m0s or less", "wait for the end of b"}, expectedStart: 80 * time.Minute,
		},
		"ReservationBroken": {
			set: func(w *world) {
				w.run(reservation("r", 20, 80, gang(4, 60)), job("x", cpus(2), "reservation: r"))
				cordon(w, "east-1")
				w.schedule()
			},
			reason: "ReservationBroken", east: "Reserved: it waits for reservation r, which has no room here", remedies: []string{"remove reservation"},
		},
		"Refused": {
			set:    func(w *world) { w.submit(job("x", oneCPU)); w.end("x", logv1.Outcome_Refused) },
			reason: "Refused", east: "Avoided: it failed to start here, and keeps out until", remedies: []string{"wait until it tries east again"}, expectedStart: 5 * time.Second,
		},
		"StartTimeout": {
			set:    func(w *world) { w.submit(job("x", oneCPU)); w.pass(2 * time.Minute) },
			reason: "StartTimeout", east: "Avoided: it failed to start here", remedies: []string{"wait until it tries east again"}, expectedStart: 5 * time.Second,
		},
		"Paused": {
			set: func(w *world) {
				w.apply(job("x", oneCPU))
				w.must(&logv1.Command{Op: &logv1.Command_Restore{Restore: new(logv1.Restore)}})
			},
			reason: "Paused", east: "ClusterSilent", remedies: []string{"run `muster resume`"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			stage := func() (*world, *musterv1.Explanation) {
				w := newWorld(t, cluster("east", 2, "cpu: 4"))
				c.set(w)
				return w, w.explain("x")
			}
			w, e := stage()
			require.Equal(t, c.reason, e.GetReason(), e)
			if c.expectedStart > 0 || c.reason == "Queued" {
				require.Equal(t, c.expectedStart, e.GetExpectedStart().AsTime().Sub(w.now))
			} else {
				require.Nil(t, e.GetExpectedStart())
			}
			if c.reason == "Queued" {
				w.schedule()
				require.Equal(t, "Starting", w.is("x"))
				return
			}
			require.Contains(t, e.GetClusters()[0].GetReason()+": "+e.GetClusters()[0].GetMessage(), c.east)
			require.Len(t, e.GetRemedies(), len(c.remedies), e.GetRemedies())
			for i, want := range c.remedies {
				w, e := stage()
				require.Contains(t, e.GetRemedies()[i].GetMessage(), want)
				w.take("x", e, e.GetRemedies()[i])
				w.obey()
				require.Equal(t, "Running", w.is("x"), want)
			}
		})
	}
}

func TestExplainSaysWhoIsAheadAndWhoDisplacedIt(t *testing.T) {
	w := newWorld(t, cluster("east", 1, "cpu: 1"), queue("q", "guarantee: {cpu: 1}"))
	w.run(job("first", oneCPU, "timeLimit: 1h"))
	w.run(append(jobs("j", 8, "timeLimit: 10m"), job("urgent", oneCPU, "priority: 1, timeLimit: 5m"), job("never", cpus(2), "priority: 9"))...)
	e := w.explain("j6")
	require.EqualValues(t, 7, e.GetJobsAhead())
	require.Equal(t, "urgent j0", e.GetAhead()[0].GetName()+" "+e.GetAhead()[1].GetName())
	require.Equal(t, (60+5+6*10)*time.Minute, e.GetExpectedStart().AsTime().Sub(w.now))
	require.Equal(t, "queue default uses 1 cpu; its ideal is 1 cpu, and its guarantee none", e.GetShare())

	w.run(job("owner", oneCPU, "queue: q"))
	require.Regexp(t, `^job owner \(test-\d+\) of queue q took its room, to get its queue's guarantee back$`, w.explain("first").GetPreemption())
	require.Nil(t, w.explain("first").GetExpectedStart(), "a job without a limit is in its way")
}

func TestExplainGivesNoAdviceThatWouldNotHelp(t *testing.T) {
	const (
		inQ      = "queue: q"
		hopeless = "add nodes that it can use, or change more than one thing in the job"
		frees    = ", which frees room for some or all of it"
		ordinary = "remove reservation, so that it runs as an ordinary job"
	)
	cordon := func(w *world, cluster, node string) {
		w.must(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: &logv1.Cordon{Cluster: cluster, Node: node}}})
	}
	// The fleet is cluster east, whose two nodes have 4 CPUs each. The job that is explained is x.
	for name, c := range map[string]struct {
		set           func(*world)
		remedies      []string
		expectedStart time.Duration
	}{
		"a minCount keeps to its steps": {
			set: func(w *world) {
				w.run(job("a", cpus(3)), job("x", "count: 8, minCount: 8, step: 2, "+oneCPU))
			},
			remedies: []string{"lower minCount to 4", "lower cpu to 500m for each pod", "wait for the end of a"},
		},
		"a slot that is too small": {
			set:      func(w *world) { w.run(reservation("r", 120, 180, gang(1, 60)), job("x", cpus(4), "reservation: r")) },
			remedies: []string{ordinary},
		},
		"a near slot that another job has": {
			set: func(w *world) {
				w.run(reservation("r", 20, 80, gang(1, 60)), job("a", cpus(2), "reservation: r"), job("x", cpus(2), "reservation: r"))
			},
			remedies: []string{ordinary},
		},
		"a reservation for a job that never fits": {
			set:      func(w *world) { w.run(reservation("r", 120, 180, gang(1, 60)), job("x", cpus(9), "reservation: r")) },
			remedies: []string{"lower cpu to 4 for each pod, and it starts when there is room"},
		},
		"a job whose reservation is gone": {
			set: func(w *world) {
				w.run(reservation("r", 120, 180, gang(1, 60)), job("x", cpus(9), "reservation: r"))
				require.NoError(w.t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Reservation{Reservation: "r"}}))
			},
			remedies: []string{"lower cpu to 4 for each pod; remove reservation too"},
		},
		"a protected job before a booking": {
			set: func(w *world) {
				w.run(queue("q", "protected: true, max: {cpu: 8}"), reservation("r", 120, 180, gang(4, 60)), job("x", cpus(4), inQ))
			},
			remedies: []string{"set timeLimit to 1h47m0s or less, so that it may use room that is kept for later"},
		},
		"a job that is stopping goes the soonest": {
			set: func(w *world) {
				w.run(job("a", cpus(4), "timeLimit: 1h"), job("b", cpus(4)), job("x", cpus(4)))
				w.cancel("b")
			},
			remedies: []string{"wait for the end of b"}, expectedStart: 30 * time.Second,
		},
		"a job in a silent cluster has no known end": {
			set: func(w *world) {
				w.run(queue("q", "max: {cpu: 1}"), job("a", oneCPU, inQ, "timeLimit: 1h"), job("x", oneCPU, inQ))
				w.grow(cluster("west", 1, "cpu: 4"))
				w.silence("east", time.Second)
			},
			remedies: []string{"have an admin raise max.cpu of queue q to 2"},
		},
		"a cordon beside a limit": {
			set: func(w *world) {
				cordon(w, "east", "east-1")
				w.run(queue("q", "max: {cpu: 1}"), job("a", oneCPU, inQ), job("x", oneCPU, inQ))
			},
			remedies: []string{"have an admin raise max.cpu of queue q to 2", "wait for the end of a"},
		},
		"a cordoned cluster that is too small": {
			set:      func(w *world) { cordon(w, "east", ""); w.run(job("x", "count: 3, "+cpus(4))) },
			remedies: []string{hopeless},
		},
		"a cordoned cluster that is full": {
			set: func(w *world) {
				w.run(job("a", "count: 2, "+cpus(4)))
				cordon(w, "east", "")
				w.run(job("x", oneCPU))
			},
			remedies: []string{"have an admin run `muster uncordon east`" + frees},
		},
		"a cordoned cluster that is silent": {
			set:      func(w *world) { cordon(w, "east", ""); w.silence("east", time.Minute); w.run(job("x", oneCPU)) },
			remedies: []string{"bring the agent of cluster east back in touch, and have an admin run `muster uncordon east`" + frees},
		},
		"a deleted cluster": {
			set: func(w *world) {
				require.NoError(w.t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Cluster{Cluster: "east"}}))
				w.run(job("x", oneCPU))
			},
			remedies: []string{hopeless},
		},
		"jobs ahead that the plan in flight starts": {
			set: func(w *world) {
				w.apply(job("a", "count: 2, "+cpus(4), "timeLimit: 1h"), job("x", cpus(4)))
			},
			remedies: []string{"wait for the end of jobs that are starting just now"}, expectedStart: time.Hour,
		},
		"a claim in the plan in flight": {
			set: func(w *world) {
				w.run(queue("q", "guarantee: {cpu: 4}"), job("a", "count: 2, "+cpus(4)))
				w.apply(job("x", cpus(4), inQ))
			},
			remedies: []string{"wait: the jobs in its room have been told to stop, and are killed at 2001-09-09T01:47:10Z; " +
				"to end them sooner and for good, their owners can use `muster cancel --now` on a"},
			expectedStart: 30 * time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, cluster("east", 2, "cpu: 4"))
			c.set(w)
			e := w.explain("x")
			var remedies []string
			for _, remedy := range e.GetRemedies() {
				remedies = append(remedies, remedy.GetMessage())
			}
			require.Equal(t, c.remedies, remedies)
			if c.expectedStart == 0 {
				require.Nil(t, e.GetExpectedStart())
			} else {
				require.Equal(t, c.expectedStart, e.GetExpectedStart().AsTime().Sub(w.now))
			}
		})
	}
}

func TestExplainSaysThatAClaimantPassesOverLesserRoom(t *testing.T) {
	w := newWorld(t, cluster("east", 2, "cpu: 1"), cluster("west", 1, "cpu: 1"), queue("q", "guarantee: {cpu: 2}"))
	w.run(job("a", "count: 2, "+oneCPU))
	w.submit(job("x", "count: 2, minCount: 1, "+oneCPU, "queue: q"))
	require.Equal(t, "there is room for its least size, but it waits for the room that other jobs are leaving in east", w.explain("x").GetClusters()[1].GetMessage())
}

func TestExplainSaysThatASpreadLooksBeyondOneCluster(t *testing.T) {
	w := newWorld(t, cluster("east", 1, "cpu: 2", "labels: {side: e}"), cluster("west", 1, "cpu: 2", "labels: {side: w}"))
	w.run(job("a", cpus(2), "clusterSelector: {side: w}"))
	w.run(job("x", "count: 2, spread: {key: side, maxSkew: 1}, "+oneCPU, "maxClusters: 2"))
	require.Equal(t, "there is room for it here alone, but its spread counts the domains of other clusters too", w.explain("x").GetClusters()[0].GetMessage())
}

func TestExplainNeedsNoRoundFleetOrResources(t *testing.T) {
	w := &world{t: t, state: federation.NewState(), planner: federation.NewPlanner(federation.Settings{}), now: time.Unix(1e9, 0)}
	w.apply(job("nothing", "resources: {cpu: 0}"), job("unsaid", "count: 2"),
		"kind: Job, name: two, podSets: [{name: a, command: [a], "+cpus(2)+"}, {name: b, command: [b], count: 2, spread: {key: side}, "+oneCPU+"}]")
	require.Nil(t, w.planner.Explain(w.id("two"), w.now))
	w.explainAll(w.schedule())
	w.apply("kind: Cluster, name: unjoined")
	w.explainAll(w.schedule())
	w.grow(cluster("east", 1, "cpu: 3", "labels: {side: 0}"))
	w.explainAll(w.schedule())
}

// busyWorld has run some random jobs, and has others wait.
func (d dice) busyWorld(settings federation.Settings) *world {
	w := d.world(settings)
	for i := range d.roll(1, 20) {
		w.as(d.pick("", "other")).run(d.job(fmt.Sprint("j", i), d.pick("", "timeLimit: 1h", "timeLimit: 3h", "clusterSelector: {side: 0}")))
		w.pass(time.Duration(d.roll(0, 20)) * time.Second)
	}
	for w.obey()+len(w.all(starting)) > 0 {
		w.schedule()
	}
	return w
}

func TestAdviceThatIsForNowStartsTheJobAndAskingChangesNoPlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, settings := dice{t}, federation.Settings{HoldAfter: 20 * time.Second}
		w := d.busyWorld(settings)
		for _, name := range w.all(musterv1.JobStatus_Pending) {
			e := w.explain(name)
			require.NotEmpty(t, e.GetRemedies(), e)
			for _, remedy := range e.GetRemedies() {
				if remedy.GetAtOnce() {
					trial := *w
					trial.state, trial.planner = w.state.View().Fork(), federation.NewPlanner(settings)
					trial.take(name, e, remedy)
					// New demand shifts the ideals, which may give another job a claim to that room.
					require.True(t, trial.is(name) == "Starting" || trial.all(stopping) != nil, "%v of %v", remedy, e)
				}
			}
		}
		w.apply(d.job("more", ""))
		view := w.state.View()
		requireSame(t, []*logv1.Plan{federation.NewPlanner(settings).Round(view, w.now).Plan()}, []*logv1.Plan{w.planner.Round(view, w.now).Plan()})
	})
}
