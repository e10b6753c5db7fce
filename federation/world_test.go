package federation_test

import (
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var agent = &logv1.Agent{Id: "test", Run: 1}

// A world is a State and a Planner, with a test for their log, their clock and their agents.
type world struct {
	t       require.TestingT
	state   *federation.State
	planner *federation.Planner
	now     time.Time
	owner   string
}

// newWorld takes the documents of a fleet file, each in YAML's flow style without the braces.
func newWorld(t require.TestingT, fleet ...string) *world {
	return newWorldAt(t, federation.SupportedLevel, fleet...)
}

// newWorldAt is newWorld for a test of an earlier feature level.
func newWorldAt(t require.TestingT, level uint32, fleet ...string) *world {
	w := &world{t, federation.NewState(), federation.NewPlanner(federation.Settings{}), time.Unix(1e9, 0), ""}
	w.must(&logv1.Command{Op: &logv1.Command_Lead{Lead: &logv1.Lead{Federation: "test"}}})
	w.raise(level)
	w.grow(fleet...)
	return w
}

func (w *world) with(settings federation.Settings) *world {
	w.planner = federation.NewPlanner(settings)
	return w
}

// as sets the owner of what is applied from now on.
func (w *world) as(owner string) *world {
	w.owner = owner
	return w
}

func stream(docs []string) *strings.Reader {
	return strings.NewReader("{" + strings.Join(docs, "}\n---\n{") + "}")
}

func (w *world) grow(docs ...string) {
	fleet, err := document.ReadFleet("fleet", stream(docs), federation.Check)
	require.NoError(w.t, err)
	w.must(&logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Documents: fleet.Documents}}})
	for _, c := range fleet.Clusters {
		w.must(protocol.Join(w.state.View(), c.GetName(), agent, protocol.Inventory(c))...)
	}
}

// cluster is one with the given number of nodes, each of the given resources.
func cluster(name string, nodes int, resources string, more ...string) string {
	return fmt.Sprintf("kind: Cluster, name: %s, backend: simulated, nodes: [{count: %d, resources: {%s}}], %s", name, nodes, resources, strings.Join(more, ", "))
}

func queue(name string, more ...string) string {
	return fmt.Sprintf("kind: Queue, name: %s, %s", name, strings.Join(more, ", "))
}

// job is one with a single pod set.
func job(name, set string, more ...string) string {
	return fmt.Sprintf("kind: Job, name: %s, podSets: [{command: [work], %s}], %s", name, set, strings.Join(more, ", "))
}

const oneCPU = "resources: {cpu: 1}"

func cpus(n int) string { return fmt.Sprintf("resources: {cpu: %d}", n) }

// jobs are PREFIX0, PREFIX1 and so on, of one CPU each.
func jobs(prefix string, n int, more ...string) (docs []string) {
	for i := range n {
		docs = append(docs, job(fmt.Sprint(prefix, i), oneCPU, more...))
	}
	return docs
}

// do takes a command the way that a leader does.
func (w *world) do(command *logv1.Command) ([]*musterv1.Applied, error) {
	return w.log(w.admit(command))
}

func (w *world) admit(command *logv1.Command) *logv1.Command {
	admitted, err := w.state.Peek().Admit(w.now, command)
	require.NoError(w.t, err)
	return admitted[0]
}

func (w *world) log(command *logv1.Command) ([]*musterv1.Applied, error) {
	command.Time = w.now.UnixNano()
	return w.state.Apply(command)
}

func (w *world) must(commands ...*logv1.Command) {
	for _, command := range commands {
		_, err := w.do(command)
		require.NoError(w.t, err)
	}
}

// try completes a command, which may have an owner, a key and the flag to rerun.
func (w *world) try(command *logv1.Command, docs ...string) ([]*musterv1.Applied, error) {
	command.Op = &logv1.Command_Submit{Submit: &logv1.Submit{Rerun: command.GetSubmit().GetRerun(), Documents: w.documents(docs...)}}
	return w.do(command)
}

func (w *world) documents(docs ...string) []*musterv1.Document {
	file, err := document.Read("test", stream(docs), federation.Check)
	require.NoError(w.t, err)
	return file.Documents
}

func (w *world) apply(docs ...string) {
	_, err := w.try(&logv1.Command{Owner: w.owner}, docs...)
	require.NoError(w.t, err)
}

// submit applies documents, and then schedules.
func (w *world) submit(docs ...string) {
	w.apply(docs...)
	w.schedule()
}

func planned(plan *logv1.Plan) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Plan{Plan: plan}}
}

// schedule runs rounds until one has nothing to do, and returns that.
func (w *world) schedule() *federation.Round {
	var before, last *logv1.Plan
	for range 1000 {
		round := w.planner.Round(w.state.View(), w.now)
		if round.Plan() == nil {
			return round
		}
		before, last = last, round.Plan()
		w.must(planned(last))
	}
	require.FailNow(w.t, "the rounds do not settle", "the last plans are\n%v\n%v", before, last)
	return nil
}

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.schedule()
}

