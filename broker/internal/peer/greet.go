package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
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
	// LacksWorkdirs counts those that this broker has yet to copy.
	LacksWorkdirs func() int32
	// Answered gets each answer of the leader's, or nil when there is none.
	Answered func(*peerv1.HelloResponse) error

	conns map[string]*grpc.ClientConn // by address
	// warnAt says when to log that the hellos fail, unless one succeeds before.
	warnAt time.Time
}

// Run greets until ctx ends, or it turns out that the broker has no place in the federation.
func (g *Greeter) Run(ctx context.Context) error {
	g.conns = map[string]*grpc.ClientConn{}
	defer func() {
		for address := range g.conns {
			g.hangUp(address)
		}
	}()
	var registering sync.WaitGroup
	defer registering.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	self := g.Replica.Self()
	registering.Go(func() { g.Registry.Register(ctx, registry.Broker{ID: self.ID, Address: self.Address}, g.joined) })

	g.warnAt = time.Now().Add(complainAfter)
	for ctx.Err() == nil {
		if err := g.greetAndRest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// greetAndRest says hello once, and returns when the next is due. A new term makes that due at once.
func (g *Greeter) greetAndRest(ctx context.Context) error {
	ctx, cancel := g.Replica.Term().Bind(ctx)
	defer cancel()
	response, err := g.greet(ctx)
	if response.GetDiverged() {
		return ErrDiverged
	}
	if refusal := g.refusal(err); refusal != nil {
		return refusal
	}
	if response.GetUnreached() {
		response = nil
		err = fmt.Errorf("the leader cannot reach it at %s; check --advertise", g.Replica.Self().Address)
	}
	g.warnIfOutOfTouch(err)
	if err := g.Answered(response); err != nil {
		return err
	}

	pause := helloInterval
	if !response.GetVoter() {
		pause /= 5
	}
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return nil
}

// refusal returns why this broker has no place in the federation, if the error of a hello means that.
func (g *Greeter) refusal(err error) error {
	if status.Code(err) == codes.FailedPrecondition {
		return fmt.Errorf("the other brokers refuse this one: %s", status.Convert(err).Message())
	}
	if status.Code(err) == codes.Unauthenticated && !g.joined() {
		return errors.New("the other brokers have another secret; give all the same --secret-file")
	}
	return nil
}

// warnIfOutOfTouch notes how a hello has ended, and logs now and then while all fail.
func (g *Greeter) warnIfOutOfTouch(err error) {
	if err != nil && time.Now().Before(g.warnAt) {
		return
	}
	g.warnAt = time.Now().Add(complainAfter)
	if err != nil {
		g.Log.Warn("this broker is not in touch with a leader", "cause", status.Convert(err).Message())
	}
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
	var lastErr error
	for _, server := range servers {
		if server.Address == g.Replica.Self().Address {
			continue
		}
		response, err := g.hello(ctx, server.Address)
		if isAnswer(err) {
			return response, err
		}
		lastErr = err
	}
	return nil, g.whyNoAnswer(len(listed), lastErr)
}

// isAnswer reports whether a hello that has ended so needs no other broker to be asked.
func isAnswer(err error) bool {
	return err == nil || status.Code(err) == codes.FailedPrecondition || status.Code(err) == codes.Unauthenticated
}

// whyNoAnswer takes how many brokers etcd lists, and the error of the last hello if there was one.
func (g *Greeter) whyNoAnswer(listed int, lastErr error) error {
	if g.joined() {
		return cmp.Or(lastErr, errors.New("no leader is elected"))
	}
	if listed < g.Founders {
		return fmt.Errorf("it takes %d brokers to found a federation, and etcd lists %d; start the others", g.Founders, listed)
	}
	return errors.Join(errors.New("a federation was founded in this etcd, and no leader of it answers; "+
		"start its brokers, restore a backup, or use another etcd"), lastErr)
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
	conn, err := g.connect(address)
	if err != nil {
		return nil, err
	}
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+g.Token)
	ctx, cancel := context.WithTimeout(ctx, 4*helloInterval)
	defer cancel()
	response, err := peerv1.NewPeerClient(conn).Hello(ctx, g.news())
	if err != nil {
		g.hangUp(address) // a new connection has no back-off to wait out
	}
	return response, err
}

// news returns what the leader should know of this broker.
func (g *Greeter) news() *peerv1.HelloRequest {
	self := g.Replica.Self()
	hasNoVote := slices.Contains(g.Replica.Servers(), raftstore.Server{ID: self.ID, Address: self.Address, Voter: false})
	digest := g.Replica.Digest.Get()
	return &peerv1.HelloRequest{
		Id: self.ID, Address: self.Address, Empty: !g.joined() || hasNoVote,
		Index: g.Replica.View.Get().Index(), Level: g.Supports, ReachesNats: g.Bus.Connected(),
		Checkpoint: digest.Index, Digest: digest.Sum[:], LacksWorkdirs: g.LacksWorkdirs(),
	}
}

// connect returns the connection to an address, which it keeps until hangUp.
func (g *Greeter) connect(address string) (*grpc.ClientConn, error) {
	if conn := g.conns[address]; conn != nil {
		return conn, nil
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) { return g.Link.Dial(ctx, address, "h2") }
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dial))
	if err != nil {
		return nil, err
	}
	g.conns[address] = conn
	return conn, nil
}

func (g *Greeter) hangUp(address string) {
	_ = g.conns[address].Close() // fails only the second time
	delete(g.conns, address)
}
