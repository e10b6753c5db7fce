package protocol

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Each heartbeat asks about this many of the jobs whose output is kept, and about as many more as have started since the
// last one, twice over. Otherwise a busy cluster would keep jobs faster than it prunes them.
const keptPerTick = 256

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
	cfg AgentConfig
	history
	inventory inventory
	refusal   string

	held    map[uint64]*held // by job: what is here
	strays  int              // how many of those have left the set and are not gone yet
	dirty   map[uint64]bool  // jobs for Flush to look at
	waiting map[uint64]bool  // jobs for it to look at once it may prepare pieces
	kept    []uint64         // a ring, the longest unasked first

	started int // since the last heartbeat

	candidate bool
	beat      bool // whether a heartbeat is due
	news      []*logv1.Report
	next      Effects
}

// history is what an agent knows of one epoch.
type history struct {
	set      map[uint64]*busv1.Piece // by job: what should be here,
	revision uint64                  // as of this revision
	heard    uint64                  // the highest revision that a leader has named
	resumed  bool
	surveyed bool
	remains  []*busv1.Remains

	ack *busv1.Ack // the latest
	// The heartbeat that ack answers renews the leases once the set has reached this revision, and 0 after that. Before,
	// it could renew that of a piece which the leader had given up by then.
	renewAt uint64
}

// Effects is what an agent's caller must do, in the order of the fields. Nothing may follow a journal write that is
// not yet on disk.
type Effects struct {
	// For the journal. Pin is nil unless it is new. Forget is for the backend too: the log has those jobs' results.
	Pin    *busv1.Origin
	Save   []*busv1.JournalEntry
	Forget []uint64
	// For the backend, which answers through Observe. Touch, unless it is 0, is when the agent was last in touch.
	Adopt          []*busv1.JournalEntry
	Stop           []*busv1.Piece
	Touch          time.Duration
	Prepare, Start []*busv1.Piece
	Prune          []uint64
	// For the leader, unless it is nil.
	Up *busv1.Up
}

// NewAgent begins a run. Its first Flush adopts what the journal says may be running.
func NewAgent(cfg AgentConfig) *Agent {
	a := &Agent{cfg: cfg, held: map[uint64]*held{}, dirty: map[uint64]bool{}, waiting: map[uint64]bool{}, kept: cfg.Kept, beat: true}
	a.inventory = inventory{cluster: cfg.Inventory.GetCluster(), nodes: map[string]stamped{}}
	a.Stock(cfg.Inventory)
	for _, entry := range cfg.Journal {
		h := &held{piece: entry.GetPiece(), report: entry.GetReport(), started: entry.GetStarted()}
		if a.held[h.piece.GetJob()] = h; !h.gone() {
			a.next.Adopt = append(a.next.Adopt, entry)
		}
	}
	return a
}

// Role returns what the leader last took this run for.
func (a *Agent) Role() busv1.Ack_Role { return a.ack.GetRole() }

// Joined reports whether this run serves the cluster, the log holds its nodes, and it has its set of pieces.
func (a *Agent) Joined() bool {
	return a.Role() == busv1.Ack_Serving && a.ack.GetInventory() > 0 && a.revision > 0
}

// Refusal returns why a leader has said that this run can be of no use, if one has.
func (a *Agent) Refusal() string { return a.refusal }

// Tick makes a heartbeat due, which repeats all that the leader has not shown to know. A candidate offers to take over
// from an agent that is silent.
func (a *Agent) Tick(candidate bool) { a.beat, a.candidate = true, candidate }

// Receive takes a message from a leader.
func (a *Agent) Receive(down *busv1.Down) {
	ack := down.GetAck()
	if ack != nil && !proto.Equal(ack.GetAgent(), a.cfg.Self) {
		return
	}
	follows := a.follow(down)
	// While its own brokers answer, it is nothing to an agent what others on the same NATS say.
	if ack.GetRefusal() != "" && (follows || a.ack == nil) {
		a.refusal = ack.GetRefusal()
	}
	if !follows || a.refusal != "" {
		return
	}
	a.resumed = a.resumed || !down.GetPaused()
	if ack.GetSent() > a.ack.GetSent() {
		a.ack, a.renewAt = ack, down.GetRevision()
		a.prune(ack.GetPruned())
	}

	wasBehind := a.behind()
	a.heard = max(a.heard, down.GetRevision())
	if update := down.GetUpdate(); update != nil && update.GetBase() <= a.revision && a.revision < down.GetRevision() {
		a.update(update)
		a.revision = down.GetRevision()
	}
	// A gap is worth a heartbeat at once, and so is its end, which shows what the leader has missed.
	a.beat = a.beat || a.behind() != wasBehind
}

