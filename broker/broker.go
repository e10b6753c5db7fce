// Package broker is the server: the admin API in front of the Raft log, and the leader's loop behind it. It decides
// nothing itself; package federation does.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/peer"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/peerv1"
	"github.com/muster-sched/muster/storage/raftstore"
	"github.com/muster-sched/muster/storage/registry"
)

// DefaultSilence is the default of Config.Silence.
const DefaultSilence = 10 * time.Second

// This file in a broker's directory says with which secret it has served.
const pinFile = "secret.pin"

// Config says how to run a broker. Dir, Listen, NATS and Etcd are required.
type Config struct {
	// Dir holds the log, and a client.yaml with which to reach the brokers as their admin.
	Dir string
	// Listen is the address for the API and for Raft. One that is not on loopback needs Insecure, since both are plain text.
	Listen   string
	Insecure bool
	// Advertise is the HOST or HOST:PORT at which others reach that. The default is Listen, or else this host's name.
	Advertise string
	// NATS is a list of URLs, with commas between them.
	NATS string
	Etcd registry.Config
	// Brokers is how many it takes to found a federation; 1 by default. More can join at any time.
	Brokers int
	// SecretFile holds what all brokers share. It is made if it is missing, unless this broker has served. For one broker,
	// the default is in Dir.
	SecretFile string

	Scheduling federation.Settings
	// Silence is how long a cluster may go unheard before it gets no new work.
	Silence time.Duration

	Log *slog.Logger
	// Ready is called once, when the broker has a vote and a leader that serves.
	Ready func(client.Config)
}

func (cfg *Config) check() error {
	cfg.Log, cfg.Silence, cfg.Brokers = cmp.Or(cfg.Log, slog.Default()), cmp.Or(cfg.Silence, DefaultSilence), cmp.Or(cfg.Brokers, 1)
	switch least := 2 * protocol.TickInterval; {
	case cfg.Silence < least:
		return fmt.Errorf("a silence of %v is less than two heartbeats; give at least %v", cfg.Silence, least)
	case cfg.Scheduling.Check() != nil:
		return cfg.Scheduling.Check()
	case cfg.Brokers < 1 || cfg.Brokers > 7 || cfg.Brokers%2 == 0:
		return fmt.Errorf("a federation cannot be founded by %d brokers; give 1, 3, 5 or 7", cfg.Brokers)
	case cfg.Brokers > 1 && cfg.SecretFile == "":
		return errors.New("several brokers need a secret that they share; give all the same --secret-file")
	}
	cfg.SecretFile = cmp.Or(cfg.SecretFile, filepath.Join(cfg.Dir, "secret"))
	return os.MkdirAll(cfg.Dir, 0o700)
}

type broker struct {
	Config
	secret  auth.Secret
	replica *replica.Replica
	bus     *bus.Conn
	router  *route.Router

	ready atomic.Bool
	admin client.Config // as last written
}

// Run runs a broker until ctx ends, and then returns nil, or until it cannot go on.
func Run(ctx context.Context, cfg Config) (err error) {
	if err := cfg.check(); err != nil {
		return err
	}
	b := &broker{Config: cfg}
	if b.secret, err = auth.ReadSecret(cfg.SecretFile, filepath.Join(cfg.Dir, pinFile)); err != nil {
		return err
	}
	listener, address, err := listen(ctx, cfg)
	if err != nil {
		return err
	}
	defer listener.Close()
	dialer := peer.Dialer{Token: b.secret.Peer()}
	if dialer.Registry, err = registry.Open(cfg.Etcd, cfg.Log); err != nil {
		return err
	}
	defer dialer.Registry.Close()
	if b.replica, err = replica.Open(raftstore.Config{Dir: cfg.Dir, Address: address, Dial: dialer.Dial, Log: cfg.Log}); err != nil {
		return err
	}
	if err = b.run(ctx, listener, dialer); ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, b.replica.Close())
}

func (b *broker) run(ctx context.Context, listener net.Listener, dialer peer.Dialer) (err error) {
	// A broker that has a log has a vote to cast, whether or not NATS is there.
	if b.bus, err = bus.Connect(b.NATS, len(b.replica.Servers()) > 0, b.Log); err != nil {
		return err
	}
	defer b.bus.Close()
	b.router = route.New(b.replica)
	defer b.router.Close()
	greeter := &peer.Greeter{Dialer: dialer, Replica: b.replica, Bus: b.bus, Founders: b.Brokers, Log: b.Log, Answered: b.answered}

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return b.serve(ctx, listener) })
	g.Go(func() error { return b.takeTurns(ctx) })
	g.Go(func() error { return greeter.Run(ctx) })
	return g.Wait()
}

// answered keeps client.yaml up to date with the brokers' addresses.
func (b *broker) answered(hello *peerv1.HelloResponse) error {
	if b.ready.Store(hello.GetVoter()); !hello.GetVoter() {
		return nil
	}
	admin, first := client.Config{Address: strings.Join(hello.GetAddresses(), ","), Token: b.secret.Admin()}, b.admin.Token == ""
	if admin == b.admin {
		return nil
	}
	b.admin = admin
	if err := errors.Join(b.secret.Pin(filepath.Join(b.Dir, pinFile)), admin.Save(filepath.Join(b.Dir, client.FileName))); err != nil {
		return err
	}
	if first && b.Ready != nil {
		b.Ready(admin)
	}
	return nil
}

// Restore makes a data directory from a backup. A broker that runs on it is its federation's only one until others
// join, and starts and stops nothing until it is resumed.
func Restore(backup io.Reader, dir string) error { return replica.Restore(backup, dir) }
