package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A command's children may keep its output open for ever, and write to it. So once the command has exited, its output is over when the
// reads have waited for outputLinger in all, or when as much has come as a pipe can hold.
const outputLinger, largestPipe = 500 * time.Millisecond, 1 << 20

// A console is the supervisor's end of a command's standard streams: three pipes, or one terminal.
type console struct {
	input, output *os.File
	errors        *os.File // nil with a terminal
	hasExited     atomic.Bool
}

// startOnConsole starts a command, on a terminal if that has a size.
func startOnConsole(cmd *exec.Cmd, m mark, size *musterv1.TerminalSize) (*console, error) {
	c := new(console)
	var (
		far []*os.File // the command's ends
		err error
	)
	if size != nil {
		far, err = c.openTerminal(size)
		cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = false, true, true
	} else {
		far, err = c.openPipes()
	}
	if err == nil {
		for _, file := range far {
			defer file.Close()
			handOver(file, cmd.SysProcAttr.Credential)
		}
		cmd.Stdin, cmd.Stdout, cmd.Stderr = far[0], far[1], far[2]
		err = startCommand(cmd, m)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *console) openPipes() ([]*os.File, error) {
	far, errs := make([]*os.File, 3), make([]error, 3)
	far[0], c.input, errs[0] = os.Pipe()
	c.output, far[1], errs[1] = os.Pipe()
	c.errors, far[2], errs[2] = os.Pipe()
	return far, errors.Join(errs...)
}

func (c *console) openTerminal(size *musterv1.TerminalSize) ([]*os.File, error) {
	near, far, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer near.Close()
	// The library's file blocks, so it would take no deadline, and a read would outlast Close.
	fd, err := unix.FcntlInt(near.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err = errors.Join(err, syscall.SetNonblock(fd, true)); err != nil {
		return nil, errors.Join(err, far.Close())
	}
	c.input = os.NewFile(uintptr(fd), near.Name())
	c.output = c.input
	c.resize(size)
	return []*os.File{far, far, far}, nil
}

// resize does nothing once the terminal is closed.
func (c *console) resize(size *musterv1.TerminalSize) {
	if raw, err := c.input.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.GetRows()), Col: uint16(size.GetColumns())})
		})
	}
}

// serve connects the console to a session, and copies the output to a log too. It returns at the end of the output.
func (c *console) serve(session *pod.Session, log io.Writer) {
	_ = session.Accept() // A user who has gone is noticed below.
	var copiers sync.WaitGroup
	if c.errors == nil {
		go session.Feed(c.input, nil, c.resize)
	} else {
		go session.Feed(c.input, func() { _ = c.input.Close() }, nil)
		copiers.Go(func() { c.copy(c.errors, session.Errors(), log) })
	}
	c.copy(c.output, session.Output(), log)
	copiers.Wait()
}

// copy reads to the end even if the user has gone or the disk is full, so that the command is not held up.
func (c *console) copy(from *os.File, to ...io.Writer) {
	buffer := make([]byte, musterv1.MaxSessionInput)
	var waited time.Duration
	for afterExit := 0; afterExit < largestPipe; {
		hasExited, began := c.hasExited.Load(), time.Now()
		if hasExited {
			_ = from.SetReadDeadline(began.Add(outputLinger - waited))
		}
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if hasExited {
			afterExit, waited = afterExit+n, waited+time.Since(began)
		}
		for _, w := range to {
			_, _ = w.Write(buffer[:n])
		}
	}
}

// noteExit has serve return soon.
func (c *console) noteExit() {
	c.hasExited.Store(true)
	for _, file := range []*os.File{c.output, c.errors} {
		_ = file.SetReadDeadline(time.Now().Add(outputLinger)) // The file may be nil.
	}
}

// close also hangs up a terminal.
func (c *console) close() {
	for _, file := range []*os.File{c.input, c.output, c.errors} {
		_ = file.Close() // It may be nil, or closed already.
	}
}
