// Package peer is a broker among brokers: it carries Raft between them, founds or joins their federation, compares its
// clock with theirs, and keeps the leader informed of itself.
//
// Raft shares the API's port, as an HTTP upgrade. So a broker has one address, and one door to guard.
package peer

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/storage/raftstore"
	"github.com/muster-sched/muster/storage/registry"
)

// RaftPath is followed by the id of the broker that the caller means, since another may have taken its address.
const RaftPath = "/raft/"

// Dialer connects Raft to other brokers.
type Dialer struct {
	Token    string
	Link     route.Link
	Registry *registry.Registry
}

// Dial returns a connection for Raft.
func (d Dialer) Dial(ctx context.Context, server raftstore.Server) (conn net.Conn, err error) {
	err = d.reach(ctx, server, func(ctx context.Context, address string) (err error) {
		conn, err = d.upgrade(ctx, server.ID, address)
		return err
	})
	return conn, err
}

// reach tries a broker at its address in the log, and then at the one in etcd: brokers that have all moved cannot log that.
func (d Dialer) reach(ctx context.Context, server raftstore.Server, try func(ctx context.Context, address string) error) error {
	first, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	err := try(first, server.Address)
	if err == nil {
		return nil
	}
	lookUp, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	brokers, _ := d.Registry.Brokers(lookUp)
	for _, broker := range brokers {
		if broker.ID == server.ID && broker.Address != server.Address {
			return try(ctx, broker.Address)
		}
	}
	return err
}

func (d Dialer) upgrade(ctx context.Context, id, address string) (net.Conn, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+RaftPath+id, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + d.Token}, "Connection": {"Upgrade"}, "Upgrade": {"raft"}}
	conn, err := d.Link.Dial(ctx, address, "http/1.1")
	if err != nil {
		return nil, err
	}
	keepOpen := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer keepOpen()
	_ = request.Write(conn) // the read fails too
	// The other end says nothing more until it is asked, so no byte is lost with this buffer.
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // The connection is the body.
	if err == nil && response.StatusCode != http.StatusSwitchingProtocols {
		err = fmt.Errorf("%s answers %s", address, response.Status)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// Raft returns the handler for RaftPath.
func Raft(state *replica.Replica) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != RaftPath+state.Self().ID {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Upgrade", "raft")
		w.WriteHeader(http.StatusSwitchingProtocols)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			state.Accept(conn)
		}
	})
}
