package simulation

import (
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

var (
	firstReleaseAgent = feature("an agent of the first release, which states no abilities")
	crashHalfway      = fault("an agent crashes halfway through a step")
	diskFull          = fault("an agent cannot write its journal")
	pieceRefused      = fault("a piece is refused")
	nodeRefuses       = fault("a node refuses a pod")
	pieceStuck        = fault("a piece is stuck in preparing")
	agentRefused      = outcome("an agent is refused until the level has risen")
	outputPruned      = outcome("a pruned job's output is removed")
	podsAdopted       = outcome("an agent adopts running pods")

	errDiskFull = errors.New("the disk is full")
)

// A host runs an agent of a cluster, and that agent's pods.
type host struct {
	*world
	station
	site    *site
	uptime  time.Duration // at the start of the simulation
	address string        // on the bus, or empty until it has its credentials

	// These are on its disk.
	runs    uint64
	origin  *busv1.Origin
	journal map[uint64]*busv1.JournalEntry
	touch   time.Duration
	// supervisors has the latest of each job that has left output.
	supervisors map[uint64]*supervisor

	run *run // nil while the agent is down
}

// A run is the production loop of an agent, from its start to its crash, and is that loop's backend.
type run struct {
	*host
	began time.Duration
	loop  *loop.Agent
	// stated is nil for an agent of the first release.
	stated *logv1.Abilities
}

func (w *world) addHost(s *site, role string) {
	h := &host{
		world: w, station: newStation(s.doc.GetName() + "-" + role), site: s, uptime: w.between(time.Hour, 100*time.Hour),
		journal: map[uint64]*busv1.JournalEntry{}, supervisors: map[uint64]*supervisor{},
	}
	w.hosts, s.hosts = append(w.hosts, h), append(s.hosts, h)
}

// useKey starts the agent with a join file, unless it has that one already.
func (h *host) useKey(key string) {
	if address := bus.Address(h.site.doc.GetName(), key); address != h.address {
		h.address, h.run = address, nil
		h.after(h.between(0, time.Second), h.start)
	}
}

// start may take either version while the storm lasts, as in an upgrade that is rolled back.
func (h *host) start() {
	if h.run != nil || h.address == "" {
		return
	}
	h.runs++
	r := &run{host: h, began: h.now, stated: h.site.abilities.Message()}
	if h.now < storm && h.draws(0.2, firstReleaseAgent) {
		r.stated = nil
	}
	start := protocol.AgentConfig{
		Self: &logv1.Agent{Id: h.name, Run: h.runs}, Origin: h.origin, Inventory: h.site.stock(), Abilities: r.stated, Kept: slices.Sorted(maps.Keys(h.supervisors)),
	}
	for _, job := range slices.Sorted(maps.Keys(h.journal)) {
		start.Journal = append(start.Journal, proto.CloneOf(h.journal[job]))
	}
	h.say("%s starts run %d", h.name, h.runs)
	cfg := loop.AgentConfig{AgentConfig: start, Backend: r, Write: r.write, Send: r.send, Stock: h.site.stock, Joined: r.joined, Log: quiet}
	if r.stated != nil {
		cfg.CurrentAbilities = func() *logv1.Abilities { return h.site.abilities.Message() }
	}
	r.loop = loop.NewAgent(cfg)
	h.run = r
	h.every(protocol.TickInterval, func() bool {
		r.step(func() { r.loop.Tick(true) }) // as with no etcd, which would only allow fewer takeovers
		return r.isAlive()
	})
	r.step(func() {})
}

func (r *run) joined() {
	r.reachIf(r.site.keyed, clusterKeys)
	r.reachIf(r.stated == nil, firstReleaseAgent)
	r.reachIf(r.host != r.site.hosts[0], standbyAgent)
}

// crash ends the agent, and leaves its pods. A service manager starts it again.
func (h *host) crash() {
	h.say("%s crashes", h.name)
	h.run = nil
	h.after(max(h.outage(), time.Second), h.start)
}

func (h *host) losePower() {
	h.crash()
	for _, job := range slices.Sorted(maps.Keys(h.supervisors)) {
		h.supervisors[job].end(&logv1.Outcome{Reason: logv1.Outcome_Lost})
	}
}

func (h *host) receive(down *busv1.Down) {
	if r := h.run; r != nil {
		r.step(func() { r.loop.Receive(down) })
	}
}

func (r *run) isAlive() bool { return r != nil && r.run == r }

// step feeds the loop, and has it do what follows.
func (r *run) step(feed func()) {
	if !r.isAlive() {
		return
	}
	feed()
	if err := r.loop.Step(epoch.Add(r.now), r.uptime+r.now); err != nil && r.isAlive() {
		r.say("%s exits: %v", r.name, err)
		r.reachIf(!errors.Is(err, errDiskFull), agentRefused)
		r.crash()
	}
}

// report gives one to the run, if that is still there a moment later.
func (r *run) report(report *logv1.Report) {
	r.after(r.moment(), func() { r.step(func() { r.loop.Observe(report) }) })
}

// proceeds reports whether the run lives to do one more thing. After a crash, the rest of its step has no effect.
func (r *run) proceeds() bool {
	if r.isAlive() && r.strikes(0.005, crashHalfway) {
		r.crash()
	}
	return r.isAlive()
}

func (r *run) write(e protocol.Effects) error {
	if e.Pin == nil && len(e.Save)+len(e.Forget) == 0 || !r.proceeds() {
		return nil
	}
	if r.strikes(0.003, diskFull) {
		return errDiskFull
	}
	if e.Pin != nil {
		r.origin = e.Pin
	}
	for _, entry := range e.Save {
		r.journal[entry.GetPiece().GetJob()] = proto.CloneOf(entry)
	}
	for _, job := range e.Forget {
		delete(r.journal, job)
	}
	return nil
}

func (r *run) send(up *busv1.Up) {
	if !r.isAlive() || len(up.GetReports()) > 0 && !r.proceeds() {
		return
	}
	for _, b := range r.brokers {
		if t, address := b.term, r.address; t.isAlive() {
			send(r.world, &r.station, &b.station, up, func(up *busv1.Up) { t.receive(address, up) })
		}
	}
}

// requireAble fails if the run is told to start pods that it cannot run. It may well prepare such pods, if it has yet to
// hear that an abler agent has taken over: the log then ignores its reports.
func (r *run) requireAble(piece *busv1.Piece) {
	can := ability.Of(r.site.doc.GetBackend(), r.stated)
	for _, set := range piece.GetPodSets() {
		needs := ability.HostCommands
		if set.GetImage() != "" {
			needs = ability.Images
		}
		fields := set.GetKubernetes().GetFields()
		asksForMore := fields["serviceAccountName"] != nil || fields["volumes"] != nil
		if asksForMore || fields["affinity"] != nil {
			needs |= ability.PodOptions
		}
		if piece.GetTasks() > 0 {
			needs |= ability.Tasks
		}
		if set.GetEndsJob() {
			needs |= ability.Launchers
		}
		if piece.GetWorkdir() != "" {
			needs |= ability.Workdirs
		}
		if piece.GetInteractive() != "" {
			needs |= ability.Exec
		}
		if len(set.GetPods()) > 0 {
			r.reachIf(asksForMore && !can.Has(ability.Sandbox), allowedJob)
			r.require(can.Has(needs), "%s cannot run the pods of job %s", r.name, piece.GetJobName())
			r.reachIf(!ability.Assumed(r.site.doc.GetBackend()).Has(needs.Without(ability.PodOptions|ability.AnyBackend|ability.Workdirs|ability.Exec)), ownAbilities)
		}
	}
	r.reachIf(r.site.doc.GetBackend() != "simulated", otherBackends)
}

func (r *run) Prepare(piece *busv1.Piece) {
	if !r.proceeds() {
		return
	}
	if s := r.supervisorOf(piece); s != nil && s.report.GetProgress() == logv1.Progress_Gone {
		delete(r.supervisors, piece.GetJob()) // A restore has brought the attempt back, and it begins anew.
	}
	switch {
	case r.strikes(0.02, pieceRefused):
		r.reportGone(piece, logv1.Outcome_Refused)
	case r.strikes(0.02, nodeRefuses):
		r.report(piece.Report(logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Refused, Node: firstNode(piece)}))
	case r.strikes(0.03, pieceStuck):
	default:
		r.report(piece.Report(logv1.Progress_Prepared, nil))
	}
}

