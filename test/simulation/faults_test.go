package simulation

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/internal/clock"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	leaderCutOffWithAgent = fault("the leader is cut off together with an agent")
	leaderStranded        = fault("the leader is cut off together with a job's agent, for longer than its lease")
	leaderCutOff          = fault("the leader is cut off")
	brokerCutOff          = fault("a broker is cut off")
	leaderCrashes         = fault("the leader crashes")
	brokerCrashes         = fault("a broker crashes")
	allBrokersCrash       = fault("all brokers crash")
	diskReplaced          = fault("a broker's disk is replaced")
	agentCrashes          = fault("an agent that has pods crashes")
	powerLost             = fault("a host that has pods loses power")
	agentCutOff           = fault("an agent that has pods is cut off")
	agentDeaf             = fault("an agent that has pods hears nothing")
	natsGoesDown          = fault("NATS is down")
	clockJumpsALittle     = fault("the leader's clock jumps by seconds, and back")
	clockJumpsFar         = fault("the leader's clock jumps by a year, and back")
	restore               = fault("all brokers are lost, and a backup is restored")
	differencesListed     = outcome("a paused federation lists how the clusters differ")
)

// outage is how long a fault lasts. None outlasts the storm.
func (w *world) outage() time.Duration {
	return max(0, min(storm-w.now, w.between(0, pick(w, time.Second, 10*time.Second, 40*time.Second))))
}

// A blow is a fault that comes at a time of the seed's choosing. It reports whether it has hit anything.
type blow struct {
	topic  *topic
	strike func() bool
}

func (w *world) blows() []blow {
	onHost := func(do func(*host)) func() bool {
		return func() bool {
			h := pick(w, w.hosts...)
			for tries := 0; tries < 3 && !h.hasPods(); tries++ { // an idle host has little to lose
				h = pick(w, w.hosts...)
			}
			hit := h.hasPods()
			do(h)
			return hit
		}
	}
	blows := []blow{
		{leaderCutOffWithAgent, onHost(func(h *host) { w.cut(&w.leader().station, &h.station) })},
		{leaderCutOff, func() bool { return w.leader().cutOff() }},
		{brokerCutOff, func() bool { return pick(w, w.brokers...).cutOff() }},
		{leaderCrashes, func() bool { return w.leader().fail() }},
		{brokerCrashes, func() bool { return pick(w, w.brokers...).fail() }},
		{allBrokersCrash, w.crashAllBrokers},
		{diskReplaced, w.replaceADisk},
		{agentCrashes, onHost((*host).crash)},
		{powerLost, onHost((*host).losePower)},
		{agentCutOff, onHost(func(h *host) { w.cut(&h.station) })},
		{agentDeaf, onHost(func(h *host) { w.during(&h.deaf) })},
		{natsGoesDown, func() bool { return w.during(&w.natsDown) }},
	}
	blows = append(blows, w.slowBlows()...)
	for _, kind := range []*topic{nodeRemoved, nodeAdded, nodeShrinks, nodeNotReady, nodeChanges} {
		blows = append(blows, blow{kind, func() bool {
			w.changeNode(kind)
			return false // until the log shows it
		}})
	}
	return blows
}

// planFaults takes only some kinds for each seed. Kinds that all come at once mostly hide each other.
func (w *world) planFaults() {
	if w.draws(0.08, onlySlowness) {
		w.planSlowness()
		return
	}
	w.lossy = pick(w, 0, 0.01, 0.05, 0.2)
	blows := w.blows()
	w.Shuffle(len(blows), func(i, j int) { blows[i], blows[j] = blows[j], blows[i] })
	blows = blows[:pick(w, 2, 4, len(blows))]
	for range w.IntN(16) {
		w.planBlow(pick(w, blows...))
	}
	// A broker that is alone has no clock to compare its own with.
	switch at := w.between(2*time.Second, storm); {
	case len(w.brokers) > 1 && w.draws(0.15, clockJumpsFar):
		w.after(at, func() { w.leader().jump(pick(w, year, -year)) })
	case w.draws(0.15, clockJumpsALittle):
		w.after(at, func() { w.leader().jump(w.between(-clock.Tolerance, clock.Tolerance)) })
	}
	if len(w.brokers) > 1 && w.draws(0.15, leaderStranded) {
		w.later(w.between(storm/2, storm*3/4), w.strandLeader)
	}
	for w.models != nil && w.draws(0.5, modelChanges) {
		w.after(w.between(2*time.Second, storm), func() { w.changeNode(modelChanges) })
	}
	if w.draws(0.12, restore) {
		w.after(w.between(2*time.Second, storm*2/3), w.backUp)
	}
}

func (w *world) planBlow(b blow) {
	w.tally.draw(b.topic)
	w.after(w.between(2*time.Second, storm), func() {
		w.say("fault: %s", b.topic.name)
		w.reachIf(b.strike(), b.topic)
	})
}

