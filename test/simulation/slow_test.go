package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A heartbeat may wait for two confirmations by a quorum: the one that is under way when it arrives, and its own.
const answerWithin = 50 * time.Millisecond

var (
	roundIsSlow     = fault("a round takes up to 40 s")
	applyIsSlow     = fault("the leader takes up to 40 s to apply a command")
	silenceIsSlow   = fault("the leader takes up to 40 s to apply an agent's silence")
	questionIsSlow  = fault("an explanation takes up to 40 s")
	admitIsSlow     = fault("the leader takes up to 40 s to admit an agent's nodes")
	onlySlowness    = fault("a slow leader is a seed's only fault")
	roundOutlasts   = outcome("pods run on through a round that is longer than their lease")
	applyOutlasts   = outcome("pods run on through an Apply that is longer than their lease")
	answeredInRound = outcome("a heartbeat is answered during a slow round")
	lateRebooking   = outcome("later plans are logged while the leader searches for a reservation's room")
	answerHeldBack  = outcome("an answer waits until its agent's silence is applied")
)

// slowness is how long a term's work takes, and what shows that its heartbeats wait for none of that.
type slowness struct {
	nextRoundIsSlow bool
	// plans counts those that the term has committed.
	plans int
	// slowRoundUntil is when a slow round will have ended.
	slowRoundUntil time.Duration
	// applyingUntil is when a slow command will have been applied. Later ones queue behind it.
	applyingUntil time.Duration
	// admittingUntil is when the nodes of an agent that joins will have been admitted.
	admittingUntil time.Duration
	// slowUntil is when the last thing ends that keeps plans out of the log.
	slowUntil time.Duration

	// answered has, for each run, when it sent the latest heartbeat that was answered.
	answered map[runName]int64
	// silencedUntil has, for each agent, when the latest Silence about it was applied. That is the deadline while one is on its way.
	silencedUntil map[string]time.Duration
}

type runName struct {
	agent string
	run   uint64
}

func newSlowness() slowness {
	return slowness{answered: map[runName]int64{}, silencedUntil: map[string]time.Duration{}}
}

func (w *world) slowBlows() []blow {
	onLeader := func(do func(*term)) func() bool {
		return func() bool {
			if !w.latest.serves() {
				return false
			}
			do(w.latest)
			return true
		}
	}
	return []blow{
		{roundIsSlow, onLeader(func(t *term) { t.nextRoundIsSlow = true })},
		{applyIsSlow, onLeader((*term).slowDownApply)},
	}
}

func (t *term) slowDownApply() { t.applyingUntil = max(t.applyingUntil, t.now+t.stall(applyOutlasts)) }

// planSlowness leaves out all other faults, so that no lease has an excuse for running out.
func (w *world) planSlowness() {
	w.isOnlySlow = true
	w.reach(onlySlowness)
	for i := range 3 {
		w.later(w.between(2*time.Second, storm/2), func() { w.planJob(w.drawLeasedJob(fmt.Sprint("leased", i), storm/2), 0) })
	}
	for range 1 + w.IntN(8) {
		w.planBlow(pick(w, w.slowBlows()...))
	}
}

// stall returns how long something slow takes that begins now. The topic is reached if pods run through all of that on a
// shorter lease.
func (t *term) stall(outlasts *topic) time.Duration {
	d := t.outage()
	t.say("%s is busy for %v", t.name, d)
	t.slowUntil = max(t.slowUntil, t.now+d)
	for _, h := range t.hosts {
		for _, job := range slices.Sorted(maps.Keys(h.supervisors)) {
			s := h.supervisors[job]
			lease := time.Duration(s.piece.GetLeaseNanos())
			if s.isRunning() && 0 < lease && lease < d {
				t.after(d, func() { t.reachIf(s.isRunning() && t.leads(), outlasts) })
			}
		}
	}
	return d
}

