package process

import (
	"encoding/binary"
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A supervisor that takes no piece for this long gets no more.
const handOverTimeout = time.Second

// A link is the agent's end of the socket to its supervisor. The agent sends the control FIFO of each new piece, and the supervisor
// sends the job of each piece that has ended. Once the link is closed, the supervisor exits with its last piece.
type link struct {
	runAs account
	// ended is called from a goroutine of the link's own.
	ended func(job uint64)
	conn  *net.UnixConn // nil while there is no supervisor
	// started counts the supervisors, and so names the latest.
	started int
}

// handOver gives a piece to the supervisor, and starts one if there is none that takes it.
func (l *link) handOver(control *os.File) error {
	if l.conn != nil && sendFile(l.conn, control) == nil {
		return nil
	}
	l.close()
	if err := l.startSupervisor(); err != nil {
		return err
	}
	return sendFile(l.conn, control)
}

func (l *link) close() {
	if l.conn != nil {
		_ = l.conn.Close() // The supervisor may have gone.
		l.conn = nil
	}
}

func (l *link) startSupervisor() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	near, far, err := socketPair()
	if err != nil {
		return err
	}
	defer near.Close()
	defer far.Close()
	cmd := &exec.Cmd{
		Path:        self,
		Args:        []string{supervisorName, l.runAs.ids},
		Env:         append(inheritedEnvironment(), l.runAs.env...),
		Stdin:       far,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // The pieces' reports say how it went.
	conn, err := unixConn(near)
	if err != nil {
		return err
	}
	l.conn = conn
	l.started++
	go func() {
		for job := uint64(0); binary.Read(conn, binary.BigEndian, &job) == nil; {
			l.ended(job)
		}
	}()
	return nil
}

// socketPair returns two ends that no other child inherits.
func socketPair() (near, far *os.File, _ error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "supervisor"), os.NewFile(uintptr(ends[1]), "agent"), nil
}

// sendFile sends one byte with an open file. The file counts as open while it is on its way.
func sendFile(conn *net.UnixConn, file *os.File) error {
	raw, err := file.SyscallConn() // Fd would make the file block, for the receiver too.
	if err != nil {
		return err
	}
	sendErr := conn.SetWriteDeadline(time.Now().Add(handOverTimeout))
	err = raw.Control(func(descriptor uintptr) {
		if sendErr == nil {
			_, _, sendErr = conn.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(descriptor)), nil)
		}
	})
	return errors.Join(err, sendErr)
}
