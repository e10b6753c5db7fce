package broker

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/muster-sched/muster/broker/internal/api"
	"github.com/muster-sched/muster/broker/internal/dashboard"
	"github.com/muster-sched/muster/broker/internal/gateway"
	"github.com/muster-sched/muster/broker/internal/leader"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/roster"
	"github.com/muster-sched/muster/internal/clock"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/proto/peerv1"
	"github.com/muster-sched/muster/storage/raftstore"
)

// takeTurns leads in each term that falls to this broker. Nothing of one term is carried into the next.
func (b *broker) takeTurns(ctx context.Context) error {
	for ctx.Err() == nil && b.replica.Err() == nil {
		term := b.replica.Term()
		if len(b.replica.Servers()) > 1 && term.Leader.ID != "" {
			b.Log.Info("there is a leader", "name", term.Leader.ID, "address", term.Leader.Address)
		}
		err := b.takePart(ctx, term)
		hasFailed := err != nil && !errors.Is(err, raftstore.ErrDeposed)
		if hasFailed && ctx.Err() == nil {
			return err
		}
	}
	return b.replica.Err()
}

// takePart leads if the term is this broker's. It returns when the term or ctx has ended, or leading has failed.
func (b *broker) takePart(ctx context.Context, term *replica.Term) error {
	during, cancel := term.Bind(ctx)
	defer cancel()
	if term.Leads() {
		err := b.lead(during, term)
		for errors.Is(err, clock.ErrOff) {
			b.standDown(during, term, err)
			err = b.lead(during, term)
		}
		if !errors.Is(err, raftstore.ErrDeposed) {
			return err
		}
	}
	<-during.Done()
	return context.Cause(during)
}

// standDown passes the lead to a broker whose clock is right. Raft cannot be kept from electing this one, so it returns only
// when the term is over or this broker's clock is right too.
func (b *broker) standDown(ctx context.Context, term *replica.Term, cause error) {
	b.Log.Warn("this broker passes the lead on", "cause", cause)
	for ctx.Err() == nil && !b.hasRightClock(term.Leader.ID) {
		for _, server := range b.replica.Servers() {
			isOtherVoter := server.Voter && server.ID != term.Leader.ID
			if isOtherVoter && b.hasRightClock(server.ID) && term.Reached(server.ID, time.Now().Add(-time.Second)) {
				term.Yield(ctx, server)
			}
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}

func (b *broker) hasRightClock(id string) bool { return clock.Check(b.clocks.Offset(id)) == nil }

// lead runs the leader's loop, and serves the API beside it, until ctx ends or the loop fails.
func (b *broker) lead(ctx context.Context, term *replica.Term) error {
	var guarding sync.WaitGroup
	defer guarding.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := b.clocks.Await(ctx); err != nil {
		return err
	}
	writer := replica.Writer{Term: term, Now: b.clocks.Now}
	brokers := roster.New(b.replica, writer, b.clocks, b.Log)
	l, err := leader.Begin(ctx, leader.Config{
		Replica: b.replica, Term: writer, Roster: brokers, Bus: b.bus,
		Settings: b.Scheduling, Silence: b.Silence, Metrics: b.metrics, Log: b.Log,
	})
	if err != nil {
		return err
	}
	server, err := api.New(ctx, api.Config{
		Leader: l, Replica: b.replica, Term: writer, Roster: brokers, Members: b.members, Bus: b.bus, Door: b.door(),
		Settings: b.Scheduling, Limits: api.Limits(b.Limits), Metrics: b.metrics, Log: b.Log,
		Streams: b.streams, Archives: b.archives,
	})
	if err != nil {
		return err
	}
	handler, err := b.leaderRoutes(ctx, server, brokers)
	if err != nil {
		return err
	}
	if err := b.members.Admit(ctx); err != nil {
		return err
	}
	guarding.Go(func() { b.members.Guard(ctx) })

	interrupt := b.router.Serve(term, handler)
	defer b.router.Withdraw()
	err = l.Run(ctx)
	if errors.Is(err, clock.ErrOff) {
		interrupt() // the term may go on, and calls that wait must not stay with this loop
		return err
	}

	// A broker that is shutting down saves the others an election.
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if !errors.Is(err, raftstore.ErrDeposed) {
		brokers.Yield(parting)
	}
	return err
}

// leaderRoutes returns the handler of all that only the leader answers. It works until ctx ends.
func (b *broker) leaderRoutes(ctx context.Context, server *grpc.Server, brokers *roster.Roster) (http.Handler, error) {
	conn, err := gateway.Connect(ctx, server)
	if err != nil {
		return nil, err
	}
	inForce := func() uint32 { return b.door().Replica.View.Get().Level() }
	calls, err := gateway.New(ctx, server, conn, api.Limits(b.Limits).CallsAtOnce(), inForce)
	if err != nil {
		return nil, err
	}
	pages := dashboard.New(musterv1.NewAdminClient(conn), b.door())
	peers := grpc.NewServer()
	peerv1.RegisterPeerServer(peers, brokers)

	mux := http.NewServeMux()
	mux.Handle("/", dashboard.Split(b.door().Require(calls), pages))
	mux.Handle(peerPath, peers)
	return mux, nil
}
