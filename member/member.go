// Package member is the agent: it makes one cluster run the pieces that the brokers place there, and reports back.
// It makes only outbound connections.
package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/mailbox"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/member/internal/kube"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/member/internal/process"
	"github.com/muster-sched/muster/member/internal/simulated"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/storage/registry"
)

// Config says how to run an agent. Dir is required, and either Join or NATS and Cluster.
type Config struct {
	// Dir holds the journal and the pods' output.
	Dir string
	// Join is what `muster join` gave. It fills in NATS, Etcd and the Cluster's name.
	Join *musterv1.Credentials
	// Insecure allows plain text to NATS and etcd beyond loopback.
	Insecure bool
	// NATS is a list of URLs, with commas between them.
	NATS string
	// Cluster is as in a fleet file. A process cluster that lists no nodes has this host for its one node.
	Cluster *musterv1.Cluster
	// Advertise is the host name or address at which other pods reach this cluster's. The default is this host's name.
	Advertise string
	// Etcd, if it has endpoints, is where the agents of one cluster compete for its lease. One that is not needed stands
	// by, even if another has its directory. Without etcd, any agent takes over from one that is silent.
	Etcd registry.Config
	// User is the name or id of the one that process pods run as. The default is nobody for root, and else the agent's own.
	User string
	// StopPods stops the processes when Run returns, and their jobs run again later. Without it they go on, for the
	// next run to adopt.
	StopPods bool
	// Kubernetes is for a Cluster with that backend.
	Kubernetes Kubernetes

	Log *slog.Logger
	// Joined is called once the brokers know the cluster's nodes.
	Joined func()
}

// A backend reports each piece's progress through the function that it was made with. Only Output is called from more than
// one goroutine.
type backend interface {
	loop.Backend
	Output(request *busv1.OutputRequest) (*busv1.OutputReply, error)
	// Kept returns the jobs that left output.
	Kept() ([]uint64, error)
	Close()
}

// Run runs an agent until ctx ends, and then returns nil, or until it cannot go on.
//
// The process backend runs the calling program again to supervise pods. That never reaches the program's main.
func Run(ctx context.Context, cfg Config) error {
	cfg.Cluster = proto.CloneOf(cmp.Or(cfg.Cluster, new(musterv1.Cluster)))
	cfg.Cluster.Name = cmp.Or(cfg.Cluster.GetName(), cfg.Join.GetCluster())
	name := cfg.Cluster.GetName()
	err := federation.Check(&musterv1.Document{Kind: &musterv1.Document_Cluster{Cluster: cfg.Cluster}})
	if err == nil {
		cfg.Log = cmp.Or(cfg.Log, slog.Default()).With("cluster", name)
		err = run(ctx, cfg)
	}
	if err != nil && (ctx.Err() == nil || !errors.Is(err, ctx.Err())) {
		return fmt.Errorf("cluster %q: %w", name, err)
	}
	return nil
}

func run(ctx context.Context, cfg Config) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &agent{Config: cfg, reports: mailbox.New[*logv1.Report]()}
	secure, err := a.useCredentials()
	if err != nil {
		return err
	}
	var start protocol.AgentConfig
	if a.journal, start, err = openJournal(ctx, a.Config); err != nil {
		return err
	}
	defer a.journal.Close()
	// An agent that has joined before has pods to look after, and the right address.
	if a.bus, err = bus.Connect(a.NATS, secure, start.Origin.GetFederation() != "", cfg.Log); err != nil {
		return err
	}
	defer a.bus.Close()

	if a.backend, err = newBackend(ctx, cfg, &start, a.reports.Put); err != nil {
		return err
	}
	defer a.backend.Close()
	if start.Kept, err = a.backend.Kept(); err != nil {
		return err
	}
	resign, err := a.campaign(ctx, start.Self)
	if err != nil {
		return err
	}
	defer resign()
	return a.serve(ctx, start)
}

// newBackend also gives start its inventory and abilities.
func newBackend(ctx context.Context, cfg Config, start *protocol.AgentConfig, report func(...*logv1.Report)) (backend, error) {
	store := pod.Store(filepath.Join(cfg.Dir, "pods"))
	switch start.Inventory = protocol.Inventory(cfg.Cluster); cfg.Cluster.GetBackend() {
	case federation.Simulated:
		start.Abilities = (ability.HostCommands | ability.Images | ability.DefaultNetwork).Message()
		return simulated.New(report), nil
	case federation.Kubernetes:
		start.Abilities = ability.Images.Message()
		b, err := kube.New(ctx, kube.Config{
			Settings: kube.Settings(cfg.Kubernetes), Store: store, Agent: start.Self.GetId(), Journal: start.Journal, Clock: process.Clock, Report: report, Log: cfg.Log,
		})
		if err == nil {
			start.Inventory = b.Stock()
			start.Inventory.Cluster = cfg.Cluster
		}
		return b, err
	}
	start.Abilities = (ability.HostCommands | ability.DefaultNetwork).Message()
	if len(start.Inventory.GetNodes()) == 0 {
		host, err := process.Host(ctx)
		if err != nil {
			return nil, err
		}
		start.Inventory.Nodes = []*musterv1.Node{host}
	}
	if err := os.Chmod(cfg.Dir, 0o700); err != nil { // pods must not read the journal
		return nil, err
	}
	return process.New(process.Config{Store: store, User: cfg.User, Advertise: cfg.Advertise, StopOnClose: cfg.StopPods, Report: report})
}
