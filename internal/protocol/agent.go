package protocol

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Each heartbeat asks about this many of the jobs whose output is kept.
const keptPerTick = 256

// AgentConfig is what an agent's run starts from.
type AgentConfig struct {
	Self *logv1.Agent
	// Federation is the one that the journal is pinned to, if any.
	Federation string
	Inventory  *busv1.Inventory
	// Journal holds the pieces that earlier runs started, and Kept the jobs that left output.
	Journal []*busv1.JournalEntry
	Kept    []uint64
}

// Agent is the agent's end, for one run. Its caller feeds it with Receive, Observe and Tick, and then calls Flush.
type Agent struct {
	cfg AgentConfig

	set      map[uint64]*busv1.Piece // by job: what should be here,
	revision uint64                  // as of this revision
	heard    uint64                  // the highest revision that a leader has named
	acked    bool                    // whether the log holds the inventory
	refusal  string

	held    map[uint64]*held // by job: what is here
	strays  int              // how many of those have left the set and are not gone yet
	dirty   map[uint64]bool  // jobs for Flush to look at
	waiting map[uint64]bool  // jobs for it to look at once there are no strays
	kept    []uint64         // a ring, the longest unasked first

	beat bool // whether a full heartbeat is due
	news []*logv1.Report
	next Effects
}

// Effects is what an agent's caller must do, in the order of the fields. Nothing may follow a journal write that is
// not yet on disk.
type Effects struct {
	// For the journal. Pin is empty unless it is new.
	Pin    string
	Save   []*busv1.JournalEntry
	Forget []uint64
	// For the backend, which answers through Observe.
	Adopt                []*busv1.JournalEntry
	Stop, Prepare, Start []*busv1.Piece
	Prune                []uint64
	// For the leader, unless it is nil.
	Up *busv1.Up
}

// NewAgent begins a run. Its first Flush adopts what the journal says may be running.
func NewAgent(cfg AgentConfig) *Agent {
	a := &Agent{cfg: cfg, held: map[uint64]*held{}, dirty: map[uint64]bool{}, waiting: map[uint64]bool{}, kept: cfg.Kept, beat: true}
	for _, entry := range cfg.Journal {
		h := &held{piece: entry.GetPiece(), report: entry.GetReport(), started: entry.GetStarted()}
		if a.held[h.piece.GetJob()] = h; !h.gone() {
			a.next.Adopt = append(a.next.Adopt, entry)
		}
	}
	return a
}

// Joined reports whether the log holds this run's nodes, and the run has its set of pieces.
func (a *Agent) Joined() bool { return a.acked && a.revision > 0 }

// Refusal returns why the leader last said that this run does not serve the cluster, if it did.
func (a *Agent) Refusal() string { return a.refusal }

// Tick makes a heartbeat due, which repeats all that the leader has not shown to know.
func (a *Agent) Tick() { a.beat = true }

// Receive takes a message from a leader.
func (a *Agent) Receive(down *busv1.Down) {
	if !proto.Equal(down.GetAgent(), a.cfg.Self) {
		return
	}
	ack := down.GetAck()
	if ack != nil {
		a.refusal = ack.GetRefusal()
	}
	if a.cfg.Federation == "" && down.GetRevision() > 0 {
		a.cfg.Federation, a.next.Pin = down.GetFederation(), down.GetFederation()
	}
	if down.GetFederation() != a.cfg.Federation {
		return
	}
	if ack != nil {
		a.acked = ack.GetInventory() == a.cfg.Inventory.GetVersion()
		a.prune(ack.GetPruned())
	}

	wasBehind := a.behind()
	a.heard = max(a.heard, down.GetRevision())
	if update := down.GetUpdate(); update != nil && update.GetBase() <= a.revision && a.revision < down.GetRevision() {
		a.update(update)
		a.revision = down.GetRevision()
	}
	// A gap is worth a heartbeat at once, and so is a run's first set, which shows what the leader has missed.
	a.beat = a.beat || a.behind() != wasBehind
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
		a.set[piece.GetJob()], a.dirty[piece.GetJob()] = piece, true
	}
}

func (a *Agent) prune(jobs []uint64) {
	if len(jobs) == 0 {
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

// Flush returns what must be done after the calls since the last Flush. Now is in nanoseconds, for the journal.
func (a *Agent) Flush(now int64) Effects {
	// Until a run has its set, it cannot tell a piece that should be here from one that should not.
	if a.revision > 0 {
		for _, job := range slices.Sorted(maps.Keys(a.dirty)) {
			a.dropStray(job)
		}
		if a.strays == 0 {
			maps.Copy(a.dirty, a.waiting)
			clear(a.waiting)
		}
		for _, job := range slices.Sorted(maps.Keys(a.dirty)) {
			a.obey(job, now)
		}
		clear(a.dirty)
	}
	a.next.Up = a.up()
	effects := a.next
	a.next, a.news, a.beat = Effects{}, nil, false
	return effects
}

// up returns the message that is due, if one is.
func (a *Agent) up() *busv1.Up {
	up := &busv1.Up{Agent: a.cfg.Self, Federation: a.cfg.Federation, Reports: a.news}
	if !a.beat {
		if len(up.Reports) == 0 {
			return nil
		}
		return up
	}
	up.Behind, up.Reports = a.behind(), nil
	if !a.acked {
		up.Inventory = a.cfg.Inventory
	}
	for _, job := range slices.Sorted(maps.Keys(a.held)) {
		if h := a.held[job]; h.isNews(a.set[job]) {
			up.Reports = append(up.Reports, h.report)
		}
	}
	n := min(len(a.kept), keptPerTick)
	up.Kept = slices.Clone(a.kept[:n])
	a.kept = append(a.kept[n:], up.Kept...)
	return up
}