func (t *term) roundTime() time.Duration {
	if !t.nextRoundIsSlow {
		return t.moment()
	}
	t.nextRoundIsSlow = false
	d := t.stall(roundOutlasts)
	t.slowRoundUntil = t.now + d
	return d
}

func (t *term) questionTime() time.Duration {
	if !t.strikes(0.1, questionIsSlow) {
		return t.moment()
	}
	d := t.outage()
	t.slowUntil = max(t.slowUntil, t.now+d)
	return d
}

// admitNodes takes the time that the leader needs for the nodes of an agent that joins.
func (t *term) admitNodes() {
	if t.strikes(0.03, admitIsSlow) {
		t.admittingUntil = t.now + t.outage()
		t.slowUntil = max(t.slowUntil, t.admittingUntil)
		t.sleep(t.admittingUntil - t.now)
	}
}

func (t *term) slowPartTime() time.Duration { return t.moment() + t.outage() }

func (t *term) commitTime() time.Duration { return max(0, t.applyingUntil-t.now) + t.moment() }

// expectAnswer requires that a heartbeat is answered at once, whatever else the leader is busy with.
func (t *term) expectAnswer(address string, up *busv1.Up) {
	asksToJoin := up.GetInventory() != nil && up.GetInventory().GetBase() == 0
	isOfLaterEpoch := up.GetOrigin().GetEpoch() > t.state.View().Origin().GetEpoch()
	if !protocol.IsHeartbeat(up) || asksToJoin || isOfLaterEpoch {
		return
	}
	// A leader that has been replaced must not answer. It may not even find that out, if it does not know the sender's key.
	if !t.serves() || t.latest != t {
		return
	}
	arrived := t.now
	sender := runName{up.GetAgent().GetId(), up.GetAgent().GetRun()}
	wasValid := t.isValid(address)
	t.after(answerWithin, func() {
		if !t.isAlive() || t.answered[sender] >= up.GetSent() || !wasValid || !t.isValid(address) {
			return
		}
		// The one excuse is a Silence about the sender. That shows only when its write has been worked out.
		t.requireSilenced(sender.agent, arrived)
	})
}

func (t *term) requireSilenced(agent string, since time.Duration) {
	if t.admittingUntil >= t.now {
		t.after(t.admittingUntil-t.now+time.Nanosecond, func() { t.requireSilenced(agent, since) })
	} else if t.isAlive() {
		t.require(t.silencedUntil[agent] >= since, "promise 9 is broken: a heartbeat of %s has had no answer for %v", agent, answerWithin)
		t.reach(answerHeldBack)
	}
}

// isValid reports whether the log has not revoked an address on the bus.
func (w *world) isValid(address string) bool {
	cluster := bus.ClusterOf(address)
	return address == cluster || address == bus.Address(cluster, w.observer.View().Key(cluster))
}

func (t *term) noteAnswer(ack *busv1.Ack) {
	if ack != nil {
		to := runName{ack.GetAgent().GetId(), ack.GetAgent().GetRun()}
		t.answered[to] = max(t.answered[to], ack.GetSent())
		t.reachIf(t.now < t.slowRoundUntil, answeredInRound)
	}
}

func (t *term) noteSilences(commands []*logv1.Command, until time.Duration) {
	for _, command := range commands {
		if silence := command.GetSilence(); silence.GetQuiet() > 0 {
			t.silencedUntil[silence.GetAgent()] = until
		}
	}
}

// requireCauseForLapse is for pods whose lease has run out. A slow leader is no cause for that. An operator who has taken the
// agent's key away is one, until the run with the new key has had time for two heartbeats. The first may wait for the log.
func (s *supervisor) requireCauseForLapse() {
	hasSettled := s.now > s.watcher.began+protocol.TickInterval+2*answerWithin
	keptItsKey := s.watcher.isAlive() && s.isValid(s.address) && hasSettled
	s.require(!s.isOnlySlow || !keptItsKey, "promise 9 is broken: job %s has lost its lease to a slow leader", s.piece.GetJobName())
}
