package broker

import (
	"cmp"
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
		if err := b.sit(ctx, term); err != nil && !errors.Is(err, raftstore.ErrDeposed) && ctx.Err() == nil {
			return err
		}
	}
	return b.replica.Err()
}

// sit returns when the term or ctx has ended.
func (b *broker) sit(ctx context.Context, term *replica.Term) error {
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
	for ctx.Err() == nil && clock.Check(b.clocks.Offset(term.Leader.ID)) != nil {
		for _, server := range b.replica.Servers() {
			isFit := server.Voter && clock.Check(b.clocks.Offset(server.ID)) == nil
			if isFit && server.ID != term.Leader.ID && term.Reached(server.ID, time.Now().Add(-time.Second)) {
				term.Yield(ctx, server)
			}
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}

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
		Replica: b.replica, Term: writer, Roster: brokers, Bus: b.bus, Settings: b.Scheduling, Silence: b.Silence, Metrics: b.metrics, Log: b.Log,
	})
	if err != nil {
		return err
	}
	server := api.New(api.Config{
		Leader: l, Replica: b.replica, Term: writer, Roster: brokers, Members: b.members, Bus: b.bus, Door: b.door(),
		Settings: b.Scheduling, Limits: api.Limits(b.Limits), Metrics: b.metrics, Log: b.Log,
	})
	conn, err := gateway.Connect(ctx, server)
	if err != nil {
		return err
	}
	calls, err := gateway.New(ctx, server, conn)
	if err = cmp.Or(err, b.members.Admit(ctx)); err != nil {
		return err
	}
	guarding.Go(func() { b.members.Guard(ctx) })

	mux, peers := http.NewServeMux(), grpc.NewServer()
	peerv1.RegisterPeerServer(peers, brokers)
	mux.Handle("/", dashboard.Split(b.door().Require(calls), dashboard.New(musterv1.NewAdminClient(conn), b.door())))
	mux.Handle(peerPath, peers)
	interrupt := b.router.Serve(term, mux)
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
