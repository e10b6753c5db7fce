package member

import (
	"context"
	"os"
	"path/filepath"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/member/internal/kube"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/member/internal/process"
	"github.com/muster-sched/muster/member/internal/simulated"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A backend runs pieces, and reports their progress through the reportFunc that it was made with. Only Output is called
// from more than one goroutine.
type backend interface {
	loop.Backend
	Output(request *busv1.OutputRequest) (*busv1.OutputReply, error)
	// Kept returns the jobs that left output.
	Kept() ([]uint64, error)
	Close()
}

type reportFunc = func(...*logv1.Report)

// newBackend makes the backend that the cluster names, and writes that backend's inventory and abilities to start.
func newBackend(ctx context.Context, cfg Config, start *protocol.AgentConfig, report reportFunc) (backend, error) {
	switch cfg.Cluster.GetBackend() {
	case federation.Simulated:
		return newSimulatedBackend(cfg, start, report), nil
	case federation.Kubernetes:
		return newKubernetesBackend(ctx, cfg, start, report)
	default:
		return newProcessBackend(ctx, cfg, start, report)
	}
}

func newSimulatedBackend(cfg Config, start *protocol.AgentConfig, report reportFunc) backend {
	start.Abilities = ability.Simulated.Message()
	start.Inventory = protocol.Inventory(cfg.Cluster)
	return simulated.New(report)
}

func newKubernetesBackend(ctx context.Context, cfg Config, start *protocol.AgentConfig, report reportFunc) (backend, error) {
	b, err := kube.New(ctx, kube.Config{
		Settings: kube.Settings(cfg.Kubernetes),
		Store:    podStore(cfg),
		Agent:    start.Self.GetId(),
		Journal:  start.Journal,
		Clock:    process.Clock,
		Report:   report,
		Log:      cfg.Log,
	})
	if err != nil {
		return nil, err
	}
	start.Abilities = b.Abilities()
	start.Inventory = b.Stock()
	start.Inventory.Cluster = cfg.Cluster
	return b, nil
}

func newProcessBackend(ctx context.Context, cfg Config, start *protocol.AgentConfig, report reportFunc) (backend, error) {
	start.Abilities = (ability.AnyBackend | ability.HostCommands | ability.DefaultNetwork | ability.GraceCuts).Message()
	start.Inventory = protocol.Inventory(cfg.Cluster)
	if len(start.Inventory.GetNodes()) == 0 {
		host, err := process.Host(ctx)
		if err != nil {
			return nil, err
		}
		start.Inventory.Nodes = []*musterv1.Node{host}
	}
	// The pods run on this host, and must not read the journal.
	if err := os.Chmod(cfg.Dir, 0o700); err != nil {
		return nil, err
	}
	return process.New(process.Config{
		Store:       podStore(cfg),
		User:        cfg.User,
		Advertise:   cfg.Advertise,
		StopOnClose: cfg.StopPods,
		Report:      report,
	})
}

func podStore(cfg Config) pod.Store { return pod.Store(filepath.Join(cfg.Dir, "pods")) }
