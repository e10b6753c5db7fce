package process

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
)

// A pieceDir is a piece's directory, with the two files by which the agent and the supervisor talk.
type pieceDir struct{ pod.Dir }

const (
	reportFile  = "report"  // the supervisor's latest logv1.Report
	controlFile = "control" // a FIFO of orders, which has a reader exactly while the supervisor lives
)

// The orders that a supervisor takes from the FIFO. One that the first release has started reads only the first letter.
const (
	orderStop     = "s %d\n" // The brokers want the piece stopped, with a grace period of so many nanoseconds.
	orderShutDown = "d\n"    // The agent is ending, and takes its pods with it.
	orderConnect  = "c %q\n" // A session waits at this socket. Only a supervisor whose piece has TakesSessions knows this order.
)

// launchSupervisor makes the directory and starts a supervisor for it. The channel is closed when the supervisor has exited.
func (d pieceDir) launchSupervisor(piece *busv1.Piece, runAs account) (<-chan struct{}, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	createErr := d.Create(piece)
	fifoErr := syscall.Mkfifo(d.Path(controlFile), 0o600)
	if err := errors.Join(createErr, fifoErr); err != nil {
		return nil, err
	}
	// The supervisor inherits the open FIFO, so there is no moment at which it lives and seems not to.
	control, err := os.OpenFile(d.Path(controlFile), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	cmd := &exec.Cmd{
		Path:        self,
		Args:        []string{supervisorName, string(d.Dir), runAs.ids},
		Env:         append(inheritedEnvironment(), runAs.env...),
		Stdin:       control,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The supervisor's report says how it went.
		close(exited)
	}()
	return exited, nil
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
