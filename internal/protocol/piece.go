package protocol

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A localPiece is one that the backend knows of, or whose result the log does not.
type localPiece struct {
	piece *busv1.Piece
	// report is the backend's latest, or nil.
	report *logv1.Report
	// started is when the backend was told to start the piece, or 0. The journal has exactly the started pieces.
	started int64
	// isStopping is true once the backend was told to stop the piece, and isStray once the piece has left the set.
	isStopping, isStray bool
	// grace is the grace period, in nanoseconds, with which the backend was last told to stop the piece.
	grace int64
}

func (p *localPiece) wasStarted() bool { return p.started != 0 }

func (p *localPiece) isGone() bool { return p.report.GetProgress() == logv1.Progress_Gone }

// is reports whether an entry of the set, which may be nil, stands for this piece.
func (p *localPiece) is(wanted *busv1.Piece) bool {
	if wanted == nil || p.isStray {
		return false
	}
	return wanted.GetAttempt() == p.piece.GetAttempt() && wanted.GetPlaced() == p.piece.GetPlaced()
}

// isAheadOf reports whether the piece has come further than its entry in the set shows.
func (p *localPiece) isAheadOf(wanted *busv1.Piece) bool {
	return p.is(wanted) && isAhead(p.report, wanted)
}

// A progress is how far a piece has come, by a report or by the set.
type progress interface {
	GetProgress() logv1.Progress
	GetCompletedSets() uint32
}

func isAhead(a, b progress) bool {
	return a.GetProgress() > b.GetProgress() || a.GetProgress() == b.GetProgress() && a.GetCompletedSets()&^b.GetCompletedSets() != 0
}

// isPrepared reports whether the log knows that some run has prepared an entry of the set, which may be nil.
func isPrepared(wanted *busv1.Piece) bool { return wanted.GetProgress() > logv1.Progress_Assigned }

// Observe takes the backend's word on a piece.
func (a *Agent) Observe(report *logv1.Report) {
	local := a.pieces[report.GetJob()]
	if local == nil || local.piece.GetAttempt() != report.GetAttempt() {
		return
	}
	if !isAhead(report, local.report) {
		return
	}
	if earlier := local.report.GetCompletedSets(); earlier&^report.GetCompletedSets() != 0 {
		report = proto.CloneOf(report)
		report.CompletedSets |= earlier
	}
	local.report = report
	a.changed[report.GetJob()] = true
	if hasResult := report.GetProgress() >= logv1.Progress_Failing || report.GetCompletedSets() != 0; hasResult && local.wasStarted() {
		a.save(local)
	}
	a.tellLeader(local)
}

func (a *Agent) save(local *localPiece) {
	entry := &busv1.JournalEntry{Piece: local.piece, Report: local.report, Started: local.started}
	a.effects.Save = append(a.effects.Save, entry)
}

func (a *Agent) tellLeader(local *localPiece) {
	if local.isAheadOf(a.history.set[local.piece.GetJob()]) {
		a.news = append(a.news, local.report)
	}
}

// reconcile brings the pieces of the jobs that have changed in line with the set.
func (a *Agent) reconcile(now time.Time) {
	for _, job := range slices.Sorted(maps.Keys(a.changed)) {
		a.dropIfStray(job)
	}
	if a.mayPrepare() {
		maps.Copy(a.changed, a.deferred)
		clear(a.deferred)
	}
	for _, job := range slices.Sorted(maps.Keys(a.changed)) {
		if wanted := a.history.set[job]; wanted != nil {
			a.obey(wanted, now)
		}
	}
	clear(a.changed)
}

// dropIfStray stops a job's piece if it has left the set, and forgets it once it is gone.
func (a *Agent) dropIfStray(job uint64) {
	local := a.pieces[job]
	if local == nil || local.is(a.history.set[job]) {
		return
	}
	if !local.isStray {
		local.isStray = true
		a.strays++
	}
	if !local.isGone() {
		a.stop(local, local.piece)
		return
	}
	a.strays--
	delete(a.pieces, job)
	if local.wasStarted() {
		a.effects.Forget = append(a.effects.Forget, job)
	}
}

// mayPrepare holds new pieces back while strays still use the room that the ledger has given away, and while the set
// may not show yet what an earlier run has prepared.
func (a *Agent) mayPrepare() bool {
	return a.strays == 0 && a.Role() == busv1.Ack_Serving && !a.history.isBehind()
}

// obey carries out the order in an entry of the set.
func (a *Agent) obey(wanted *busv1.Piece, now time.Time) {
	local := a.pieces[wanted.GetJob()]
	switch {
	case local == nil && isPrepared(wanted):
		a.reportLost(wanted)
	case local == nil && a.mayPrepare():
		a.prepare(wanted)
	case local == nil || local.isStray:
		a.deferred[wanted.GetJob()] = true
	case wanted.GetOrder() == busv1.Piece_Stop:
		a.stop(local, wanted)
	case wanted.GetOrder() == busv1.Piece_Start && a.mayStart(local, wanted):
		a.start(local, wanted, now)
	}
}

// reportLost is for a piece that the log calls prepared and the agent does not know. Either an earlier run prepared it,
// and would have put it in the journal before starting it. Or it has ended since the backup that the brokers were
// restored from. So nothing of it runs.
func (a *Agent) reportLost(wanted *busv1.Piece) {
	outcome := &logv1.Outcome{
		Reason:  logv1.Outcome_Lost,
		Message: "the agent of cluster " + wanted.GetCluster() + " has no record of its pods",
	}
	local := &localPiece{piece: wanted, report: wanted.Report(logv1.Progress_Gone, outcome)}
	a.pieces[wanted.GetJob()] = local
	a.tellLeader(local)
}

func (a *Agent) prepare(wanted *busv1.Piece) {
	a.pieces[wanted.GetJob()] = &localPiece{piece: wanted}
	a.effects.Prepare = append(a.effects.Prepare, wanted)
}

// mayStart lets only the run that prepared a piece start it, and only once.
func (a *Agent) mayStart(local *localPiece, wanted *busv1.Piece) bool {
	return !local.wasStarted() && !local.isGone() && proto.Equal(wanted.GetPreparedBy(), a.self)
}

func (a *Agent) start(local *localPiece, wanted *busv1.Piece, now time.Time) {
	local.piece = wanted
	local.started = now.UnixNano()
	a.save(local)
	a.effects.Start = append(a.effects.Start, wanted)
	a.outputs.add(wanted.GetJob())
}

// stop has the backend stop a piece with the grace period of an order. It tells the backend again if that has been cut since.
func (a *Agent) stop(local *localPiece, order *busv1.Piece) {
	isNews := !local.isStopping || order.GetGraceNanos() < local.grace
	if isNews && !local.isGone() {
		local.isStopping, local.grace = true, order.GetGraceNanos()
		a.effects.Stop = append(a.effects.Stop, order)
	}
}
