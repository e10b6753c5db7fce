// Package broker is the server: the admin API in front of the Raft log, and the leader's loop behind it. It decides
// nothing itself; package federation does.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-sched/muster/broker/internal/api"
	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/latest"
	"github.com/muster-sched/muster/broker/internal/leader"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/storage/raftstore"
	"github.com/muster-sched/muster/storage/registry"
)

// DefaultSilence is the default of Config.Silence.
const DefaultSilence = 10 * time.Second

// Config says how to run a broker. Dir, Listen, NATS and Etcd are required.
type Config struct {
	// Dir holds the log, the admin token, and a client.yaml with which to reach this broker.
	Dir string
	// Listen is the API's address. One that is not on loopback needs Insecure, since the API is plain text.
	Listen   string
	Insecure bool
	// NATS is a list of URLs, with commas between them.
	NATS string
	Etcd registry.Config

	Scheduling federation.Settings
	// Silence is how long a cluster may go unheard before it gets no new work.
	Silence time.Duration

	Log *slog.Logger
	// Ready is called once the broker has replayed its log and serves.
	Ready func(client.Config)
}

// Run runs a broker until ctx ends, and then returns nil, or until it cannot go on.
func Run(ctx context.Context, cfg Config) error {
	cfg.Log, cfg.Silence = cmp.Or(cfg.Log, slog.Default()), cmp.Or(cfg.Silence, DefaultSilence)
	if least := 2 * protocol.TickInterval; cfg.Silence < least {
		return fmt.Errorf("a silence of %v is less than two heartbeats; give at least %v", cfg.Silence, least)
	}
	if cfg.Scheduling.StartTimeout < 0 || cfg.Scheduling.Retention < 0 {
		return errors.New("the start timeout or the retention is negative; give a positive duration")
	}
	state, err := replica.Open(raftstore.Config{Dir: cfg.Dir, Log: cfg.Log})
	if err != nil {
		return err
	}
	if err = run(ctx, cfg, state); ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, state.Close())
}

func run(ctx context.Context, cfg Config, state *replica.Replica) error {
	listener, err := listen(ctx, cfg)
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := bus.Connect(cfg.NATS, cfg.Log)
	if err != nil {
		return err
	}
	defer conn.Close()
	etcd, err := registry.Open(cfg.Etcd)
	if err != nil {
		return err
	}
	defer etcd.Close()
	if err := bootstrap(ctx, state, etcd); err != nil {
		return err
	}
	admin := client.Config{Address: listener.Addr().String()}
	if admin.Token, err = auth.Token(filepath.Join(cfg.Dir, "admin.token")); err != nil {
		return err
	}
	if err := admin.Save(filepath.Join(cfg.Dir, client.FileName)); err != nil {
		return err
	}

	round := latest.New[*federation.Round](nil)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		etcd.Register(ctx, registry.Broker{ID: state.ID(), Address: admin.Address}, cfg.Log)
		return nil
	})
	g.Go(func() error {
		if err := state.AwaitLeadership(ctx); err != nil {
			return err
		}
		return leader.Run(ctx, leader.Config{Replica: state, Bus: conn, Settings: cfg.Scheduling, Silence: cfg.Silence, Round: round})
	})
	g.Go(func() error {
		service := api.New(api.Config{Replica: state, Round: round, Bus: conn, Address: admin.Address})
		return serve(ctx, listener, auth.Require(admin.Token, service), func() bool { return round.Get() != nil })
	})
	if _, err := round.Await(ctx, func(r *federation.Round) bool { return r != nil }); err == nil && cfg.Ready != nil {
		cfg.Ready(admin)
	}
	return g.Wait()
}

// bootstrap founds the federation if this broker has no log and no other broker has founded it.
func bootstrap(ctx context.Context, state *replica.Replica, etcd *registry.Registry) error {
	if !state.Empty() {
		return nil
	}
	founder, err := etcd.Found(ctx, state.ID())
	switch {
	case err != nil:
		return err
	case founder != state.ID():
		return fmt.Errorf("broker %s has founded a federation in this etcd, and joining one is not supported yet; "+
			"start from that broker's data directory, or use another etcd", founder)
	}
	return state.Bootstrap()
}
