package loop_test

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// silence is how long an agent of a script may go unheard.
const silence = 5 * time.Second

var (
	start   = time.Date(2030, time.January, 7, 9, 0, 0, 0, time.UTC)
	discard = slog.New(slog.DiscardHandler)
)

// A world runs the production loops of a leader and its agents, and is the leader's log, bus and clock.
type world struct {
	t     *testing.T
	state *federation.State
	// elapsed is the time since the start. Each step of an agent adds a nanosecond, since no real clock stands still.
	elapsed time.Duration
	hosts   []*host
	// inFlight delivers the messages that are on their way, the oldest first.
	inFlight []func()

	dispatcher *loop.Dispatcher
	// scheduling and writing are the Scheduler's goroutine, and that of the Dispatcher's write if there is one.
	scheduling, writing *routine
	running             *routine
	// blocked has what does not return for now: "rounds" or "writes".
	blocked map[string]bool

	transcript
}

// A routine stands for a goroutine. It runs only when it is resumed, and until it pauses.
type routine struct {
	resume func() (_ struct{}, isAlive bool)
	yield  func(struct{}) (goOn bool)
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, state: federation.NewState(), blocked: map[string]bool{}}
	w.commit(&logv1.Command{Op: &logv1.Command_Raise{Raise: &logv1.Raise{Level: federation.SupportedLevel}}})
	w.elect()
	w.settle()
	w.printedAt = 0
	return w
}

func (w *world) newRoutine(body func(self *routine)) *routine {
	r := new(routine)
	resume, stop := iter.Pull(func(yield func(struct{}) bool) {
		r.yield = yield
		body(r)
	})
	r.resume = resume
	w.t.Cleanup(stop)
	return r
}

func (w *world) run(r *routine) (isAlive bool) {
	w.running = r
	_, isAlive = r.resume()
	w.running = nil
	return isAlive
}

// waitWhileBlocked pauses the routine that calls it.
func (w *world) waitWhileBlocked(what string) {
	self := w.running
	for goOn := true; goOn && w.blocked[what]; {
		require.NotNil(w.t, self, "the Dispatcher's own goroutine waits for %s", what)
		goOn = self.yield(struct{}{})
	}
}

// elect replaces the leader with one that knows only the log.
func (w *world) elect() {
	planner := federation.NewPlanner(federation.Settings{})
	dispatcher, scheduler, err := loop.Lead(w.t.Context(), loop.LeaderConfig{
		Term:     w,
		Bus:      w,
		Observer: unobserved{},
		Round: func(now time.Time) loop.Round {
			round := planner.Round(w.state.View(), now)
			w.waitWhileBlocked("rounds")
			return loop.Round{Index: round.View().Index(), Quick: round.Plan(), Next: round.Next()}
		},
		GoWrite: func(write func(context.Context) error) {
			w.writing = w.newRoutine(func(*routine) { require.NoError(w.t, write(w.t.Context())) })
		},
		Silence:    silence,
		Federation: "demo",
		Log:        discard,
	})
	require.NoError(w.t, err)
	w.dispatcher = dispatcher
	w.writing = nil
	w.scheduling = w.newRoutine(func(self *routine) {
		for goOn := true; goOn; goOn = self.yield(struct{}{}) {
			_, err := scheduler.Step(w.t.Context())
			require.NoError(w.t, err)
		}
	})
}

// settle runs the loops and delivers messages until nothing more happens. The log goes before the bus.
func (w *world) settle() {
	for range 1000 {
		index := w.state.View().Index()
		require.NoError(w.t, w.dispatcher.Step(w.t.Context()))
		if w.writing != nil && !w.run(w.writing) {
			w.writing = nil
			continue
		}
		w.run(w.scheduling)
		if w.state.View().Index() != index {
			continue
		}
		if len(w.inFlight) == 0 {
			return
		}
		deliver := w.inFlight[0]
		w.inFlight = w.inFlight[1:]
		deliver()
	}
	require.FailNow(w.t, "the exchange does not end")
}

func (w *world) tick() {
	w.elapsed += protocol.TickInterval
	w.dispatcher.Tick()
	w.settle()
	for _, h := range w.hosts {
		h.tick()
		w.settle()
	}
}

func (w *world) commit(command *logv1.Command) {
	command.Time = start.Add(w.elapsed).UnixNano()
	for _, line := range w.describeCommand(command) {
		w.record("log", line)
	}
	_, err := w.state.Apply(proto.CloneOf(command))
	require.NoError(w.t, err)
}

func (w *world) Commit(_ context.Context, commands ...*logv1.Command) error {
	isOfAgents := commands[0].GetPlan() == nil && commands[0].GetLead() == nil
	if isOfAgents {
		w.waitWhileBlocked("writes")
	}
	for _, command := range commands {
		w.commit(command)
	}
	return nil
}

func (w *world) View() protocol.View          { return protocol.ViewOf(w.state.View()) }
func (w *world) Verify(context.Context) error { return nil }
func (w *world) Now() (time.Time, error)      { return start.Add(w.elapsed), nil }
func (w *world) Allow(*logv1.Command) error   { return nil }
func (w *world) Connected() bool              { return true }

func (w *world) SendDown(cluster string, down *busv1.Down) {
	for _, h := range w.hosts {
		if h.cluster.GetName() != cluster || h.agent == nil {
			continue
		}
		w.printDown(h, down)
		if !h.losesDowns {
			w.inFlight = append(w.inFlight, func() { h.receive(proto.CloneOf(down)) })
		}
	}
}

// printDown leaves out the answers to other agents, which all agents of a cluster get and ignore.
func (w *world) printDown(h *host, down *busv1.Down) {
	isAnswer := down.GetAck() != nil
	if isAnswer && down.GetAck().GetAgent().GetId() != h.name {
		return
	}
	if !w.isHidden(isRoutineDown(down, h.lastAnswer)) {
		w.printMessage("leader -> "+h.name, describeDown(w, down), h.losesDowns)
	}
	if isAnswer {
		h.lastAnswer = down
	}
}

func (w *world) sendUp(h *host, up *busv1.Up) {
	if !w.isHidden(isRoutineUp(up, h.lastHeartbeat)) {
		w.printMessage(h.name+" -> leader", describeUp(w, up), h.losesUps)
	}
	if protocol.IsHeartbeat(up) {
		h.lastHeartbeat = up
	}
	if !h.losesUps {
		message := bus.Message[*busv1.Up]{Address: h.cluster.GetName(), Body: proto.CloneOf(up)}
		w.inFlight = append(w.inFlight, func() { w.dispatcher.Receive(message) })
	}
}

// record adds a line to the transcript, with the time if that has changed.
func (w *world) record(who, what string) {
	at := ""
	if second := w.elapsed.Truncate(time.Second); second != w.printedAt {
		w.printedAt = second
		at = fmt.Sprintf("%.0fs", second.Seconds())
	}
	w.output = append(w.output, fmt.Sprintf("%-4s%-23s %s", at, who, what))
}

func (w *world) printMessage(route, what string, isLost bool) {
	if isLost {
		what = "LOST: " + what
	}
	w.record(route, what)
}

type unobserved struct{}

func (unobserved) Offline(bool)         {}
func (unobserved) Differences([]string) {}
