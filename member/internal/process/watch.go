package process

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A pieceDir holds these files too.
type pieceDir struct{ pod.Dir }

const (
	reportFile  = "report"  // the supervisor's latest logv1.Report
	controlFile = "control" // a FIFO of orders, which has a reader exactly while the supervisor lives
)

// The orders that a supervisor takes.
const (
	noOrder       = ""
	orderStop     = "s"
	orderShutDown = "d"
)

// launch starts a supervisor, and returns a channel that is closed when that has exited.
func (d pieceDir) launch(piece *busv1.Piece, as account) (<-chan struct{}, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(d.Create(piece), syscall.Mkfifo(d.Path(controlFile), 0o600)); err != nil {
		return nil, err
	}
	// The supervisor inherits the open FIFO, so there is no moment at which it lives and seems not to.
	control, err := os.OpenFile(d.Path(controlFile), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	cmd := &exec.Cmd{
		Path: self, Args: []string{supervisorName, string(d.Dir), as.ids}, Env: append(inherited(), as.env...), Stdin: control,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // its report says how it went
		close(exited)
	}()
	return exited, nil
}

// tell sends the supervisor an order, and reports whether it may still live.
func (d pieceDir) tell(order string) bool {
	control, err := os.OpenFile(d.Path(controlFile), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return !errors.Is(err, syscall.ENXIO) && !errors.Is(err, syscall.ENOENT)
	}
	defer control.Close()
	_, err = control.WriteString(order)
	return !errors.Is(err, syscall.EPIPE)
}

// watch passes on a supervisor's reports until the piece is gone. A new piece is looked at more often than an old one.
func (b *Backend) watch(piece *busv1.Piece, exited <-chan struct{}) {
	const shortest, longest = 2 * time.Millisecond, 200 * time.Millisecond
	dir, told := b.dir(piece.GetJob(), piece.GetAttempt()), logv1.Progress_Prepared
	for pause := shortest; ; pause = min(pause+pause/4, longest) {
		alive, report := dir.tell(noOrder), new(logv1.Report)
		_ = dir.Read(reportFile, report) // there may be none yet
		switch outcome := report.GetOutcome(); {
		case !alive && report.GetProgress() != logv1.Progress_Gone:
			markOf(piece).sweep()
			if outcome == nil {
				outcome = &logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "its pods in cluster " + piece.GetCluster() + " lost their supervisor"}
			}
			fallthrough
		case report.GetProgress() == logv1.Progress_Gone:
			b.mu.Lock()
			defer b.mu.Unlock()
			b.release(piece, outcome)
			return
		case report.GetProgress() > told:
			told = report.GetProgress()
			b.Report(report)
		}
		select {
		case <-time.After(pause):
		case <-exited:
			exited = nil
		case <-b.closed:
			return
		}
	}
}