func firstNode(piece *busv1.Piece) string {
	sets := piece.GetPodSets()
	return sets[slices.IndexFunc(sets, func(set *busv1.PodSet) bool { return len(set.GetPods()) > 0 })].GetPods()[0].GetNode()
}

func (r *run) Start(piece *busv1.Piece) {
	if r.proceeds() {
		r.requireAble(piece)
		r.supervise(piece)
	}
}

func (r *run) Stop(piece *busv1.Piece) {
	if !r.proceeds() {
		return
	}
	if s := r.supervisorOf(piece); s != nil {
		mayCut := s.isRunning() || r.site.abilities.Has(ability.GraceCuts)
		s.stop(logv1.Outcome_Stopped)
		if mayCut {
			s.limitGrace(time.Duration(piece.GetGraceNanos()))
		}
	} else {
		r.reportGone(piece, logv1.Outcome_Stopped)
	}
}

func (r *run) Adopt(entry *busv1.JournalEntry) {
	if !r.proceeds() {
		return
	}
	if s := r.supervisorOf(entry.GetPiece()); s != nil {
		r.reachIf(s.isRunning(), podsAdopted)
		s.watcher = r
		r.report(s.report)
	} else {
		r.reportGone(entry.GetPiece(), logv1.Outcome_Lost)
	}
}

// reportGone is for a piece that has no pods.
func (r *run) reportGone(piece *busv1.Piece, reason logv1.Outcome_Reason) {
	r.report(piece.Report(logv1.Progress_Gone, &logv1.Outcome{Reason: reason}))
}

func (r *run) Forget(uint64) {}

func (r *run) Touch(at time.Duration) error {
	if r.isAlive() {
		r.touch = at
	}
	return nil
}

func (r *run) Remains() (remains []*busv1.Remains, _ error) {
	for _, job := range slices.Sorted(maps.Keys(r.supervisors)) {
		piece := r.supervisors[job].piece
		remains = append(remains, &busv1.Remains{Job: job, Attempt: piece.GetAttempt(), JobName: piece.GetJobName()})
	}
	return remains, nil
}

func (r *run) Prune(job uint64) error {
	if s := r.supervisors[job]; s != nil && r.proceeds() {
		r.require(!r.followsTheLog() || r.isGone(job), "%s removes the output of job %s, which is still there", r.name, s.piece.GetJobName())
		r.require(s.report.GetProgress() == logv1.Progress_Gone, "%s removes the output of job %s, whose pods run", r.name, s.piece.GetJobName())
		r.reach(outputPruned)
		delete(r.supervisors, job)
	}
	return nil
}

// followsTheLog reports whether the host has heard of the latest restore.
func (h *host) followsTheLog() bool {
	return h.origin.GetEpoch() == h.observer.View().Origin().GetEpoch()
}