// drawLeasedJob returns one of a single pod, which stops itself once its agent has been out of touch for 3 s.
func (w *world) drawLeasedJob(name string, lasts time.Duration) *musterv1.Job {
	job := w.drawPlainJob(name)
	job.OnClusterLost = "retry"
	job.LostAfter = "3s"
	job.GracePeriod = "0s"
	job.TimeLimit = ""
	job.Retries = 2
	job.PodSets = []*musterv1.PodSet{{Name: "s0", Count: new(int32(1)), Resources: quantities(1, 0), Command: sleep(lasts)}}
	return job
}

// strandLeader runs a job that must stop itself once its agent is out of touch, and leaves that agent only a leader which has
// lost its quorum. Were that to answer, the job would run on beside its next attempt. Chance alone seldom brings all that together.
func (w *world) strandLeader() {
	job := w.drawLeasedJob("stranded", 20*time.Second)
	w.planJob(job, 0)
	w.after(2*time.Second, func() {
		for _, h := range w.hosts {
			if h.runsJob(job.GetName()) {
				w.strand(w.leader(), h)
			}
		}
	})
}

// strand lets the broker still hear the other agents. Otherwise it would try to log their silence, and find that it cannot.
func (w *world) strand(b *broker, h *host) {
	const outage = 15 * time.Second
	w.reach(leaderStranded)
	w.cutFor(outage, &b.station, &h.station)
	b.overhears = true
	w.after(outage, func() { b.overhears = false })
}

const year = 365 * 24 * time.Hour

func (h *host) hasPods() bool {
	for _, s := range h.supervisors {
		if s.isRunning() {
			return true
		}
	}
	return false
}

func (h *host) runsJob(name string) bool {
	for _, s := range h.supervisors {
		if s.isRunning() && s.piece.GetJobName() == name {
			return true
		}
	}
	return false
}

func (w *world) leader() *broker {
	if w.latest == nil {
		return w.brokers[0]
	}
	return w.latest.broker
}

// fail reports whether the broker was up.
func (b *broker) fail() bool {
	if b.state == nil {
		return false
	}
	b.catchUp()
	b.crash()
	b.after(b.outage(), b.start)
	return true
}

func (w *world) crashAllBrokers() bool {
	led := w.latest.leads()
	for _, b := range w.brokers {
		b.fail()
	}
	return led
}

func (w *world) replaceADisk() bool {
	b := pick(w, w.brokers...)
	wasUp := b.fail()
	b.snapshot = slices.Collect(w.observer.View().Records())
	return wasUp
}

// cutOff reports whether the broker was up.
func (b *broker) cutOff() bool {
	b.cut(&b.station)
	return b.state != nil
}

// cut moves stations to the far side of the network for a while.
func (w *world) cut(stations ...*station) { w.cutFor(w.outage(), stations...) }

func (w *world) cutFor(outage time.Duration, stations ...*station) {
	for _, s := range stations {
		w.say("%s is cut off for %v", s.name, outage)
		s.side = 1
		w.after(outage, func() { s.side = 0 })
	}
}

// during sets a fault for a while, and reports whether it was not set already.
func (w *world) during(fault *bool) bool {
	isNew := !*fault
	*fault = true
	w.after(w.outage(), func() { *fault = false })
	return isNew
}

func (b *broker) jump(by time.Duration) {
	set := func(by time.Duration) {
		b.say("the clock of %s jumps by %v", b.name, by)
		b.ahead += by
		b.term.excuseLateStarts()
	}
	set(by)
	b.after(b.outage(), func() { set(-by) })
}

// backUp takes a backup now, and restores it a while later.
func (w *world) backUp() {
	if w.observer.View().Origin().GetFederation() == "" {
		return
	}
	backup := slices.Collect(w.observer.View().Records())
	stays := w.checker.BackUp(w.now)
	w.after(w.outage(), func() { w.restore(backup, stays) })
}

// restore does what the operator's guide says: it stops all the old brokers, starts new ones from the backup, and resumes.
func (w *world) restore(backup []*logv1.Record, stays check.Stays) {
	w.reach(restore)
	state := must(federation.Restore(copies(backup)))
	w.seen.Now = later(epoch.Add(w.now), time.Unix(0, backup[0].GetHeader().GetTime()))
	must(state.Apply(&logv1.Command{Time: w.seen.Now.UnixNano(), Op: &logv1.Command_Restore{Restore: new(logv1.Restore)}}))
	for _, b := range w.brokers {
		b.crash()
		b.snapshot = slices.Collect(state.View().Records())
		w.after(w.outage()/4, b.start)
	}
	w.log, w.base, w.limbo, w.latest = nil, state.View().Index(), nil, nil
	w.startWatching(state)
	w.failure = w.err()
	w.checker = check.Restored(w.seen, stays, w.settings.Retention)
	w.forgetLostHistory()
	w.request(w.outage(), resume(), nil)
}

func resume() *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Resume{Resume: new(logv1.Resume)}}
}
