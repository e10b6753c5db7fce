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
		if err := b.lead(during, term); !errors.Is(err, raftstore.ErrDeposed) {
			return err
		}
	}
	<-during.Done()
	return context.Cause(during)
}

func (b *broker) lead(ctx context.Context, term *replica.Term) error {
	l, err := leader.Begin(ctx, leader.Config{Replica: b.replica, Term: term, Bus: b.bus, Settings: b.Scheduling, Silence: b.Silence, Metrics: b.metrics, Log: b.Log})
	if err != nil {
		return err
	}
	brokers := roster.New(b.replica, term, b.Log)
	server := api.New(api.Config{Leader: l, Roster: brokers, Members: b.members, Door: b.door(), Limits: api.Limits(b.Limits)})
	conn, err := gateway.Connect(ctx, server)
	if err != nil {
		return err
	}
	calls, err := gateway.New(ctx, server, conn)
	if err = cmp.Or(err, b.members.Admit(ctx)); err != nil {
		return err
	}
	var guarding sync.WaitGroup
	defer guarding.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	guarding.Go(func() { b.members.Guard(ctx) })

	mux, peers := http.NewServeMux(), grpc.NewServer()
	peerv1.RegisterPeerServer(peers, brokers)
	mux.Handle("/", dashboard.Split(b.door().Require(calls), dashboard.New(musterv1.NewAdminClient(conn), b.door())))
	mux.Handle(peerPath, peers)
	b.router.Serve(term, mux)
	defer b.router.Serve(nil, nil)
	err = l.Run(ctx)

	// A broker that is shutting down saves the others an election.
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if !errors.Is(err, raftstore.ErrDeposed) {
		brokers.Yield(parting)
	}
	return err
}
