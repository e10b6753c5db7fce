package raftstore

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

type dialFunc = func(context.Context, Server) (net.Conn, error)

// streams is a raft.StreamLayer whose connections come from the Store's caller. It is also its own net.Addr.
type streams struct {
	self     Server
	dial     dialFunc
	accepted chan net.Conn
	closed   chan struct{}
}

func (s *streams) Dial(target raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.dial(ctx, serverAt(target))
}

// deliver gives Accept a connection that a peer has dialled. After Close, it closes the connection instead.
func (s *streams) deliver(conn net.Conn) {
	select {
	case s.accepted <- conn:
	case <-s.closed:
		_ = conn.Close()
	}
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *streams) Close() error {
	close(s.closed)
	return nil
}

func (s *streams) Addr() net.Addr  { return s }
func (s *streams) Network() string { return "raft" }
func (s *streams) String() string  { return string(s.self.target()) }
