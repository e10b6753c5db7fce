package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/broker/internal/api"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/creds"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/storage/registry"
)

// DefaultSilence is the default of Config.Silence.
const DefaultSilence = 10 * time.Second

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
	return Limits{
		Documents:         2_000_000,
		OwnerJobs:         5_000_000,
		QueueJobs:         5_000_000,
		OwnerMiB:          4096,
		OwnerReservations: 20_000,
		WorkdirMiB:        256,
		OwnerWorkdirMiB:   10_240,
		Rate:              5_000,
		Watchers:          1_000,
	}
}

// withDefaults returns the Config with a value in each field that may be left out.
func (cfg Config) withDefaults() Config {
	defaults := DefaultLimits()
	cfg.Limits = Limits{
		Documents:         cmp.Or(cfg.Limits.Documents, defaults.Documents),
		OwnerJobs:         cmp.Or(cfg.Limits.OwnerJobs, defaults.OwnerJobs),
		OwnerMiB:          cmp.Or(cfg.Limits.OwnerMiB, defaults.OwnerMiB),
		OwnerReservations: cmp.Or(cfg.Limits.OwnerReservations, defaults.OwnerReservations),
		QueueJobs:         cmp.Or(cfg.Limits.QueueJobs, defaults.QueueJobs),
		WorkdirMiB:        cmp.Or(cfg.Limits.WorkdirMiB, defaults.WorkdirMiB),
		OwnerWorkdirMiB:   cmp.Or(cfg.Limits.OwnerWorkdirMiB, defaults.OwnerWorkdirMiB),
		Rate:              cmp.Or(cfg.Limits.Rate, defaults.Rate),
		Watchers:          cmp.Or(cfg.Limits.Watchers, defaults.Watchers),
	}
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	cfg.Silence = cmp.Or(cfg.Silence, DefaultSilence)
	cfg.Brokers = cmp.Or(cfg.Brokers, 1)
	if cfg.Brokers == 1 {
		cfg.SecretFile = cmp.Or(cfg.SecretFile, filepath.Join(cfg.Dir, "secret"))
	}
	if cfg.wall == nil {
		cfg.wall = time.Now
	}
	cfg.supports = cmp.Or(cfg.supports, federation.SupportedLevel)
	return cfg
}

// check returns the first thing that is wrong with a Config that has its defaults.
func (cfg Config) check() error {
	if err := creds.Guarded("NATS", cfg.Insecure, strings.Split(cfg.NATS, ",")...); err != nil {
		return err
	}
	if err := creds.Guarded("etcd", cfg.Insecure, cfg.Etcd.Endpoints...); err != nil {
		return err
	}
	if least := 2 * protocol.TickInterval; cfg.Silence < least {
		return fmt.Errorf("a silence of %v is less than two heartbeats; give at least %v", cfg.Silence, least)
	}
	if l := cfg.Limits; min(l.Documents, l.OwnerJobs, l.QueueJobs, l.OwnerMiB, l.OwnerReservations, l.WorkdirMiB, l.OwnerWorkdirMiB, l.Rate, l.Watchers) < 0 {
		return errors.New("a limit is negative; give a number of 1 or more")
	}
	if cfg.EtcdUsers && cfg.TLS.CA == "" {
		return errors.New("etcd knows its users by their certificates; give the brokers TLS, or turn --etcd-users off")
	}
	if err := cfg.Scheduling.Check(); err != nil {
		return err
	}
	if !slices.Contains([]int{1, 3, 5, 7}, cfg.Brokers) {
		return fmt.Errorf("a federation cannot be founded by %d brokers; give 1, 3, 5 or 7", cfg.Brokers)
	}
	if cfg.SecretFile == "" {
		return errors.New("several brokers need a secret that they share; give all the same --secret-file")
	}
	return nil
}
