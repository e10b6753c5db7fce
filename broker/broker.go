// Package broker is the server: the admin API in front of the Raft log, and the leader's loop behind it. It decides
// nothing itself; package federation does.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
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

	"github.com/muster-sched/muster/broker/internal/api"
	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/members"
	"github.com/muster-sched/muster/broker/internal/metrics"
	"github.com/muster-sched/muster/broker/internal/peer"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/creds"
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
	// Listen is the address for the API and for Raft.
	Listen string
	// TLS serves that, and is used with other brokers, NATS and etcd. Without it, all those must be on loopback unless the
	// broker is Insecure.
	TLS      TLS
	Insecure bool
	// Advertise is the HOST or HOST:PORT at which others reach that. The default is Listen, or else this host's name.
	Advertise string
	// NATS is a list of URLs, with commas between them.
	NATS string
	Etcd registry.Config
	// EtcdUsers has the brokers keep etcd's users, one for each cluster. etcd must be configured by `muster setup`.
	EtcdUsers bool
	// Brokers is how many it takes to found a federation; 1 by default. More can join at any time.
	Brokers int
	// SecretFile holds what all brokers share. It is made if it is missing, unless this broker has served. For one broker,
	// the default is in Dir.
	SecretFile string

	Scheduling federation.Settings
	// Silence is how long a cluster may go unheard before it gets no new work.
	Silence time.Duration
	Limits  Limits

	Log *slog.Logger
	// Ready is called once, when the broker has a vote and a leader that serves.
	Ready func(client.Config)

	// Only tests set these: how to read the clock, and the highest feature level that the broker admits to supporting.
	wall     func() time.Time
	supports uint32
}

// TLS names files in PEM. They are read again for each new connection.
type TLS struct{ Certificate, Key, CA string }

// Limits bound what any one token can ask for. A zero field takes its default.
type Limits api.Limits

// DefaultLimits returns limits that are well above real use.
func DefaultLimits() Limits {
	return Limits{Documents: 2_000_000, OwnerJobs: 5_000_000, QueueJobs: 5_000_000, Rate: 5_000, Watchers: 1_000}
}

func (cfg *Config) check() error {
	l, d := &cfg.Limits, DefaultLimits()
	*l = Limits{cmp.Or(l.Documents, d.Documents), cmp.Or(l.OwnerJobs, d.OwnerJobs), cmp.Or(l.QueueJobs, d.QueueJobs), cmp.Or(l.Rate, d.Rate), cmp.Or(l.Watchers, d.Watchers)}
	if err := cmp.Or(creds.Guarded("NATS", cfg.Insecure, strings.Split(cfg.NATS, ",")...), creds.Guarded("etcd", cfg.Insecure, cfg.Etcd.Endpoints...)); err != nil {
		return err
	}
	cfg.Log, cfg.Silence, cfg.Brokers = cmp.Or(cfg.Log, slog.Default()), cmp.Or(cfg.Silence, DefaultSilence), cmp.Or(cfg.Brokers, 1)
	switch least := 2 * protocol.TickInterval; {
	case cfg.Silence < least:
		return fmt.Errorf("a silence of %v is less than two heartbeats; give at least %v", cfg.Silence, least)
	case min(l.Documents, l.OwnerJobs, l.QueueJobs, l.Rate, l.Watchers) < 0:
		return errors.New("a limit is negative; give a number of 1 or more")
	case cfg.EtcdUsers && cfg.TLS.CA == "":
		return errors.New("etcd knows its users by their certificates; give the brokers TLS, or turn --etcd-users off")
	case cfg.Scheduling.Check() != nil:
		return cfg.Scheduling.Check()
	case cfg.Brokers < 1 || cfg.Brokers > 7 || cfg.Brokers%2 == 0:
		return fmt.Errorf("a federation cannot be founded by %d brokers; give 1, 3, 5 or 7", cfg.Brokers)
	case cfg.Brokers > 1 && cfg.SecretFile == "":
		return errors.New("several brokers need a secret that they share; give all the same --secret-file")
	}
	if cfg.wall == nil {
		cfg.wall = time.Now
	}
	cfg.SecretFile = cmp.Or(cfg.SecretFile, filepath.Join(cfg.Dir, "secret"))
	return os.MkdirAll(cfg.Dir, 0o700)
}

type broker struct {
	Config
	secret  creds.Secret
	link    route.Link
	metrics *metrics.Metrics
	members *members.Keeper
	replica *replica.Replica
	bus     *bus.Conn
	clocks  *peer.Clocks
	router  *route.Router
	codes   auth.Codes

	ready atomic.Bool
	admin client.Config // as last written
}

// Run runs a broker until ctx ends, and then returns nil, or until it cannot go on.
func Run(ctx context.Context, cfg Config) (err error) {
	if err := cfg.check(); err != nil {
		return err
	}
	if err := refuseIfDiverged(cfg.Dir); err != nil {
		return err
	}
	b := &broker{Config: cfg}
	if b.secret, err = creds.ReadSecret(cfg.SecretFile, filepath.Join(cfg.Dir, pinFile)); err != nil {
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
	if dialer.Registry, err = registry.Open(b.Etcd, cfg.Log); err != nil {
		return err
	}
	defer dialer.Registry.Close()
	if b.replica, err = replica.Open(raftstore.Config{Dir: cfg.Dir, Address: address, Dial: dialer.Dial, Log: cfg.Log}); err != nil {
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
	if b.bus, err = bus.Connect(b.NATS, secure, len(b.replica.Servers()) > 0, b.Log); err != nil {
		return err
	}
	defer b.bus.Close()
	b.clocks = peer.NewClocks(dialer, b.replica, b.wall, b.Log)
	b.metrics = metrics.New(b.replica, b.bus, b.clocks)
	b.members = &members.Keeper{Secret: b.secret, TLS: b.link.Files, Replica: b.replica, Bus: b.bus, Log: b.Log}
	if b.EtcdUsers {
		b.members.Registry = dialer.Registry
	}
	b.router = route.New(b.replica, b.link)
	defer b.router.Close()
	greeter := &peer.Greeter{Dialer: dialer, Replica: b.replica, Bus: b.bus, Founders: b.Brokers, Supports: cmp.Or(b.supports, federation.SupportedLevel), Log: b.Log, Answered: b.answered}

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return b.serve(ctx, listener) })
	g.Go(func() error { return b.takeTurns(ctx) })
	g.Go(func() error { return greeter.Run(ctx) })
	g.Go(func() error {
		b.clocks.Run(ctx)
		return nil
	})
	return g.Wait()
}

// answered keeps client.yaml there, and up to date with the brokers' addresses and the admin's token.
func (b *broker) answered(hello *peerv1.HelloResponse) error {
	if b.ready.Store(hello.GetVoter()); !hello.GetVoter() || b.admin.Token == "" && b.replica.View.Get().Index() < hello.GetIndex() {
		return nil
	}
	_, revoked := b.replica.View.Get().BuiltInAdmin()
	admin := client.Config{Address: strings.Join(hello.GetAddresses(), ","), Token: b.secret.Admin(revoked), CA: b.link.Authorities(), Insecure: b.Insecure && b.link.Files == nil}
	_, lost := os.Stat(filepath.Join(b.Dir, client.FileName))
	first := b.admin.Token == ""
	if admin == b.admin && lost == nil {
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
