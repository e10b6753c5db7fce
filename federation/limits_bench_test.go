package federation_test

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// BenchmarkLimits gives a federation the heaviest inputs that its limits allow, and reports the most CPU time that any
// one step of each kind has taken. With -v it also names each step that takes over slowStep, as soon as that has ended.
func BenchmarkLimits(b *testing.B) {
	for _, input := range heavyInputs {
		b.Run(input.name, func(b *testing.B) {
			m := newMeter(b)
			input.apply(m)
			m.settle()
			m.runSmallJobs()
			m.read()
			m.restart()
			b.ReportMetric(0, "ns/op")
			for kind, took := range m.longest {
				b.ReportMetric(1000*took.Seconds(), kind+"-ms")
			}
		})
	}
}

const slowStep = 100 * time.Millisecond

// A meter is a world that does what a leader and its agents would, and measures each step.
type meter struct {
	*world
	b *testing.B
	// told is the View that the agents know of.
	told *federation.View
	// longest has the most CPU time that a step has taken, by its kind.
	longest map[string]time.Duration
}

// newMeter returns one that has a queue and a cluster for small jobs. Those stand for everybody else's work.
func newMeter(b *testing.B) *meter {
	b.Helper()
	w := newWorld(b, queue("other"), cluster("small", 1, "cpu: 50m", "labels: {for: other}"))
	return &meter{world: w, b: b, told: w.state.View(), longest: map[string]time.Duration{}}
}

// cpuTime includes the garbage collector's. Unlike the clock, it does not count what else the machine does.
func (m *meter) cpuTime() time.Duration {
	var usage syscall.Rusage
	require.NoError(m.b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (m *meter) measure(kind, what string, step func()) {
	before := m.cpuTime()
	step()
	took := m.cpuTime() - before
	if testing.Verbose() && took > slowStep && took > m.longest[kind]/2 {
		m.b.Logf("%s, %s: %v", kind, what, took.Round(time.Millisecond))
	}
	m.longest[kind] = max(m.longest[kind], took)
}

func (m *meter) mustCommit(commands ...*logv1.Command) {
	for _, command := range commands {
		require.NoError(m.b, m.commit(command))
	}
}

func (m *meter) commit(command *logv1.Command) (err error) {
	what := fmt.Sprintf("%T", command.GetOp())
	m.measure("admit", what, func() { command = m.admit(command) })
	m.measure("apply", what, func() { _, err = m.log(command) })
	return err
}

// file applies documents in commands of the size that the API makes.
func (m *meter) file(docs ...string) {
	file, err := document.Read("test", stream(docs), federation.Check)
	require.NoError(m.b, err)
	for part := range batch.Messages(file.Documents) {
		m.submitAsAdvised(part)
	}
}

// submitAsAdvised splits a file that takes too much planning where its refusal says.
func (m *meter) submitAsAdvised(docs []*musterv1.Document) {
	err := m.commit(submission(docs...))
	if code(err) != "TooMuchPlanning" {
		require.NoError(m.b, err)
		return
	}
	at := musterv1.AsRefusal(err).GetDocument()
	m.mustCommit(submission(docs[:at]...))
	m.submitAsAdvised(docs[at:])
}

// join adds clusters c0, c1 and so on. The function makes each node from its number in the fleet.
func (m *meter) join(clusters, nodes int, node func(i int) *musterv1.Node) {
	for c := range clusters {
		name := fmt.Sprint("c", c)
		inventory := &busv1.Inventory{Version: 1, Cluster: &musterv1.Cluster{Name: name, Backend: federation.Simulated}}
		for i := c * nodes; i < (c+1)*nodes; i++ {
			doc := node(i)
			doc.Name = fmt.Sprint("n", i)
			inventory.Nodes = append(inventory.Nodes, doc)
		}
		m.mustCommit(protocol.Join(m.state.View(), name, agent, inventory)...)
	}
}

// settle runs rounds until one has nothing to do, or for so long that the input has shown what it costs.
func (m *meter) settle() {
	for range 10 {
		if !m.step("round") {
			return
		}
	}
}

// step runs one round, applies its plan and has the agents obey. It reports whether there was a plan.
func (m *meter) step(kind string) bool {
	m.answer()
	var quick, rebookings *logv1.Plan
	var slow func() *logv1.Plan
	m.measure(kind, "planning", func() { quick, slow = m.planner.Round(m.state.View(), m.now).Parts() })
	if quick != nil {
		m.mustCommit(planned(quick))
	}
	if slow != nil {
		m.measure("rebook", "planning", func() { rebookings = slow() })
		m.mustCommit(planned(rebookings))
	}
	m.answer()
	return quick != nil || slow != nil
}

// answer has the agents report that they have done as they are told, until they are told nothing new.
func (m *meter) answer() {
	for m.told.Index() != m.state.View().Index() {
		var updates map[string]*busv1.Update
		view := m.state.View()
		m.measure("publish", "updates", func() { updates = view.Updates(m.told) })
		m.told = view
		for _, cluster := range slices.Sorted(maps.Keys(updates)) {
			for reports := range batch.Messages(answers(updates[cluster])) {
				m.mustCommit(&logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: cluster, Agent: agent, Reports: reports}}})
			}
		}
	}
}

