package member

import (
	"cmp"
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
	"github.com/muster-sched/muster/proto/musterv1"
)

// A backend runs pieces, and reports their progress through the function that it was made with. Only Output and Serve are called
// from more than one goroutine.
type backend interface {
	loop.Backend
	Output(request *busv1.OutputRequest) (*busv1.OutputReply, error)
	// Serve returns when a session is over. Its context ends when the user has gone.
	Serve(ctx context.Context, session *pod.Session) error
	// Kept returns the jobs that left output.
	Kept() ([]uint64, error)
	Close()
}

// newBackend makes the backend that the cluster names, and writes that backend's inventory and abilities to start.
func (a *agent) newBackend(ctx context.Context, start *protocol.AgentConfig) (backend, error) {
	switch a.cfg.Cluster.GetBackend() {
	case federation.Simulated:
		return a.newSimulatedBackend(start), nil
	case federation.Kubernetes:
		return a.newKubernetesBackend(ctx, start)
	default:
		return a.newProcessBackend(ctx, start)
	}
}

func (a *agent) newSimulatedBackend(start *protocol.AgentConfig) backend {
	start.Abilities = ability.Simulated.Message()
	start.Inventory = protocol.Inventory(a.cfg.Cluster)
	return simulated.New(a.reports.Put)
}

func (a *agent) newKubernetesBackend(ctx context.Context, start *protocol.AgentConfig) (backend, error) {
	cfg := a.cfg
	b, err := kube.New(ctx, kube.Config{
		Settings: kube.Settings(cfg.Kubernetes),
		Store:    podStore(cfg),
		Agent:    start.Self.GetId(),
		Journal:  start.Journal,
		Clock:    process.Clock,
		Report:   a.reports.Put,
		Archives: a.archives,
		Sessions: cfg.allowedSessions(),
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

func (a *agent) newProcessBackend(ctx context.Context, start *protocol.AgentConfig) (backend, error) {
	cfg := a.cfg
	const always = ability.AnyBackend | ability.HostCommands | ability.DefaultNetwork | ability.GraceCuts | ability.Workdirs
	start.Abilities = (always | cfg.allowedSessions()).Message()
	start.Inventory = protocol.Inventory(cfg.Cluster)
	if len(start.Inventory.GetNodes()) == 0 {
		host, warning, err := process.Host(ctx, cfg.GPUModel)
		if err != nil {
			return nil, err
		}
		if warning != "" {
			cfg.Log.Warn(warning)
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
		Report:      a.reports.Put,
		Archives:    a.archives,
		Scratch:     filepath.Join(cmp.Or(cfg.Scratch, os.TempDir()), "muster-"+start.Self.GetId()),
		Journal:     start.Journal,
	})
}

func podStore(cfg Config) pod.Store { return pod.Store(filepath.Join(cfg.Dir, "pods")) }
