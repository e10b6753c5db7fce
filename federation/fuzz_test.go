package federation_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/logv1"
)

// No command may panic Apply, or leave a state that cannot be planned, read or restored. The input is commands, each
// after its length. Their times count from the command before, so that most mutations stay near the present.
func FuzzApply(f *testing.F) {
	base := busy(f)
	for _, script := range scripts(base) {
		f.Add(encode(f, script, 0))
		f.Add(encode(f, script, 1))
	}
	view := base.state.View()
	f.Fuzz(func(t *testing.T, data []byte) {
		w := &world{t: t, state: view.Fork(), now: base.now}
		w.with(federation.Settings{HoldAfter: time.Minute, Retention: time.Hour, Flow: "always"})
		for in := bytes.NewReader(data); ; {
			command := new(logv1.Command)
			if (protodelim.UnmarshalOptions{MaxSize: int64(len(data))}).UnmarshalFrom(in, command) != nil {
				break
			}
			w.now = w.now.Add(time.Duration(command.GetTime()))
			// Apply trusts what is admitted, so the mark stands for "have it admitted". Most commands are refused.
			if command.GetAdmitted() != 0 {
				command.Admitted = 0
				command = w.admit(command)
			}
			_, _ = w.log(command)
			if w.state.Supported() != nil {
				return
			}
			round := w.planner.Round(w.state.View(), w.now)
			if round.Plan() != nil {
				w.must(planned(round.Plan()))
			}
			w.readAll(round)
		}
		last := w.state.View()
		twin := restored(t, last)
		requireSame(t, slices.Collect(last.Records()), slices.Collect(twin.Records()))
		requireSame(t, slices.Collect(last.Nodes("", "")), slices.Collect(twin.Nodes("", ""))) // records have no ledgers
	})
}

func (w *world) readAll(round *federation.Round) {
	for id := range w.jobs() {
		round.Job(id)
		w.planner.Explain(id, w.now)
	}
	round.Queues()
	view := w.state.View()
	view.Clusters()
	_ = slices.Collect(view.Nodes("", ""))
	_ = slices.Collect(view.Reservations("", w.now))
}

// busy has jobs 1 and 2 running, 3 starting, 4 waiting for room, and 5 for a reservation.
func busy(t require.TestingT) *world {
	w := newWorld(t, cluster("a", 2, "cpu: 2", "labels: {side: l}"), cluster("b", 2, "cpu: 2"),
		queue("x", "guarantee: {cpu: 4}, clusters: {a: {guarantee: {cpu: 2}}}, preemptWithin: true"), queue("y.z", "max: {cpu: 7}"))
	w.run(job("split", "count: 5, "+oneCPU, "queue: y.z, maxClusters: 2, retries: 1, onClusterLost: retry"))
	w.run(job("short", oneCPU, "queue: x, timeLimit: 5m, onClusterLost: fail, labels: {k: v}"))
	w.submit(job("placed", oneCPU, "queue: x"))
	w.submit(job("waits", "count: 2, minCount: 1, "+cpus(2)))
	w.submit(reservation("r", 10, 40, gang(2, 10), "queue: x, period: 1h, until: +3h"), job("booked", "count: 2, "+cpus(2), "queue: x, reservation: r"))
	require.Equal(t, names{"split", "short"}, w.all(running))
	require.Equal(t, names{"placed"}, w.all(starting))
	return w
}

