// Package replica keeps a federation's state in the Raft log.
package replica

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/storage/raftstore"
)

// Replica is this broker's copy of the state.
type Replica struct {
	*raftstore.Store[Result]
	// View shows every command for which Commit has returned.
	View *latest.Value[*federation.View]
	// Digest is that of the latest checkpoint for which one is ready.
	Digest *latest.Value[Digest]
}

// Term is a time during which a Replica knows of one leader, or of none.
type Term = raftstore.Term[Result]

// Result is what became of one command.
type Result struct {
	Applied []*musterv1.Applied
	Refusal error
}

// Open opens or makes a Replica. Its View catches up with the log once there is a leader.
func Open(cfg raftstore.Config) (*Replica, error) {
	m := newMachine()
	store, err := raftstore.Open(cfg, m)
	if err != nil {
		return nil, err
	}
	return &Replica{Store: store, View: m.view, Digest: m.digests.latest}, nil
}

// Writer is a Term in which this broker leads, with its clock.
type Writer struct {
	*Term
	// Now fails if the clock is not fit to lead by.
	Now func() (time.Time, error)
}

// Commit stamps commands with the time, and returns once they are on disk and applied.
func (w Writer) Commit(ctx context.Context, commands ...*logv1.Command) ([]Result, error) {
	if len(commands) == 0 {
		return nil, nil
	}
	now, err := w.Now()
	if err != nil {
		return nil, err
	}
	encoded := make([][]byte, len(commands))
	for i, command := range commands {
		command.Time = now.UnixNano()
		encoded[i], err = proto.Marshal(command)
		if err != nil {
			return nil, err
		}
	}
	return w.Propose(ctx, encoded...)
}

// Status makes an error of the log's into one that tells a caller to try again. It leaves a gRPC status as it is.
func Status(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	return cause.LogFailed.Err(cause.Args{"problem": err})
}

// Backup writes a backup of a View.
func Backup(w io.Writer, view *federation.View) error {
	return raftstore.WriteBackup(w, snapshot(view))
}

// Restore makes the data directory of a broker that starts from a backup: alone, in a new epoch, and paused. A function
// restores what follows the state in the reader. Until that is done, the directory is of no use to a broker.
func Restore(backup *bufio.Reader, dir string, restoreRest func(*federation.View) error) error {
	m := newMachine()
	if err := raftstore.ReadBackup(backup, m); err != nil {
		return fmt.Errorf("cannot read the backup: %w", err)
	}
	restore := &logv1.Command{Time: time.Now().UnixNano(), Op: &logv1.Command_Restore{Restore: new(logv1.Restore)}}
	if _, err := m.state.Apply(restore); err != nil {
		return err
	}
	return raftstore.Seed(dir, func(w io.Writer) error {
		if err := m.Snapshot()(w); err != nil {
			return err
		}
		return restoreRest(m.state.View())
	})
}
