package protocol

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A held piece is one that the backend knows of, or whose result the log does not.
type held struct {
	piece  *busv1.Piece
	report *logv1.Report // the backend's latest, if any
	// started is when it was told to start, or 0. Exactly the pieces that were are in the journal.
	started         int64
	stopping, stray bool
}

func (h *held) gone() bool { return h.report.GetProgress() == logv1.Progress_Gone }

func (h *held) is(piece *busv1.Piece) bool {
	return piece != nil && !h.stray && piece.GetAttempt() == h.piece.GetAttempt() && piece.GetPlaced() == h.piece.GetPlaced()
}

// isNews reports whether the piece has come further than its entry in the set shows.
func (h *held) isNews(piece *busv1.Piece) bool {
	return h.is(piece) && h.report.GetProgress() > piece.GetProgress()
}

// Observe takes the backend's word on a piece.
func (a *Agent) Observe(report *logv1.Report) {
	h := a.held[report.GetJob()]
	if h == nil || h.piece.GetAttempt() != report.GetAttempt() || report.GetProgress() <= h.report.GetProgress() {
		return
	}
	h.report, a.dirty[report.GetJob()] = report, true
	if h.started != 0 && report.GetProgress() >= logv1.Progress_Failing {
		a.save(h)
	}
	a.tell(h)
}

func (a *Agent) save(h *held) {
	a.next.Save = append(a.next.Save, &busv1.JournalEntry{Piece: h.piece, Report: h.report, Started: h.started})
}

func (a *Agent) tell(h *held) {
	if h.isNews(a.set[h.piece.GetJob()]) {
		a.news = append(a.news, h.report)
	}
}

// dropStray stops a job's piece if it has left the set, and forgets it once it is gone.
func (a *Agent) dropStray(job uint64) {
	h := a.held[job]
	if h == nil || h.is(a.set[job]) {
		return
	}
	if !h.stray {
		h.stray = true
		a.strays++
	}
	if !h.gone() {
		a.stop(h)
		return
	}
	a.strays--
	delete(a.held, job)
	if h.started != 0 {
		a.next.Forget = append(a.next.Forget, job)
	}
}

func (a *Agent) stop(h *held) {
	if !h.stopping && !h.gone() {
		h.stopping = true
		a.next.Stop = append(a.next.Stop, h.piece)
	}
}

// mayPrepare holds new pieces back while strays still use the room that the ledger has given away, and while the set
// may not show yet what an earlier run has prepared.
func (a *Agent) mayPrepare() bool {
	return a.strays == 0 && a.Role() == busv1.Ack_Serving && !a.behind()
}

// obey carries out the set's order for a job.
func (a *Agent) obey(job uint64, now time.Time) {
	piece, h := a.set[job], a.held[job]
	switch {
	case piece == nil:
	case h == nil && piece.GetProgress() > logv1.Progress_Assigned:
		// An earlier run prepared it, and would have put it in the journal before starting it. Or it has ended since the
		// backup that the brokers were restored from. So nothing runs, and what was held for it is held no more.
		lost := &logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "the agent of cluster " + piece.GetCluster() + " has no record of its pods"}
		a.held[job] = &held{piece: piece, report: piece.Report(logv1.Progress_Gone, lost)}
		a.tell(a.held[job])
	case h == nil && a.mayPrepare():
		a.held[job] = &held{piece: piece}
		a.next.Prepare = append(a.next.Prepare, piece)
	case h == nil || h.stray:
		a.waiting[job] = true
	case piece.GetOrder() == busv1.Piece_Stop:
		a.stop(h)
	case piece.GetOrder() == busv1.Piece_Start && h.started == 0 && !h.gone() && proto.Equal(piece.GetPreparedBy(), a.cfg.Self):
		h.piece, h.started = piece, now.UnixNano()
		a.save(h)
		a.next.Start = append(a.next.Start, piece)
		a.kept, a.started = append(a.kept, job), a.started+1
	}
}
