package simulation

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/clock"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var errDeposed = errors.New("the lead has passed on")

// A term runs the production loop of a leader, and is that loop's log, bus and observer. The loop is a coroutine: while it
// waits for a quorum or for news, virtual time goes on.
type term struct {
	*broker
	loop   *loop.Leader // nil until the term's first command is committed
	failed bool

	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	stop   func()
	idle   bool

	// These wait for the loop's next step.
	inbox     []bus.Message[*busv1.Up]
	ticked    bool
	questions []func(*federation.Planner)

	offline bool
	// timersFrom is a time since which it has had no excuse for letting a start run late.
	timersFrom time.Time
	alarm      time.Duration // when it is to be woken for a round
}

func (b *broker) lead() {
	t := &term{broker: b}
	b.term, b.latest, b.terms = t, t, append(b.terms, t)
	t.resume, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		t.yield = yield
		err := t.run()
		t.failed = true
		t.reachIf(errors.Is(err, clock.ErrOff), clockJumpsFar)
	})
	t.resume()
	t.every(protocol.TickInterval, t.tick)
}

func (w *world) endTerms() {
	for _, t := range w.terms {
		t.stop()
	}
}

// run does what package broker/internal/leader does with channels.
func (t *term) run() error {
	ctx := context.Background()
	cfg := loop.LeaderConfig{Term: t, Bus: t, Observer: t, Gather: t.gather, Settings: t.settings, Silence: t.silence, Federation: "sim", Log: quiet}
	var err error
	if t.loop, err = loop.Lead(ctx, cfg); err != nil {
		return err
	}
	for {
		index := t.View().Index()
		again, err := t.loop.Step(ctx)
		if err != nil {
			return err
		}
		if again || t.View().Index() != index {
			continue
		}
		t.idle = true
		if err := t.suspend(); err != nil {
			return err
		}
	}
}

func (t *term) gather() {
	for _, up := range t.inbox {
		t.loop.Receive(up)
	}
	if t.ticked {
		t.loop.Tick()
	}
	for _, question := range t.questions {
		question(t.loop.Planner())
	}
	t.inbox, t.ticked, t.questions = nil, false, nil
}

// suspend returns when the loop is resumed. That is never if its broker has crashed or taken up another term.
func (t *term) suspend() error {
	if !t.yield(struct{}{}) {
		return errDeposed
	}
	return nil
}

func (t *term) isAlive() bool { return t != nil && t.term == t && !t.failed }

// leads reports whether a term, which may be nil, could commit now.
func (t *term) leads() bool { return t.isAlive() && t.latest == t && t.hasQuorum() }

func (t *term) wake() {
	if t.idle && t.isAlive() {
		t.idle = false
		t.resume()
	}
}

func (t *term) receive(address string, up *busv1.Up) {
	if t.isAlive() {
		t.inbox = append(t.inbox, bus.Message[*busv1.Up]{Address: address, Body: up})
		t.wake()
	}
}

func (t *term) tick() bool {
	if t.leads() && t.loop != nil && !t.offline && !t.seen.Paused {
		t.checkStarts()
	}
	t.ticked = true
	t.wake()
	return t.isAlive()
}

func (t *term) checkStarts() {
	const leeway = 3 * time.Second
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
	t.after(t.moment(), func() {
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
		then(last)
	})
	return nil
}

// Commit is that of loop.Term. The loop of a term that has failed is left where it is.
func (t *term) Commit(_ context.Context, commands ...*logv1.Command) error {
	err := t.propose(func(a *answer) {
		if a != nil {
			t.resume()
		}
	}, commands...)
	if err != nil {
		return err
	}
	return t.suspend()
}

func (t *term) Verify(context.Context) error {
	t.after(t.moment(), func() {
		if t.leads() {
			t.resume()
		} else {
			t.failed = true
		}
	})
	return t.suspend()
}

func (t *term) View() *federation.View  { return t.state.View() }
func (t *term) Now() (time.Time, error) { return t.checkedClock() }

func (t *term) Allow(command *logv1.Command) error {
	need, inForce := level.Of(command), t.View().Level()
	if need.IsMetAt(inForce) {
		return nil
	}
	return need.Refusal(inForce, []level.Broker{{Name: t.name, Supports: level.First}})
}

func (t *term) Connected() bool { return !t.natsDown }

func (t *term) SendDown(address string, down *busv1.Down) {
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

// Planned requires that a new Planner on another broker would have made the same plan.
func (t *term) Planned(round *federation.Round, now time.Time) {
	if other := t.observer.View(); t.leads() && other.Index() == round.View().Index() {
		t.checker.Agree("their plans", encode(round.Plan()), encode(federation.NewPlanner(t.settings).Round(other, now).Plan()))
	}
	if next := round.Next(); !next.IsZero() && t.alarm != t.now+next.Sub(now) {
		t.alarm = t.now + next.Sub(now)
		t.after(next.Sub(now), t.wake)
	}
}
