// Package broker is the server: the admin API in front of the Raft log, and the leader's loop behind it. It decides
// nothing itself; package federation does.
package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/muster-sched/muster/broker/internal/archives"
	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/members"
	"github.com/muster-sched/muster/broker/internal/metrics"
	"github.com/muster-sched/muster/broker/internal/peer"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/creds"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/peerv1"
	"github.com/muster-sched/muster/storage/raftstore"
	"github.com/muster-sched/muster/storage/registry"
)

// This file in a broker's directory says with which secret it has served.
const pinFile = "secret.pin"

// A broker is one run of a Config.
type broker struct {
	Config
	secret   creds.Secret
	link     route.Link
	metrics  *metrics.Metrics
	members  *members.Keeper
	replica  *replica.Replica
	archives *archives.Store
	bus      *bus.Conn
	streams  *bus.Streams
	clocks   *peer.Clocks
	router   *route.Router
	codes    auth.Codes

	ready atomic.Bool
	admin client.Config // as last written
}

// Run runs a broker until ctx ends, and then returns nil, or until it cannot go on.
func Run(ctx context.Context, cfg Config) (err error) {
	cfg = cfg.withDefaults()
	if err := cfg.check(); err != nil {
		return err
	}
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return err
	}
	if err := refuseIfDiverged(cfg.Dir); err != nil {
		return err
	}
	b := &broker{Config: cfg}
	b.secret, err = creds.ReadSecret(cfg.SecretFile, filepath.Join(cfg.Dir, pinFile))
	if err != nil {
		return err
	}
	if err := b.secure(); err != nil {
		return err
	}
	listener, address, err := listen(ctx, cfg)
	if err != nil {
		return err
	}
	defer listener.Close()
	dialer := peer.Dialer{Token: b.secret.Peer(), Link: b.link}
	dialer.Registry, err = registry.Open(b.Etcd, cfg.Log)
	if err != nil {
		return err
	}
	defer dialer.Registry.Close()
	b.replica, err = replica.Open(raftstore.Config{Dir: cfg.Dir, Address: address, Dial: dialer.Dial, Log: cfg.Log})
	if err != nil {
		return err
	}
	err = b.run(ctx, listener, dialer)
	if errors.Is(err, peer.ErrDiverged) {
		err = markDiverged(cfg.Dir)
	} else if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, b.replica.Close())
}

func (b *broker) run(ctx context.Context, listener net.Listener, dialer peer.Dialer) (err error) {
	var secure func() *tls.Config
	if b.link.Files != nil {
		secure = b.link.Config
	}
	// A broker that has a log has a vote to cast, whether or not NATS is there.
	b.bus, err = bus.Await(ctx, b.NATS, secure, len(b.replica.Servers()) > 0, b.Log)
	if err != nil {
		return err
	}
	defer b.bus.Close()
	b.streams, err = b.bus.Streams()
	if err != nil {
		return err
	}
	defer b.streams.Close()
	b.archives, err = archives.Open(archives.Config{Dir: b.Dir, Replica: b.replica, Link: b.link, Token: b.secret.Peer(), Log: b.Log})
	if err != nil {
		return err
	}
	b.clocks = peer.NewClocks(dialer, b.replica, b.wall, b.Log)
	b.metrics = metrics.New(b.replica, b.bus, b.clocks)
	b.members = &members.Keeper{Secret: b.secret, TLS: b.link.Files, Replica: b.replica, Bus: b.bus, Log: b.Log}
	if b.EtcdUsers {
		b.members.Registry = dialer.Registry
	}
	b.router = route.New(b.replica, b.link)
	defer b.router.Close()
	greeter := &peer.Greeter{
		Dialer: dialer, Replica: b.replica, Bus: b.bus, Founders: b.Brokers, Supports: b.supports, Log: b.Log,
		Answered: b.answered, LacksWorkdirs: b.archives.Lacking,
	}

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return b.serve(ctx, listener) })
	g.Go(func() error { return b.takeTurns(ctx) })
	g.Go(func() error { return greeter.Run(ctx) })
	g.Go(func() error {
		b.clocks.Run(ctx)
		return nil
	})
	g.Go(func() error {
		b.archives.Run(ctx)
		return nil
	})
	return g.Wait()
}

// answered takes the leader's answer to a hello, or nil if there was none.
func (b *broker) answered(hello *peerv1.HelloResponse) error {
	b.ready.Store(hello.GetVoter())
	if !hello.GetVoter() {
		return nil
	}
	isFirst := b.admin.Token == ""
	if isFirst && b.replica.View.Get().Index() < hello.GetIndex() {
		return nil // its own state may still have an admin's token that was revoked
	}
	if err := b.saveAdmin(hello.GetAddresses()); err != nil {
		return err
	}
	if isFirst && b.Ready != nil {
		b.Ready(b.admin)
	}
	return nil
}

// saveAdmin keeps client.yaml there, and up to date with the brokers' addresses and the admin's token.
func (b *broker) saveAdmin(addresses []string) error {
	_, revoked := b.replica.View.Get().BuiltInAdmin()
	admin := client.Config{
		Address:  strings.Join(addresses, ","),
		Token:    b.secret.Admin(revoked),
		CA:       b.link.Authorities(),
		Insecure: b.Insecure && b.link.Files == nil,
	}
	path := filepath.Join(b.Dir, client.FileName)
	if _, err := os.Stat(path); err == nil && admin == b.admin {
		return nil
	}
	b.admin = admin
	return errors.Join(b.secret.Pin(filepath.Join(b.Dir, pinFile)), admin.Save(path))
}