func answers(update *busv1.Update) (reports []*logv1.Report) {
	for _, piece := range update.GetPut() {
		report := &logv1.Report{Job: piece.GetJob(), Attempt: piece.GetAttempt()}
		switch piece.GetOrder() {
		case busv1.Piece_Prepare:
			report.Progress = logv1.Progress_Prepared
		case busv1.Piece_Start:
			report.Progress = logv1.Progress_Running
		default:
			report.Progress, report.Outcome = logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Stopped}
		}
		if report.GetProgress() > piece.GetProgress() {
			reports = append(reports, report)
		}
	}
	return reports
}

// runSmallJobs measures the rounds in which another queue's jobs come and go.
func (m *meter) runSmallJobs() {
	for i := range 3 {
		name := fmt.Sprint("small", i)
		m.now = m.now.Add(time.Second)
		m.file(job(name, "resources: {cpu: 10m}", "queue: other, clusterSelector: {for: other}"))
		m.step("later-round")
		require.Equal(m.b, running, m.state.View().Job(m.id(name)).GetStatus().GetState())
		m.cancel(name)
		m.step("later-round")
	}
}

// read asks for the beginning of each list, and has the newest job that is not a small one explained.
func (m *meter) read() {
	round := m.planner.Round(m.state.View(), m.now)
	view := round.View()
	m.measure("read", "queues", func() {
		for range round.QueuesFrom("") {
			break
		}
	})
	m.measure("read", "clusters", func() { view.Clusters() })
	m.measure("read", "counts", func() {
		view.JobStates(nil)
		view.ReservationStates(m.now)
	})
	m.measure("read", "a reservation", func() { m.reservation("") })
	m.measure("read", "usage", func() {
		_, _, err := view.UsagePage(new(musterv1.ListUsageRequest), m.now)
		require.NoError(m.b, err)
	})
	newest := m.id("small0") - 1
	m.measure("read", "a job", func() { round.Job(newest) })
	m.measure("explain", "a job", func() { m.planner.Explain(newest, m.now) })
}

// restart measures a snapshot, its restoring, and a new leader's first round.
func (m *meter) restart() {
	var records []*logv1.Record
	m.measure("snapshot", "records", func() { records = slices.Collect(m.state.View().Records()) })
	m.measure("restore", "records", func() {
		var err error
		m.state, err = federation.Restore(func(yield func(*logv1.Record, error) bool) {
			for _, record := range records {
				yield(record, nil)
			}
		})
		require.NoError(m.b, err)
	})
	m.measure("first-round", "planning", func() { federation.NewPlanner(federation.Settings{}).Round(m.state.View(), m.now) })
}
