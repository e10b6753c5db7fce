package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/proto/peerv1"
	"github.com/muster-sched/muster/storage/raftstore"
	"github.com/muster-sched/muster/storage/registry"
)

const (
	helloInterval = 500 * time.Millisecond
	// A broker that is out of touch for this long says so.
	complainAfter = 5 * time.Second
)

// ErrDiverged ends a Greeter whose broker's digest was outvoted.
var ErrDiverged = errors.New("this broker's state differs from the other brokers'")

// Greeter keeps the leader informed of this broker.
type Greeter struct {
	Dialer
	Replica *replica.Replica
	Bus     *bus.Conn
	// Founders is how many empty brokers it takes to found a federation.
	Founders int
	// Supports is the highest feature level that this broker supports.
	Supports uint32
	Log      *slog.Logger
	// Answered gets each answer of the leader's, or nil when there is none.
	Answered func(*peerv1.HelloResponse) error

	conns map[string]*grpc.ClientConn
}

// Run greets until ctx ends, or it turns out that the broker has no place in the federation.
func (g *Greeter) Run(ctx context.Context) error {
	g.conns = map[string]*grpc.ClientConn{}
	defer func() {
		for address := range g.conns {
			g.hangUp(address)
		}
	}()
	// A broker with a log can do without etcd. An empty one that cannot reach it was likely given the wrong address.
	if !g.joined() {
		if _, err := g.Registry.Brokers(ctx); err != nil {
			return err
		}
	}
	self := g.Replica.Self()
	registered := make(chan struct{})
	ctx, cancel := context.WithCancel(ctx)
	defer func() { cancel(); <-registered }()
	go func() {
		defer close(registered)
		g.Registry.Register(ctx, registry.Broker{ID: self.ID, Address: self.Address}, g.joined)
	}()

	for heard := time.Now(); ctx.Err() == nil; {
		term, endTerm := g.Replica.Term().Bind(ctx)
		response, err := g.greet(term)
		if response.GetDiverged() {
			endTerm()
			return ErrDiverged
		}
		if response.GetUnreached() {
			response, err = nil, fmt.Errorf("the leader cannot reach it at %s; check --advertise", self.Address)
		}
		pause := helloInterval
		switch code := status.Code(err); {
		case code == codes.FailedPrecondition:
			endTerm()
			return fmt.Errorf("the other brokers refuse this one: %s", status.Convert(err).Message())
		case code == codes.Unauthenticated && !g.joined():
			endTerm()
			return errors.New("the other brokers have another secret; give all the same --secret-file")
		case err == nil:
			heard = time.Now()
		case time.Since(heard) > complainAfter:
			heard = time.Now()
			g.Log.Warn("this broker is not in touch with a leader", "cause", status.Convert(err).Message())
		}
		if !response.GetVoter() {
			pause /= 5
		}
		err = g.Answered(response)
		select {
		case <-time.After(pause):
		case <-term.Done():
		}
		if endTerm(); err != nil {
			return err
		}
	}
	return nil
}

func (g *Greeter) joined() bool { return len(g.Replica.Servers()) > 0 }

// greet says hello to the leader if it is known, and otherwise to any broker that may know it.
func (g *Greeter) greet(ctx context.Context) (*peerv1.HelloResponse, error) {
	if leader := g.Replica.Term().Leader; leader.ID != "" {
		return g.hello(ctx, leader.Address)
	}
	if !g.joined() {
		if err := g.found(ctx); err != nil {
			return nil, err
		}
	}
	servers := g.Replica.Servers()
	lookUp, cancel := context.WithTimeout(ctx, helloInterval)
	defer cancel()
	listed, _ := g.Registry.Brokers(lookUp)
	for _, broker := range listed {
		servers = append(servers, raftstore.Server{Address: broker.Address})
	}
	var err error
	for _, server := range servers {
		if server.Address != g.Replica.Self().Address {
			var response *peerv1.HelloResponse
			if response, err = g.hello(ctx, server.Address); slices.Contains([]codes.Code{codes.OK, codes.FailedPrecondition, codes.Unauthenticated}, status.Code(err)) {
				return response, err
			}
		}
	}
	switch {
	case g.joined():
		return nil, cmp.Or(err, errors.New("no leader is elected"))
	case len(listed) < g.Founders:
		return nil, fmt.Errorf("it takes %d brokers to found a federation, and etcd lists %d; start the others", g.Founders, len(listed))
	}
	return nil, errors.Join(errors.New("a federation was founded in this etcd, and no leader of it answers; start its brokers, restore a backup, or use another etcd"), err)
}

// found bootstraps Raft if it falls to this broker.
func (g *Greeter) found(ctx context.Context) error {
	founders, err := g.Registry.Found(ctx, g.Replica.Self().ID, g.Founders)
	if len(founders) == 0 {
		return err
	}
	servers := []raftstore.Server{g.Replica.Self()}
	for _, broker := range founders {
		if broker.ID != servers[0].ID && len(servers) < g.Founders {
			servers = append(servers, raftstore.Server{ID: broker.ID, Address: broker.Address})
		}
	}
	return g.Replica.Bootstrap(servers)
}

func (g *Greeter) hello(ctx context.Context, address string) (*peerv1.HelloResponse, error) {
	if g.conns[address] == nil {
		conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return g.Link.Dial(ctx, address, "h2") }))
		if err != nil {
			return nil, err
		}
		g.conns[address] = conn
	}
	self := g.Replica.Self()
	novice := raftstore.Server{ID: self.ID, Address: self.Address}
	digest := g.Replica.Digest.Get()
	request := &peerv1.HelloRequest{
		Id: self.ID, Address: self.Address, Empty: !g.joined() || slices.Contains(g.Replica.Servers(), novice),
		Index: g.Replica.View.Get().Index(), Level: g.Supports, ReachesNats: g.Bus.Connected(),
		Checkpoint: digest.Index, Digest: digest.Sum[:],
	}
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+g.Token), 4*helloInterval)
	defer cancel()
	response, err := peerv1.NewPeerClient(g.conns[address]).Hello(ctx, request)
	if err != nil {
		g.hangUp(address) // a new connection has no back-off to wait out
	}
	return response, err
}

func (g *Greeter) hangUp(address string) {
	_ = g.conns[address].Close() // fails only the second time
	delete(g.conns, address)
}
