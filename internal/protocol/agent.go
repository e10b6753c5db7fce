package protocol

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// AgentConfig is what an agent's run starts from.
type AgentConfig struct {
	Self *logv1.Agent
	// Origin is what the journal is pinned to, if anything.
	Origin    *busv1.Origin
	Inventory *busv1.Inventory
	Abilities *logv1.Abilities
	// Journal holds the pieces that earlier runs started, and Kept the jobs that left output.
	Journal []*busv1.JournalEntry
	Kept    []uint64
}

// Agent is the agent's end, for one run. Its caller feeds it with Receive, Observe and Tick, and then calls Flush.
type Agent struct {
	self      *logv1.Agent
	abilities *logv1.Abilities
	history   history
	inventory inventory
	outputs   outputs
	refusal   string

	// pieces has, by job, what is in the cluster. The history has what should be.
	pieces map[uint64]*localPiece
	// strays counts the pieces that have left the set and are not gone yet.
	strays int
	// changed has the jobs that Flush must look at, and deferred those that it must once it may prepare pieces.
	changed, deferred map[uint64]bool

	isCandidate    bool
	isHeartbeatDue bool
	// news has the reports that have come since the last Flush, and effects what else that must return.
	news    []*logv1.Report
	effects Effects
}

// history is what an agent knows of one epoch of one federation.
type history struct {
	// origin is nil until the agent has pinned one.
	origin *busv1.Origin
	// set has, by job, the pieces that should be in the cluster as of revision. The revision is 0 before the first set.
	set      map[uint64]*busv1.Piece
	revision uint64
	// highestHeard is the highest revision that a leader has named.
	highestHeard uint64

	// resumed is true once a leader has said that the federation is not paused.
	resumed  bool
	surveyed bool
	remains  []*busv1.Remains

	// ack is the latest answer.
	ack *busv1.Ack
	// renewAt is the revision that the set must reach before ack renews the leases, and 0 once it has done so. With an
	// older set, ack could renew the lease of a piece that the leader had given up.
	renewAt uint64
}

func (h *history) hasSet() bool { return h.revision > 0 }

func (h *history) isBehind() bool { return !h.hasSet() || h.revision < h.highestHeard }

// Effects is what an agent's caller must do, in the order of the fields. Nothing may follow a journal write that is
// not yet on disk.
type Effects struct {
	// These are for the journal. Pin is nil unless it is new. Forget has the jobs whose results are in the log, and is
	// for the backend too.
	Pin    *busv1.Origin
	Save   []*busv1.JournalEntry
	Forget []uint64

	// These are for the backend, which answers through Observe. Touch, unless it is 0, is when the agent was last in
	// touch.
	Adopt          []*busv1.JournalEntry
	Stop           []*busv1.Piece
	Touch          time.Duration
	Prepare, Start []*busv1.Piece
	Prune          []uint64

	// Up is for the leader, unless it is nil.
	Up *busv1.Up
}

// NewAgent begins a run. Its first Flush adopts what the journal says may be running.
func NewAgent(cfg AgentConfig) *Agent {
	a := &Agent{
		self:           cfg.Self,
		abilities:      cfg.Abilities,
		history:        history{origin: cfg.Origin},
		inventory:      newInventory(cfg.Inventory),
		outputs:        outputs{jobs: cfg.Kept},
		pieces:         map[uint64]*localPiece{},
		changed:        map[uint64]bool{},
		deferred:       map[uint64]bool{},
		isHeartbeatDue: true,
	}
	for _, entry := range cfg.Journal {
		local := &localPiece{piece: entry.GetPiece(), report: entry.GetReport(), started: entry.GetStarted()}
		a.pieces[local.piece.GetJob()] = local
		if !local.isGone() {
			a.effects.Adopt = append(a.effects.Adopt, entry)
		}
	}
	return a
}

// Role returns what the leader last took this run for.
func (a *Agent) Role() busv1.Ack_Role { return a.history.ack.GetRole() }

// Joined reports whether this run serves the cluster, the log holds its nodes, and it has its set of pieces.
func (a *Agent) Joined() bool {
	return a.Role() == busv1.Ack_Serving && a.history.ack.GetInventory() > 0 && a.history.hasSet()
}

// Refusal returns why a leader has said that this run can be of no use, if one has.
func (a *Agent) Refusal() string { return a.refusal }

// Stock takes the backend's word on the nodes that may have changed, and on its problem.
func (a *Agent) Stock(change *busv1.Inventory) { a.inventory.update(change) }

// Restate takes what the backend can do now, for the next heartbeat to state.
func (a *Agent) Restate(abilities *logv1.Abilities) { a.abilities = abilities }

// Tick makes a heartbeat due, which repeats all that the leader has not shown to know. A candidate offers to take over
// from an agent that is silent.
func (a *Agent) Tick(candidate bool) {
	a.isHeartbeatDue = true
	a.isCandidate = candidate
}

