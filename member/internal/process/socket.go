package process

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// This file has both ends of the socket that carries one session between the agent and a supervisor. The agent sends a PodSession and
// then SessionRequests, and the supervisor sends SessionReplies.

// A supervisor must take a session within this time.
const connectTimeout = 5 * time.Second

// Serve relays a session to its piece's supervisor.
func (b *Backend) Serve(ctx context.Context, session *pod.Session) error {
	dir := pieceDir{b.Of(session.Job, session.Attempt)}
	piece, err := dir.Piece()
	if err != nil || dir.supervisorIsGone() {
		return pod.ErrNotRunning
	}
	if !piece.GetTakesSessions() {
		return errors.New("the pod was started by an agent of an earlier version, and takes no session")
	}
	conn, err := dir.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := write(conn, &busv1.PodSession{Session: session.Session}); err != nil {
		return err
	}
	go func() {
		for request, err := session.Recv(); err == nil && write(conn, request) == nil; {
			request, err = session.Recv()
		}
	}()
	return relayReplies(bufio.NewReader(conn), session)
}

func relayReplies(replies *bufio.Reader, session *pod.Session) error {
	for {
		reply := new(busv1.SessionReply)
		switch err := protodelim.UnmarshalFrom(replies, reply); {
		case err != nil:
			return pod.ErrPodEnded
		case reply.GetEnd() != "":
			return errors.New(reply.GetEnd())
		case reply.End != nil:
			return nil
		case reply.GetResponse() != nil:
			if err := session.Send(reply.GetResponse()); err != nil {
				return err
			}
		}
	}
}

// connect has the supervisor dial a socket. That is not in the piece's directory, whose path may be too long for one.
func (d pieceDir) connect(ctx context.Context) (net.Conn, error) {
	folder, err := os.MkdirTemp("", "muster-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	socket := filepath.Join(folder, "s")
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	defer time.AfterFunc(connectTimeout, func() { _ = listener.Close() }).Stop()
	d.send(fmt.Sprintf(orderConnect, socket))
	conn, err := listener.Accept()
	if err != nil {
		return nil, pod.ErrNotRunning
	}
	return conn, nil
}

// write sends a message in one write, so that those of several goroutines do not mix.
func write(conn net.Conn, m proto.Message) error {
	data, err := proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(nil, uint64(proto.Size(m))), m)
	if err == nil {
		_, err = conn.Write(data)
	}
	return err
}

// A socketSession is a session at the supervisor's end.
type socketSession struct {
	*pod.Session
	conn net.Conn
	// life ends when the user has gone, or the session is closed.
	life context.Context //nolint:containedctx // It is the session's lifetime.
}

// dialSession hands on the session that waits at a socket. If that fails, or the piece is over, the agent gives up on it.
func dialSession(piece context.Context, socket string, sessions chan<- *socketSession) {
	life, end := context.WithCancel(piece)
	defer end()
	conn, err := new(net.Dialer).DialContext(life, "unix", socket)
	if err != nil {
		return
	}
	requests, open := bufio.NewReader(conn), new(busv1.PodSession)
	if protodelim.UnmarshalFrom(requests, open) != nil {
		_ = conn.Close()
		return
	}
	recv := func(request *musterv1.SessionRequest) error {
		err := protodelim.UnmarshalFrom(requests, request)
		if err != nil {
			end()
		}
		return err
	}
	send := func(response *musterv1.SessionResponse) error {
		return write(conn, &busv1.SessionReply{Response: response})
	}
	select {
	case sessions <- &socketSession{Session: pod.NewSession(open, recv, send), conn: conn, life: life}:
	case <-piece.Done():
		_ = conn.Close()
		return
	}
	// While a command reads none of its input, only a write shows that the agent has gone.
	for write(conn, new(busv1.SessionReply)) == nil {
		time.Sleep(time.Second)
	}
}

// close takes nil if nothing went wrong.
func (s *socketSession) close(err error) {
	problem := ""
	if err != nil {
		problem = strings.ToValidUTF8(err.Error(), "?")
	}
	_ = write(s.conn, &busv1.SessionReply{End: &problem}) // The agent may have gone.
	_ = s.conn.Close()
}
