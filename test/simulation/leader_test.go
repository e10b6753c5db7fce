package simulation

import (
	"context"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A term runs the production loops of a leader, and is their log, bus and observer.
type term struct {
	*broker
	failed bool
	threads

	// These are nil until the term's first command is committed.
	dispatcher *loop.Dispatcher
	scheduler  *loop.Scheduler
	planner    *federation.Planner

	dispatching, scheduling *thread
	// These wait for the Dispatcher's next step.
	inbox  []bus.Message[*busv1.Up]
	ticked bool

	slowness
	offline bool
	// timersFrom is a time since which it has had no excuse for letting a start run late.
	timersFrom time.Time
}

func (b *broker) lead() {
	t := &term{broker: b, slowness: newSlowness()}
	b.term = t
	b.latest = t
	b.terms = append(b.terms, t)
	t.spawn(t.begin)
	t.every(protocol.TickInterval, t.tick)
}

func (w *world) endTerms() {
	for _, t := range w.terms {
		t.stopThreads()
	}
}

// begin, dispatch and schedule do what package broker/internal/leader does with goroutines and channels.
func (t *term) begin(ctx context.Context) (err error) {
	t.dispatcher, t.scheduler, err = loop.Lead(ctx, loop.LeaderConfig{
		Term: t, Bus: t, Observer: t, Round: t.runRound, GoWrite: t.goWrite, GoSlow: t.goSlow, Silence: t.silence, Federation: "sim", Log: quiet,
	})
	if err != nil {
		return err
	}
	t.planner = federation.NewPlanner(t.settings)
	t.dispatching = t.spawn(t.dispatch)
	t.scheduling = t.spawn(t.schedule)
	return nil
}

func (t *term) dispatch(ctx context.Context) error {
	for {
		for _, up := range t.inbox {
			t.dispatcher.Receive(up)
		}
		t.inbox = nil
		if t.ticked {
			t.dispatcher.Tick()
		}
		t.ticked = false
		if err := t.dispatcher.Step(ctx); err != nil {
			return err
		}
		t.idle()
	}
}

func (t *term) schedule(ctx context.Context) error {
	for {
		pause, err := t.scheduler.Step(ctx)
		if err != nil {
			return err
		}
		t.idleFor(pause)
	}
}

func (t *term) goWrite(write func(context.Context) error) {
	t.spawn(func(ctx context.Context) error {
		defer t.wake(t.dispatching)
		return write(ctx)
	})
}

func (t *term) goSlow(work func()) {
	t.spawn(func(context.Context) error {
		plansBefore := t.plans
		t.sleep(t.slowPartTime())
		t.reachIf(t.plans > plansBefore+1, lateRebooking) // The first may be its own round's.
		work()
		t.wake(t.scheduling)
		return nil
	})
}

// runRound requires that a new Planner on another broker would have made the same plan.
func (t *term) runRound(now time.Time) loop.Round {
	round := t.planner.Round(t.state.View(), now)
	if t.latest == t {
		t.checker.Planning(now)
	}
	if other := t.observer.View(); t.leads() && other.Index() == round.View().Index() {
		t.checker.Agree("their plans", encode(round.Plan()), encode(federation.NewPlanner(t.settings).Round(other, now).Plan()))
	}
	t.sleep(t.roundTime())
	quick, slow := round.Parts()
	t.crossSlices(quick)
	return loop.Round{Index: round.View().Index(), Quick: quick, Slow: slow, Next: round.Next()}
}

// ask lends the Planner to a question between two rounds.
func (t *term) ask(question func(*federation.Planner)) {
	t.scheduler.Ask(func() {
		question(t.planner)
		t.sleep(t.questionTime())
	})
	t.wake(t.scheduling)
}

func (t *term) isAlive() bool { return t != nil && t.term == t && !t.failed }

// serves reports whether a term, which may be nil, has begun and takes requests.
func (t *term) serves() bool { return t.isAlive() && t.scheduler != nil }

// leads reports whether a term, which may be nil, could commit now.
func (t *term) leads() bool { return t.isAlive() && t.latest == t && t.hasQuorum() }

func (t *term) receive(address string, up *busv1.Up) {
	if t.isAlive() {
		t.inbox = append(t.inbox, bus.Message[*busv1.Up]{Address: address, Body: up})
		t.wake(t.dispatching)
		t.expectAnswer(address, up)
	}
}

func (t *term) tick() bool {
	if t.leads() && t.serves() && !t.offline && !t.seen.Paused {
		t.checkStarts()
	}
	t.ticked = true
	t.wake(t.dispatching)
	return t.isAlive()
}

func (t *term) checkStarts() {
	const leeway = 3 * time.Second
	if t.now < t.slowUntil+leeway {
		return
	}
	now, err := t.checkedClock()
	if err == nil && now.Sub(t.timersFrom) > t.settings.StartTimeout+leeway {
		t.checker.Overdue(now.Add(-t.settings.StartTimeout - time.Second))
	}
}

// excuseLateStarts is for a time when the timers of starts begin again, or the leader's clock is set.
func (t *term) excuseLateStarts() {
	if t != nil {
		t.timersFrom = later(t.clock(), t.seen.Now)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// An answer is what became of a command.
type answer struct {
	applied []*musterv1.Applied
	refusal error
}

// propose stamps commands with the time. It calls then with the last one's answer, or with nil if the term does not see
// them committed.
func (t *term) propose(then func(*answer), commands ...*logv1.Command) error {
	now, err := t.checkedClock()
	if err != nil {
		return err
	}
	t.reachIf(t.ahead.Abs() > 2*time.Second, clockJumpsALittle)
	var entry [][]byte
	for _, command := range commands {
		command.Time = now.UnixNano()
		entry = append(entry, encode(command))
	}
	t.after(t.commitTime(), func() {
		if !t.leads() {
			if t.latest == t {
				t.limbo = append(t.limbo, entry...)
			}
			t.failed = true
			then(nil)
			return
		}
		last := new(answer)
		for _, data := range entry {
			t.commit(data)
			last.applied, last.refusal = t.state.Apply(decode(data))
		}
		t.wake(t.dispatching)
		t.wake(t.scheduling)
		then(last)
	})
	return nil
}

// Commit is that of loop.Term. The threads of a term that has failed are left where they are.
func (t *term) Commit(_ context.Context, commands ...*logv1.Command) error {
	caller := t.running
	t.requireAdmitted(caller.levelAtStart, commands)
	if commands[0].GetSilence() != nil && t.strikes(0.05, silenceIsSlow) {
		t.slowDownApply()
	}
	if err := t.propose(func(*answer) { t.resume(caller) }, commands...); err != nil {
		return err
	}
	t.noteSilences(commands, deadline)
	t.suspend()
	t.noteSilences(commands, t.now)
	if commands[0].GetPlan() != nil {
		t.plans++
	}
	return nil
}

func (t *term) Verify(context.Context) error {
	t.sleep(t.moment())
	if !t.leads() {
		return errDeposed
	}
	return nil
}

func (t *term) View() protocol.View     { return protocol.ViewOf(t.state.View()) }
func (t *term) Now() (time.Time, error) { return t.checkedClock() }

// Allow is called once for each agent that joins, on the thread that admits its nodes.
func (t *term) Allow(command *logv1.Command) error {
	t.admitNodes()
	return t.requireLevel(command)
}

func (t *term) requireLevel(command *logv1.Command) error {
	need, inForce := level.Of(command), t.state.View().Level()
	if need.IsMetAt(inForce) {
		return nil
	}
	return need.Refusal(inForce, []level.Broker{{Name: t.name, Supports: level.First}})
}

func (t *term) Connected() bool { return !t.natsDown }

func (t *term) SendDown(address string, down *busv1.Down) {
	t.noteAnswer(down.GetAck())
	for _, h := range t.hosts {
		if h.address == address {
			send(t.world, &t.station, &h.station, down, h.receive)
		}
	}
}

func (t *term) Offline(offline bool) {
	t.offline = offline
	t.excuseLateStarts()
}

func (t *term) Differences(lines []string) { t.reachIf(len(lines) > 0, differencesListed) }