func (w *world) id(name string) federation.JobID {
	view := w.state.View()
	id, err := view.Find("", name)
	if err != nil {
		for id, job := range w.jobs() {
			if job.GetName() == name {
				return id
			}
		}
	}
	require.NoError(w.t, err)
	return id
}

func (w *world) jobs() iter.Seq2[federation.JobID, *musterv1.Job] {
	view := w.state.View()
	ids, err := view.Select("", nil, 0)
	require.NoError(w.t, err)
	return func(yield func(federation.JobID, *musterv1.Job) bool) {
		ids(func(id federation.JobID) bool { return yield(id, view.Job(id)) })
	}
}

type names []string

const (
	starting = musterv1.JobStatus_Starting
	running  = musterv1.JobStatus_Running
	stopping = musterv1.JobStatus_Stopping
)

// all lists the jobs in a state, the oldest first.
func (w *world) all(state musterv1.JobStatus_State) (found names) {
	for _, job := range w.jobs() {
		if job.GetStatus().GetState() == state {
			found = append(found, job.GetName())
		}
	}
	return found
}

// status has the job's reason to wait, but does not schedule.
func (w *world) status(name string) *musterv1.JobStatus {
	return w.planner.Round(w.state.View(), w.now).Job(w.id(name)).GetStatus()
}

// is gives a job's state and reason, as in "Pending NoFit".
func (w *world) is(name string) string {
	status := w.status(name)
	return strings.TrimSpace(status.GetState().String() + " " + status.GetReason())
}

// where counts the pods of a job's latest attempt, by cluster.
func (w *world) where(name string) map[string]int {
	pods := map[string]int{}
	for _, pod := range w.state.View().Job(w.id(name)).GetStatus().GetPods() {
		pods[pod.GetCluster()]++
	}
	return pods
}

func (w *world) queue(name string) *musterv1.QueueStatus {
	for _, q := range w.planner.Round(w.state.View(), w.now).Queues() {
		if q.GetName() == name {
			return q.GetStatus()
		}
	}
	return nil
}

func (w *world) report(name, cluster string, progress logv1.Progress, outcome *logv1.Outcome) {
	report := &logv1.Report{Job: uint64(w.id(name)), Attempt: w.state.View().Job(w.id(name)).GetStatus().GetAttempt(), Progress: progress, Outcome: outcome}
	w.must(&logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: cluster, Agent: agent, Reports: []*logv1.Report{report}}}})
}

// start takes a placed job through both phases.
func (w *world) start(name string) {
	for _, progress := range []logv1.Progress{logv1.Progress_Prepared, logv1.Progress_Running} {
		for cluster := range w.where(name) {
			w.report(name, cluster, progress, nil)
		}
	}
}

// end has all of a job's pieces go, and then schedules.
func (w *world) end(name string, reason logv1.Outcome_Reason) {
	for cluster := range w.where(name) {
		w.report(name, cluster, logv1.Progress_Gone, &logv1.Outcome{Reason: reason})
	}
	w.schedule()
}

func (w *world) stopped(name string) { w.end(name, logv1.Outcome_Stopped) }

// obey has the agents stop what is stopping, and then start what is starting. It counts the former.
func (w *world) obey() int {
	victims := w.all(stopping)
	for _, name := range victims {
		w.stopped(name)
	}
	for _, name := range w.all(starting) {
		w.start(name)
	}
	return len(victims)
}

// run submits jobs, and starts those that are placed.
func (w *world) run(docs ...string) {
	w.submit(docs...)
	w.obey()
}

func (w *world) complete(name string) {
	w.start(name)
	w.end(name, logv1.Outcome_Completed)
}

func (w *world) cancel(name string) {
	w.must(&logv1.Command{Op: &logv1.Command_Cancel{Cancel: &logv1.Cancel{Selector: &musterv1.JobSelector{Jobs: []string{w.state.View().Job(w.id(name)).GetStatus().GetId()}}}}})
}

func (w *world) silence(cluster string, quiet time.Duration) {
	w.must(&logv1.Command{Op: &logv1.Command_Silence{Silence: &logv1.Silence{Cluster: cluster, Agent: agent.GetId(), Quiet: int64(quiet)}}})
}

func (w *world) delete(target *logv1.Delete) error {
	_, err := w.do(&logv1.Command{Op: &logv1.Command_Delete{Delete: target}})
	return err
}

func threeTwoTwo(t *testing.T) *world {
	t.Helper()
	return newWorld(t, cluster("east", 3, "cpu: 1"), cluster("west", 2, "cpu: 1"), cluster("north", 2, "cpu: 1"))
}
