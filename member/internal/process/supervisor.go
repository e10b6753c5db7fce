package process

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
)

// A program that is run under this name is a supervisor. Its argument is an account's ids, and its standard input the socket to its agent.
const supervisorName = "muster-supervisor"

func init() { //nolint:gochecknoinits // So any program that holds an agent, a test included, can be its supervisor.
	if len(os.Args) < 2 || os.Args[0] != supervisorName {
		return
	}
	if err := runSupervisor(os.Args[1:]); err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// A supervisor is the parent of many pods that one run of an agent starts. To start the program anew for each piece would cost
// many times what a short pod does, and megabytes for as long as that runs.
type supervisor struct {
	user    *syscall.Credential // whom the pods run as, or nil for the supervisor's own user
	orphans *orphans
	// sessions counts those of all its pieces.
	sessions atomic.Int32
	// shutDown is closed at the first signal from the host.
	shutDown <-chan struct{}
}

// runSupervisor returns when no more pieces can come, and the last has ended. It must run on the program's first thread.
func runSupervisor(args []string) error {
	user, err := parseCredential(args[len(args)-1])
	if err != nil {
		return err
	}
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	sv := &supervisor{user: user, orphans: adoptOrphans(), shutDown: signalled.Done()}
	result := make(chan error, 1)
	go func() {
		if len(args) == 1 {
			result <- sv.serveAgent(signalled)
			return
		}
		// An agent of the first release may still run when its program is replaced. It starts a supervisor for each piece, which gets
		// the piece's directory before the ids, and the control FIFO as its standard input.
		result <- sv.supervise(pieceDirAt(args[0]), readOrders(os.Stdin), func(uint64) {})
	}()
	return sv.orphans.collectUntil(result)
}

// serveAgent supervises the pieces that the agent hands over, until that has gone or the context has ended.
func (sv *supervisor) serveAgent(ctx context.Context) error {
	agent, err := unixConn(os.Stdin)
	if err != nil {
		return err
	}
	defer agent.Close()
	defer context.AfterFunc(ctx, func() { _ = agent.CloseRead() })() // The agent starts another supervisor for its next piece.
	var pieces sync.WaitGroup
	defer pieces.Wait()
	tellAgent := func(job uint64) { _ = binary.Write(agent, binary.BigEndian, job) } // An agent that misses this sees the report later.
	for {
		control, err := receiveFile(agent)
		if errors.Is(err, errNoFile) {
			continue // The agent finds that piece without a supervisor.
		}
		if err != nil {
			return nil //nolint:nilerr // That is how a supervisor learns that its agent has gone.
		}
		pieces.Go(func() {
			defer control.Close()
			var dir string
			orders := readOrders(control)
			orders.Scan()
			if _, err := fmt.Sscanf(orders.Text(), orderRun, &dir); err == nil {
				_ = sv.supervise(pieceDirAt(dir), orders, tellAgent) // Without a last report, the agent takes the piece for lost.
			}
		})
	}
}

func unixConn(file *os.File) (*net.UnixConn, error) {
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil //nolint:forcetypeassert // It is one end of a pair of Unix sockets.
}

// errNoFile means that a message came without its file, as it does if this process may open no more.
var errNoFile = errors.New("no file came")

// receiveFile is the other end of sendFile.
func receiveFile(conn *net.UnixConn) (*os.File, error) {
	const bytesOfDescriptor = 4
	rights := make([]byte, syscall.CmsgSpace(bytesOfDescriptor))
	n, rightsLength, _, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil || n == 0 {
		return nil, errors.Join(net.ErrClosed, err)
	}
	messages, err := syscall.ParseSocketControlMessage(rights[:rightsLength])
	if err != nil || len(messages) != 1 {
		return nil, errNoFile
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(descriptors) != 1 {
		return nil, errNoFile
	}
	return os.NewFile(uintptr(descriptors[0]), controlFile), nil
}