// scripts are the seeds. A step is a command in protobuf's text format, or a document to submit.
func scripts(w *world) [][]string {
	const self = `agent {id: "test" run: 1}`
	after := func(d time.Duration) string { return fmt.Sprintf("time: %d lead {}", d) }
	report := func(cluster string, job int, rest string) string {
		return fmt.Sprintf(`reports {cluster: %q %s reports {job: %d attempt: 1 progress: %s}}`, cluster, self, job, rest)
	}
	slot := func(cluster string, node int) string {
		return fmt.Sprintf(`slots {cluster: %q node: "%[1]s-%d" pods: 1}`, cluster, node)
	}
	grow := `inventory {cluster: "b" ` + self + ` put {name: "b-2" resources {key: "cpu" value: "8"} labels {key: "rack" value: "1"}} version: 2}`
	return [][]string{
		{`lead {federation: "other"}`, `raise {level: 1}`, ``},
		{job("j", "count: 4, minCount: 2, step: 2, class: devil, spread: {key: side, maxSkew: 1}, "+oneCPU, "queue: x, priority: 5, gracePeriod: 9s"), after(time.Minute)},
		{grow, job("j", "count: 2, pack: {key: rack, required: true}, resources: {cpu: 500m, memory: 0}", "maxClusters: 2, timeLimit: 1m")},
		{queue("x", "guarantee: {cpu: 6}, max: {cpu: 8}, userMax: {cpu: 1}, protected: true"), queue("y", "maxReservedAverage: {cpu: 1}"), "kind: Cluster, name: a, network: n"},
		{reservation("s", 0, 30, gang(1, 5)+"}, {count: 4, gang: 2, duration: 3m, "+oneCPU, "combine: order, prefer: quiet, maxClusters: 2"), after(time.Minute)},
		{reservation("r", 5, 50, gang(1, 20), "queue: x, period: 2h, until: +9h, prefer: late"), after(31 * time.Minute), after(10 * time.Hour)},
		{`owner: "o" request: "k" cancel {selector {queue: "x" labels {key: "k" value: "v"}}}`, `request: "k" resume {}`, report("b", 2, "Gone"), after(2 * time.Hour)},
		{`cancel {selector {jobs: "waits"}}`, `submit {rerun: true documents {job {name: "waits" pod_sets {image: "i"}}}}`, `cancel {}`, `delete {job: "waits"}`},
		{`delete {reservation: "r"}`, `delete {queue: "y.z"}`, `delete {cluster: "a" force: true}`, "kind: Cluster, name: a"},
		{`plan {holds {job: 4 attempt: 1 ` + slot("a", 0) + ` victims {job: 1 attempt: 1 ground: Share} deadline: 1000000060000000000}}`, report("a", 1, "Gone"), report("b", 1, "Gone")},
		{`plan {holds {job: 5 attempt: 1 ` + slot("a", 0) + slot("a", 1) + ` victims {job: 1 attempt: 1 ground: Booking}} holds {job: 4 attempt: 1 ` + slot("b", 1) + `} tend: "r"}`},
		{`cancel {selector {jobs: "placed"}}`, fmt.Sprintf(`plan {placements {job: 4 attempt: 1 %s grace_cut: 5 why: Held} expiries {job: 2 state: Running timer: %d}}`, slot("b", 1), w.now.Add(5*time.Minute).UnixNano())},
		{`join {cluster {name: "c" backend: "process" network: "n"} ` + self + `}`, strings.Replace(grow, `"b"`, `"c"`, 1), `inventory {cluster: "a" ` + self + ` remove: "a-0" version: 3}`},
		{report("b", 3, `Prepared endpoints {host: "h" port: 1}`), report("b", 3, "Running"), report("b", 3, "Gone outcome {reason: Completed}")},
		{report("a", 1, `Failing outcome {reason: PodFailed message: "m" exit_code: 1}`), report("b", 3, "Gone outcome {reason: Refused}"), after(time.Minute)},
		{after(9*time.Minute + 45*time.Second), report("a", 1, "Gone"), report("b", 1, "Gone"), after(time.Minute), report("a", 5, "Prepared"), after(15 * time.Minute)},
		{`silence {cluster: "a" agent: "test" quiet: 600000000000}`, `join {cluster {name: "a"} agent {id: "next" run: 1}}`, `silence {cluster: "b" agent: "test"}`},
		{`cordon {cluster: "a" node: "a-0" action: Drain}`, `cordon {cluster: "b"}`, `cordon {cluster: "b" action: Uncordon}`},
		{`time: 5 restore {}`, `join {cluster {name: "b"} agent {id: "next" run: 1}}`, `resume {}`, job("j", oneCPU)},
		{`cordon {cluster: "a"}`, `plan {rebookings {reservation: "r" id: 1 result: Displacing series {count: 3 allocations {start: 1 end: 2 ` + slot("b", 0) + `}}}}`},
		{queue("x", "max: {example.com/fpga: 1, ephemeral-storage: 1Gi}"), job("j", "resources: {rare: 1}"), strings.Replace(grow, `"cpu"`, `"rare"`, 1)},

		// A victim named twice, and clocks at the end of time.
		{`plan {holds {job: 4 attempt: 1 ` + slot("b", 1) + strings.Repeat(` victims {job: 3 attempt: 1 ground: Share}`, 2) + ` deadline: 1}}`},
		{after(1 << 62), job("j", oneCPU, "queue: x, reservation: r"), reservation("s", 0, 30, gang(1, 5), "period: 1h"), `delete {reservation: "s"}`},
		{after(math.MaxInt64 - time.Duration(w.now.UnixNano())), reservation("s", 0, 30, gang(1, 5))},
	}
}

func encode(t require.TestingT, script []string, admitted int64) []byte {
	var out bytes.Buffer
	for _, step := range script {
		command := new(logv1.Command)
		if strings.HasPrefix(step, "kind:") {
			file, err := document.Read("seed", stream([]string{step}), federation.Check)
			require.NoError(t, err)
			command.Op = &logv1.Command_Submit{Submit: &logv1.Submit{Documents: file.Documents}}
		} else {
			require.NoError(t, prototext.Unmarshal([]byte(step), command), step)
		}
		command.Admitted = admitted
		_, err := protodelim.MarshalOptions{MarshalOptions: proto.MarshalOptions{Deterministic: true}}.MarshalTo(&out, command)
		require.NoError(t, err)
	}
	return out.Bytes()
}

// A receipt holds job ids, and cannot be encoded unless they are UTF-8.
func TestAJobIDTakesNoHalfCharacterFromTheFederationID(t *testing.T) {
	w := &world{t: t, state: federation.NewState()}
	w.must(&logv1.Command{Op: &logv1.Command_Lead{Lead: &logv1.Lead{Federation: "abcdeé"}}})
	applied, err := w.try(rerun("r"), job("j", oneCPU))
	require.NoError(t, err)
	require.Equal(t, "abcde-1", applied[0].GetId())
}
