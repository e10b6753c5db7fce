package simulation

import (
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A term takes the same turns as the loop of a broker that leads.
type term struct {
	*broker
	began  time.Duration // or last found NATS back
	failed bool          // it has asked for a quorum in vain, and will get no more answers

	agents  *protocol.Leader
	planner *federation.Planner
	round   *federation.Round
	inbox   []func() []*logv1.Command
	ticked  bool
	offline bool
	waiting bool // for a quorum
}

func (b *broker) lead() {
	t := &term{broker: b, planner: federation.NewPlanner(b.settings)}
	b.term, b.latest = t, t
	t.restartTimers(func() {
		t.agents = protocol.NewLeader(t.state.View(), t.silence)
		t.every(protocol.TickInterval, t.tick)
	})
}

func (t *term) restartTimers(then func()) {
	t.began, t.waiting = t.now, true
	t.propose(func([]*musterv1.Applied) {
		t.waiting = false
		then()
		t.turn()
	}, &logv1.Command{Op: &logv1.Command_Lead{Lead: &logv1.Lead{Federation: "sim"}}})
}

// leads reports whether a term, which may be nil, could commit now.
func (t *term) leads() bool {
	return t != nil && t.term == t && t.latest == t && !t.failed && t.hasQuorum()
}

// propose calls then with the last command's result, if the term sees them all committed.
func (t *term) propose(then func([]*musterv1.Applied), commands ...*logv1.Command) {
	var entry [][]byte
	for _, command := range commands {
		command.Time = t.clock().UnixNano()
		entry = append(entry, encode(command))
	}
	t.after(t.moment(), func() {
		if !t.leads() {
			if t.failed = true; t.latest == t {
				t.limbo = append(t.limbo, entry...)
			}
			return
		}
		var applied []*musterv1.Applied
		for _, data := range entry {
			t.commit(data)
			applied, _ = t.state.Apply(decode(data))
		}
		then(applied)
	})
}

func (t *term) tick() bool {
	if t.ticked = true; t.leads() && !t.offline && t.now-t.began > t.settings.StartTimeout+3*time.Second {
		t.Overdue(t.clock().Add(-t.settings.StartTimeout - time.Second))
	}
	t.turn()
	return t.term == t
}

func (t *term) receive(cluster string, up *busv1.Up) {
	t.inbox = append(t.inbox, func() []*logv1.Command { return t.agents.Receive(cluster, up) })
	t.turn()
}

func (t *term) turn() {
	if t.waiting || t.term != t {
		return
	}
	back := t.offline && !t.natsDown
	if t.offline = t.natsDown; back {
		t.restartTimers(func() {})
		return
	}
	view := t.state.View()
	t.publish(t.agents.Advance(view))
	if !t.agents.Owes() {
		t.decide(view)
		return
	}
	t.waiting = true
	t.after(t.moment(), func() {
		if t.leads() || t.broken == verifyFirst && t.term == t {
			t.publish(t.agents.Answers())
			t.decide(view)
		} else {
			t.failed = true
		}
	})
}

func (t *term) decide(view *federation.View) {
	commands := t.plan(view)
	for _, receive := range t.inbox {
		commands = append(commands, receive()...)
	}
	if t.ticked && !t.offline {
		commands = append(commands, t.agents.Tick()...)
	}
	t.inbox, t.ticked, t.waiting = nil, false, len(commands) > 0
	if t.waiting {
		t.propose(func([]*musterv1.Applied) {
			t.waiting = false
			t.turn()
		}, commands...)
	} else if t.agents.Owes() || view.Index() != t.state.View().Index() {
		t.turn()
	}
}

func (t *term) plan(view *federation.View) []*logv1.Command {
	now, last := t.clock(), t.round
	if last != nil && last.View().Index() == view.Index() && (last.Next().IsZero() || now.Before(last.Next())) {
		return nil
	}
	t.round = t.planner.Round(view, now)
	if next := t.round.Next(); !next.IsZero() && next.Sub(now) < protocol.TickInterval {
		t.after(next.Sub(now), t.turn)
	}
	if other := t.observer.View(); other.Index() == view.Index() {
		t.Agree("their plans", encode(t.round.Plan()), encode(federation.NewPlanner(t.settings).Round(other, now).Plan()))
	}
	if t.round.Plan() == nil || t.offline {
		return nil
	}
	return []*logv1.Command{{Op: &logv1.Command_Plan{Plan: t.round.Plan()}}}
}

func (t *term) publish(messages []protocol.Outgoing) {
	for _, out := range messages {
		for _, h := range t.hosts {
			if h.cluster.GetName() == out.Cluster {
				send(t.world, &t.station, &h.station, out.Down, h.receive)
			}
		}
	}
}
