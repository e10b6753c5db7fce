package simulation

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A host runs an agent of a cluster, and that agent's pods.
type host struct {
	*world
	station
	cluster *musterv1.Cluster
	uptime  time.Duration // at the start of the simulation

	// On its disk.
	runs    uint64
	origin  *busv1.Origin
	journal map[uint64]*busv1.JournalEntry
	touch   time.Duration

	agent       *protocol.Agent // nil while it is down
	supervisors map[uint64]*supervisor
}

func (w *world) addHost(name string, cluster *musterv1.Cluster) {
	h := &host{
		world: w, station: newStation(name), cluster: cluster, uptime: w.between(time.Hour, 100*time.Hour),
		journal: map[uint64]*busv1.JournalEntry{}, supervisors: map[uint64]*supervisor{},
	}
	w.hosts = append(w.hosts, h)
	w.after(w.between(0, time.Second), h.start)
}

func (h *host) start() {
	if h.agent != nil {
		return
	}
	h.runs++
	cfg := protocol.AgentConfig{Self: &logv1.Agent{Id: h.name, Run: h.runs}, Origin: h.origin, Inventory: protocol.Inventory(h.cluster)}
	for _, job := range slices.Sorted(maps.Keys(h.journal)) {
		cfg.Journal = append(cfg.Journal, proto.CloneOf(h.journal[job]))
	}
	h.say("%s starts run %d", h.name, h.runs)
	agent := protocol.NewAgent(cfg)
	h.agent = agent
	h.every(protocol.TickInterval, func() bool {
		if h.agent == agent {
			agent.Tick(true) // as with no etcd, which would only allow fewer takeovers
			h.flush()
		}
		return h.agent == agent
	})
	h.flush()
}

// crash ends the agent, and leaves its pods.
func (h *host) crash() {
	h.say("%s crashes", h.name)
	h.agent = nil
	h.after(h.outage(), h.start)
}

func (h *host) losePower() {
	h.crash()
	for _, job := range slices.Sorted(maps.Keys(h.supervisors)) {
		h.supervisors[job].end(&logv1.Outcome{Reason: logv1.Outcome_Lost})
	}
}

func (h *host) receive(down *busv1.Down) {
	if h.agent != nil {
		h.agent.Receive(down)
		h.flush()
	}
}

// observe gives a report to the run that asked for it, if that is still there.
func (h *host) observe(agent *protocol.Agent, delay time.Duration, report *logv1.Report) {
	h.after(delay, func() {
		if agent != nil && h.agent == agent {
			agent.Observe(report)
			h.flush()
		}
	})
}

// flush carries out the agent's effects, and may crash between any two kinds.
func (h *host) flush() {
	e := h.agent.Flush(epoch.Add(h.now), h.uptime+h.now)
	busy := len(e.Save)+len(e.Forget)+len(e.Prepare)+len(e.Stop) > 0
	for _, step := range []func(protocol.Effects){h.write, h.tend, h.begin, h.tell} {
		if busy && h.strikes(0.003, "agent crashed halfway") {
			h.crash()
			return
		}
		step(e)
	}
}

func (h *host) write(e protocol.Effects) {
	if e.Pin != nil {
		h.origin = e.Pin
	}
	for _, entry := range e.Save {
		if h.broken != journalFirst {
			h.journal[entry.GetPiece().GetJob()] = proto.CloneOf(entry)
		}
	}
	for _, job := range e.Forget {
		delete(h.journal, job)
	}
}

func (h *host) tend(e protocol.Effects) {
	for _, entry := range e.Adopt {
		if s := h.supervisorOf(entry.GetPiece()); s != nil {
			s.watcher = h.agent
			h.observe(h.agent, h.moment(), s.report)
		} else {
			h.answer(entry.GetPiece(), logv1.Outcome_Lost)
		}
	}
	for _, piece := range e.Stop {
		if s := h.supervisorOf(piece); s != nil {
			s.stop(logv1.Outcome_Stopped)
		} else {
			h.answer(piece, logv1.Outcome_Stopped)
		}
	}
	if e.Touch != 0 {
		h.touch = e.Touch
	}
}

func (h *host) begin(e protocol.Effects) {
	for _, piece := range e.Prepare {
		switch {
		case h.strikes(0.03, "piece refused"):
			h.answer(piece, logv1.Outcome_Refused)
		case h.strikes(0.03, "piece stuck in preparing"):
		default:
			if h.observe(h.agent, h.moment(), piece.Report(logv1.Progress_Prepared, nil)); h.broken == twoPhases {
				h.supervise(piece)
			}
		}
	}
	for _, piece := range e.Start {
		if h.broken != twoPhases {
			h.supervise(piece)
		}
	}
}

func (h *host) tell(e protocol.Effects) {
	for _, b := range h.brokers {
		if t := b.term; t != nil && e.Up != nil {
			send(h.world, &h.station, &b.station, e.Up, func(up *busv1.Up) { t.receive(h.cluster.GetName(), up) })
		}
	}
}

// answer says that a piece without pods is gone.
func (h *host) answer(piece *busv1.Piece, reason logv1.Outcome_Reason) {
	h.observe(h.agent, h.moment(), piece.Report(logv1.Progress_Gone, &logv1.Outcome{Reason: reason}))
}
