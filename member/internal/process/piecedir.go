package process

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
)

// A pieceDir is a piece's directory, with the two files by which the agent and the supervisor talk.
type pieceDir struct{ pod.Dir }

func pieceDirAt(path string) pieceDir { return pieceDir{pod.Dir(path)} }

const (
	reportFile  = "report"  // the supervisor's latest logv1.Report
	controlFile = "control" // a FIFO of orders, which has a reader exactly while the piece is supervised
)

// The orders that a supervisor takes from the FIFO. One that the first release has started reads only the first letter.
const (
	orderRun      = "r %q\n" // This comes first, and names the piece's directory.
	orderStop     = "s %d\n" // The brokers want the piece stopped, with a grace period of so many nanoseconds.
	orderShutDown = "d\n"    // The agent is ending, and takes its pods with it.
	orderConnect  = "c %q\n" // A session waits at this socket. Only a supervisor whose piece has TakesSessions knows this order.
)

// launch makes the directory, and hands the piece to the supervisor.
func (d pieceDir) launch(piece *busv1.Piece, supervisor *link) error {
	createErr := d.Create(piece)
	fifoErr := syscall.Mkfifo(d.Path(controlFile), 0o600)
	if err := errors.Join(createErr, fifoErr); err != nil {
		return err
	}
	// The supervisor gets the open FIFO, so there is no moment at which it has the piece and seems not to.
	control, err := os.OpenFile(d.Path(controlFile), os.O_RDWR|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer control.Close()
	if _, err := fmt.Fprintf(control, orderRun, d.Dir); err != nil {
		return err
	}
	return supervisor.handOver(control)
}

// send gives the supervisor an order, if the supervisor is there to take it.
func (d pieceDir) send(order string) {
	_ = d.writeControl(order) // The watcher notices a supervisor that is gone.
}

// supervisorIsGone reports whether the FIFO is known to have no reader. Any other error proves nothing.
func (d pieceDir) supervisorIsGone() bool {
	err := d.writeControl("")
	return errors.Is(err, syscall.ENXIO) || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EPIPE)
}

// writeControl writes to the FIFO without waiting for a reader.
func (d pieceDir) writeControl(text string) error {
	control, err := os.OpenFile(d.Path(controlFile), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer control.Close()
	_, err = control.WriteString(text)
	return err
}