// Receive takes a message from a leader.
func (a *Agent) Receive(down *busv1.Down) {
	ack := down.GetAck()
	if ack != nil && !proto.Equal(ack.GetAgent(), a.self) {
		return
	}
	if a.mustPin(down) {
		a.pin(down.GetOrigin())
	}
	isOwnHistory := proto.Equal(a.history.origin, down.GetOrigin())
	// While its own brokers answer, an agent ignores what other brokers on the same NATS say.
	if ack.GetRefusal() != "" && (isOwnHistory || a.history.ack == nil) {
		a.refusal = ack.GetRefusal()
	}
	if !isOwnHistory || a.refusal != "" {
		return
	}
	if !down.GetPaused() {
		a.history.resumed = true
	}
	if ack.GetSent() > a.history.ack.GetSent() {
		a.history.ack = ack
		a.history.renewAt = down.GetRevision()
		a.prune(ack.GetPruned())
	}
	a.receiveRevision(down.GetRevision(), down.GetUpdate())
}

// mustPin reports whether a message is of the first federation that knows the cluster, or of a later epoch of that.
func (a *Agent) mustPin(down *busv1.Down) bool {
	pinned, origin := a.history.origin, down.GetOrigin()
	knowsCluster := down.GetAck() != nil && down.GetRevision() > 0
	if pinned.GetFederation() == "" && knowsCluster {
		return true
	}
	return pinned.GetFederation() == origin.GetFederation() && pinned.GetEpoch() < origin.GetEpoch()
}

// pin begins a new history.
func (a *Agent) pin(origin *busv1.Origin) {
	a.history = history{origin: origin}
	a.effects.Pin = origin
	a.news = nil
	a.isHeartbeatDue = true
}

// receiveRevision takes the revision that a leader has named, and the update that leads there, which may be nil.
func (a *Agent) receiveRevision(revision uint64, update *busv1.Update) {
	h := &a.history
	wasBehind := h.isBehind()
	h.highestHeard = max(h.highestHeard, revision)
	if update != nil && update.GetBase() <= h.revision && h.revision < revision {
		a.updateSet(update)
		h.revision = revision
	}
	// A gap is worth a heartbeat at once, and so is its end, which shows what the leader has missed.
	if h.isBehind() != wasBehind {
		a.isHeartbeatDue = true
	}
}

func (a *Agent) updateSet(update *busv1.Update) {
	if update.GetBase() == 0 {
		a.history.set = map[uint64]*busv1.Piece{}
		for job := range a.pieces {
			a.changed[job] = true
		}
	}
	for _, job := range update.GetRemove() {
		a.changed[job] = true
		delete(a.history.set, job)
	}
	for _, piece := range update.GetPut() {
		job := piece.GetJob()
		a.changed[job] = true
		if a.isOfOtherAgent(piece) {
			delete(a.history.set, job)
		} else {
			a.history.set[job] = piece
		}
	}
}

// isOfOtherAgent reports whether another agent has prepared a piece, and so answers for it.
func (a *Agent) isOfOtherAgent(piece *busv1.Piece) bool {
	preparer := piece.GetPreparedBy()
	return preparer != nil && preparer.GetId() != a.self.GetId()
}

// prune removes the output of jobs that the log no longer has, but not while their pieces are here.
func (a *Agent) prune(jobs []uint64) {
	if !a.history.resumed {
		return
	}
	withoutPiece := slices.DeleteFunc(slices.Clone(jobs), func(job uint64) bool { return a.pieces[job] != nil })
	a.effects.Prune = append(a.effects.Prune, a.outputs.remove(withoutPiece)...)
}

// Flush returns what must be done after the calls since the last Flush. The time is for the journal. Steady is for
// leases: the positive reading of a clock that is never set.
func (a *Agent) Flush(now time.Time, steady time.Duration) Effects {
	// Until a run has its set, it cannot tell a piece that should be here from one that should not.
	if a.history.hasSet() && a.history.resumed {
		a.reconcile(now)
	}
	a.renewLeases()
	if a.isHeartbeatDue {
		a.effects.Up = a.heartbeat(steady)
	} else if len(a.news) > 0 {
		a.effects.Up = &busv1.Up{Agent: a.self, Origin: a.history.origin, Reports: a.news}
	}
	effects := a.effects
	a.effects = Effects{}
	a.news = nil
	a.isHeartbeatDue = false
	return effects
}

func (a *Agent) renewLeases() {
	h := &a.history
	if h.renewAt != 0 && h.renewAt <= h.revision {
		a.effects.Touch = time.Duration(h.ack.GetSent())
		h.renewAt = 0
	}
}

func (a *Agent) heartbeat(steady time.Duration) *busv1.Up {
	up := &busv1.Up{
		Agent:     a.self,
		Origin:    a.history.origin,
		Sent:      int64(steady),
		Behind:    a.history.isBehind(),
		Candidate: a.isCandidate,
		Abilities: a.abilities,
	}
	up.Kept = a.outputs.nextToAskAbout()
	if a.Role() != busv1.Ack_Standby {
		up.Inventory = a.inventory.since(a.history.ack.GetInventory())
	}
	for _, job := range slices.Sorted(maps.Keys(a.pieces)) {
		if local := a.pieces[job]; local.isAheadOf(a.history.set[job]) {
			up.Reports = append(up.Reports, local.report)
		}
	}
	if !a.history.resumed && !a.history.isBehind() {
		up.Differences = a.differences()
		up.Remains = a.unjudgedRemains()
	}
	return up
}
