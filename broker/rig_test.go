package broker

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/embedded"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/storage/registry"
)

// patience only keeps a test that has failed from hanging.
const patience = 2 * time.Minute

// A rig runs brokers inside the test, on real Raft, NATS and etcd, for what a test cannot do to a program from outside: set
// its clock, or have it admit to a lower feature level.
type rig struct {
	t         *testing.T
	shared    Config
	addresses map[string]string // by directory
}

func newRig(t *testing.T, founders int) *rig {
	t.Parallel()
	nats, stopNATS, err := embedded.NATS()
	require.NoError(t, err)
	t.Cleanup(stopNATS)
	etcd, stopEtcd, err := embedded.Etcd(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(stopEtcd)
	secret := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(secret, []byte(strings.Repeat("s", 64)), 0o600))
	return &rig{t, Config{NATS: nats, Etcd: registry.Config(etcd), Brokers: founders, SecretFile: secret}, map[string]string{}}
}

var lastPort atomic.Int32

// addressOf gives each broker a loopback port that it keeps when it restarts. The system hands out none so low.
func (r *rig) addressOf(dir string) string {
	for r.addresses[dir] == "" {
		address := fmt.Sprint("127.0.0.1:", 9000+(os.Getpid()*50+int(lastPort.Add(1)))%1000)
		if listener, err := net.Listen("tcp", address); err == nil {
			require.NoError(r.t, listener.Close())
			r.addresses[dir] = address
		}
	}
	return r.addresses[dir]
}

// A server is one run of a broker.
type server struct {
	t            *testing.T
	dir, address string
	ahead        atomic.Int64 // its clock, of the host's
	ready        chan client.Config
	ended        chan struct{}
	err          error
	stop         func()

	mu  sync.Mutex
	log strings.Builder
}

// start takes 0 for the level that the broker really supports.
func (r *rig) start(dir string, supports uint32) *server {
	ctx, cancel := context.WithCancel(context.Background())
	s := &server{t: r.t, dir: dir, ready: make(chan client.Config, 1), ended: make(chan struct{})}
	s.stop = func() {
		cancel()
		<-s.ended
	}
	cfg := r.shared
	s.address = r.addressOf(dir)
	cfg.Listen = s.address
	cfg.Dir, cfg.supports, cfg.Log = dir, supports, slog.New(slog.NewTextHandler(s, nil))
	cfg.wall = func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) }
	cfg.Ready = func(admin client.Config) { s.ready <- admin }
	go func() {
		defer close(s.ended)
		s.err = Run(ctx, cfg)
	}()
	r.t.Cleanup(func() {
		s.stop()
		if r.t.Failed() {
			r.t.Logf("the broker in %s ended with %v:\n%s", dir, s.err, s.logged())
		}
	})
	return s
}

func (s *server) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *server) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// admin waits until the broker is ready.
func (s *server) admin() client.Config {
	s.t.Helper()
	select {
	case admin := <-s.ready:
		s.ready <- admin
		return admin
	case <-s.ended:
	case <-time.After(patience):
	}
	require.FailNow(s.t, "the broker has not become ready")
	return client.Config{}
}

// halted waits until the broker ends by itself, and returns why.
func (s *server) halted() error {
	s.t.Helper()
	select {
	case <-s.ended:
	case <-time.After(patience):
		require.FailNow(s.t, "the broker has not halted")
	}
	return s.err
}

func (r *rig) connect(cfg client.Config) musterv1.AdminClient {
	api, err := client.New(cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = api.Close() })
	return api
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// brokers returns none while no leader answers.
func (r *rig) brokers(api musterv1.AdminClient) []*musterv1.Broker {
	list, _ := api.ListBrokers(r.t.Context(), new(musterv1.ListRequest))
	return list.GetItems()
}

// awaitLevel also waits until so many brokers have a vote, and are heard.
func (r *rig) awaitLevel(api musterv1.AdminClient, voters int, level uint32) {
	r.t.Helper()
	r.eventually("all brokers are there, at the level", func() bool {
		there := 0
		for _, b := range r.brokers(api) {
			status := b.GetStatus()
			votes := status.GetRole() == musterv1.BrokerStatus_Leader || status.GetRole() == musterv1.BrokerStatus_Follower
			if votes && status.GetLevel() == level && status.GetSupportedLevel() > 0 {
				there++
			}
		}
		return there == voters
	})
}

func submit(t *testing.T, api musterv1.AdminClient, name string) {
	t.Helper()
	job := &musterv1.Job{Name: name, PodSets: []*musterv1.PodSet{{Command: []string{"true"}}}}
	_, err := api.Apply(t.Context(), &musterv1.ApplyRequest{Documents: []*musterv1.Document{{Kind: &musterv1.Document_Job{Job: job}}}})
	require.NoError(t, err)
}