// follow reports whether a message is of the agent's own history. It pins the first federation that knows the cluster,
// and each later epoch of that.
func (a *Agent) follow(down *busv1.Down) bool {
	pinned, origin := a.cfg.Origin, down.GetOrigin()
	first := pinned.GetFederation() == "" && down.GetAck() != nil && down.GetRevision() > 0
	if first || pinned.GetFederation() == origin.GetFederation() && pinned.GetEpoch() < origin.GetEpoch() {
		a.cfg.Origin, a.next.Pin, a.history, a.news, a.beat = origin, origin, history{}, nil, true
	}
	return proto.Equal(a.cfg.Origin, origin)
}

func (a *Agent) behind() bool { return a.revision == 0 || a.revision < a.heard }

func (a *Agent) update(update *busv1.Update) {
	if update.GetBase() == 0 {
		a.set = map[uint64]*busv1.Piece{}
		for job := range a.held {
			a.dirty[job] = true
		}
	}
	for _, job := range update.GetRemove() {
		delete(a.set, job)
		a.dirty[job] = true
	}
	for _, piece := range update.GetPut() {
		job := piece.GetJob()
		a.set[job], a.dirty[job] = piece, true
		if by := piece.GetPreparedBy(); by != nil && by.GetId() != a.cfg.Self.GetId() {
			delete(a.set, job) // another agent answers for it
		}
	}
}

func (a *Agent) prune(jobs []uint64) {
	if len(jobs) == 0 || !a.resumed {
		return
	}
	a.kept = slices.DeleteFunc(a.kept, func(job uint64) bool {
		_, pruned := slices.BinarySearch(jobs, job)
		if pruned = pruned && a.held[job] == nil; pruned {
			a.next.Prune = append(a.next.Prune, job)
		}
		return pruned
	})
}

// Flush returns what must be done after the calls since the last Flush. The time is for the journal. Steady is for
// leases: the positive reading of a clock that is never set.
func (a *Agent) Flush(now time.Time, steady time.Duration) Effects {
	// Until a run has its set, it cannot tell a piece that should be here from one that should not.
	if a.revision > 0 && a.resumed {
		for _, job := range slices.Sorted(maps.Keys(a.dirty)) {
			a.dropStray(job)
		}
		if a.mayPrepare() {
			maps.Copy(a.dirty, a.waiting)
			clear(a.waiting)
		}
		for _, job := range slices.Sorted(maps.Keys(a.dirty)) {
			a.obey(job, now)
		}
		clear(a.dirty)
	}
	if 0 < a.renewAt && a.renewAt <= a.revision {
		a.next.Touch, a.renewAt = time.Duration(a.ack.GetSent()), 0
	}
	if a.beat {
		a.next.Up = a.heartbeat(steady)
	} else if len(a.news) > 0 {
		a.next.Up = &busv1.Up{Agent: a.cfg.Self, Origin: a.cfg.Origin, Reports: a.news}
	}
	effects := a.next
	a.next, a.news, a.beat = Effects{}, nil, false
	return effects
}

func (a *Agent) heartbeat(steady time.Duration) *busv1.Up {
	up := &busv1.Up{Agent: a.cfg.Self, Origin: a.cfg.Origin, Sent: int64(steady), Behind: a.behind(), Candidate: a.candidate, Abilities: a.cfg.Abilities}
	if a.Role() != busv1.Ack_Standby {
		up.Inventory = a.inventory.since(a.ack.GetInventory())
	}
	for _, job := range slices.Sorted(maps.Keys(a.held)) {
		if h := a.held[job]; h.isNews(a.set[job]) {
			up.Reports = append(up.Reports, h.report)
		}
	}
	if !a.resumed && !a.behind() {
		up.Differences, up.Remains = a.differences(), a.unlisted()
	}
	n := min(len(a.kept), keptPerTick+2*a.started)
	up.Kept, a.started = slices.Clone(a.kept[:n]), 0
	a.kept = append(a.kept[n:], up.Kept...)
	return up
}
