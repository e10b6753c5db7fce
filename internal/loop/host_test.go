package loop_test

import (
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A host runs an agent, and is its journal and its backend. Its pods do what the script says, and of their own accord
// only stop when their lease runs out.
type host struct {
	world   *world
	name    string
	cluster *musterv1.Cluster
	// agent is nil while the agent is down.
	agent *loop.Agent
	runs  uint64

	origin  *busv1.Origin
	journal map[uint64]*busv1.JournalEntry

	// pieces has what the backend was told to prepare, by the job's name, and reports its latest word on each.
	pieces  map[string]*busv1.Piece
	reports map[string]*logv1.Report
	inTouch time.Duration

	losesUps, losesDowns bool
	lastHeartbeat        *busv1.Up
	lastAnswer           *busv1.Down
}

func (w *world) host(name string) *host {
	for _, h := range w.hosts {
		if h.name == name {
			return h
		}
	}
	h := &host{
		world:   w,
		name:    name,
		cluster: clusterOf(name),
		journal: map[uint64]*busv1.JournalEntry{},
		pieces:  map[string]*busv1.Piece{},
		reports: map[string]*logv1.Report{},
	}
	w.hosts = append(w.hosts, h)
	return h
}

func (w *world) startAgent(name string) {
	h := w.host(name)
	h.runs++
	cfg := protocol.AgentConfig{
		Self:      &logv1.Agent{Id: name, Run: h.runs},
		Origin:    h.origin,
		Inventory: protocol.Inventory(h.cluster),
		Abilities: ability.Simulated.Message(),
	}
	for _, job := range slices.Sorted(maps.Keys(h.journal)) {
		cfg.Journal = append(cfg.Journal, h.journal[job])
	}
	send := func(up *busv1.Up) { w.sendUp(h, up) }
	h.agent = loop.NewAgent(loop.AgentConfig{AgentConfig: cfg, Backend: h, Write: h.write, Send: send, Log: discard})
	h.step()
}

func (h *host) step() {
	w := h.world
	w.elapsed += time.Nanosecond
	require.NoError(w.t, h.agent.Step(start.Add(w.elapsed), w.elapsed))
}

func (h *host) receive(down *busv1.Down) {
	if h.agent != nil {
		h.agent.Receive(down)
		h.step()
	}
}

func (h *host) tick() {
	for _, job := range slices.Sorted(maps.Keys(h.pieces)) {
		lease := time.Duration(h.pieces[job].GetLeaseNanos())
		isRunning := h.reports[job].GetProgress() == logv1.Progress_Running
		if isRunning && lease > 0 && h.world.elapsed >= h.inTouch+lease {
			h.world.record(h.name+" backend", "the lease of "+describePiece(h.pieces[job])+" runs out, and its pods stop")
			h.observe(job, logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_ClusterLost})
		}
	}
	if h.agent != nil {
		h.agent.Tick(true)
		h.step()
	}
}

// report has the backend say that a job's piece is prepared or running, or how it has ended.
func (h *host) report(job, word string) {
	require.Contains(h.world.t, h.pieces, job, "%s has no such piece", h.name)
	switch word {
	case "prepared":
		h.observe(job, logv1.Progress_Prepared, nil)
	case "running":
		require.Contains(h.world.t, h.journal, h.pieces[job].GetJob(), "%s has not started %s", h.name, job)
		h.observe(job, logv1.Progress_Running, nil)
	case "refused":
		h.observe(job, logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Refused})
	case "completed":
		h.observe(job, logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Completed})
	case "stopped":
		h.observe(job, logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Stopped})
	}
}

func (h *host) observe(job string, progress logv1.Progress, outcome *logv1.Outcome) {
	h.reports[job] = h.pieces[job].Report(progress, outcome)
	if h.agent != nil {
		h.agent.Observe(h.reports[job])
		h.step()
	}
}

func (h *host) write(effects protocol.Effects) error {
	say := func(what string) { h.world.record(h.name+" journal", what) }
	if effects.Pin != nil {
		h.origin = effects.Pin
		say("pin federation " + effects.Pin.GetFederation())
	}
	for _, entry := range effects.Save {
		h.journal[entry.GetPiece().GetJob()] = entry
		say("save " + describeReport(h.world, entry.GetReport()))
	}
	for _, job := range effects.Forget {
		delete(h.journal, job)
		say("forget " + h.world.jobName(job))
	}
	return nil
}

func (h *host) say(order string, piece *busv1.Piece) {
	h.world.record(h.name+" backend", order+" "+describePiece(piece))
}

func (h *host) Prepare(piece *busv1.Piece) {
	h.pieces[piece.GetJobName()] = piece
	delete(h.reports, piece.GetJobName())
	h.say("prepare", piece)
}

func (h *host) Touch(at time.Duration) error {
	h.inTouch = at
	return nil
}

func (h *host) Start(piece *busv1.Piece)           { h.say("start", piece) }
func (h *host) Stop(piece *busv1.Piece)            { h.say("stop", piece) }
func (h *host) Adopt(entry *busv1.JournalEntry)    { h.say("adopt", entry.GetPiece()) }
func (h *host) Forget(uint64)                      {}
func (h *host) Remains() ([]*busv1.Remains, error) { return nil, nil }
func (h *host) Prune(uint64) error                 { return nil }
