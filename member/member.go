// Package member is the agent: it makes one cluster run the pieces that the brokers place there, and reports back.
// It makes only outbound connections.
package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/gpumodel"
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
	// Etcd, if it has endpoints, is where the agents of one cluster compete for its lease. An agent without the lease stands
	// by, even if another agent has its directory. Without etcd, any agent takes over from an agent that is silent.
	Etcd registry.Config
	// User is the name or id of the user that process pods run as. The default is nobody for root, and else the
	// agent's user.
	User string
	// StopPods stops the processes when Run returns, and their jobs run again later. Without it the processes go on,
	// for the next run to adopt.
	StopPods bool
	// Scratch is where process pods get their copies of a workdir. Their user must be able to reach it. The default is the
	// system's folder for temporary files.
	Scratch string
	// GPUModel, for a cluster whose one node is this host, takes the place of the model that nvidia-smi tells.
	GPUModel string
	// NoExec turns off exec and interactive jobs, and NoPortForward the forwarding of ports.
	NoExec, NoPortForward bool
	// Kubernetes is for a Cluster with that backend.
	Kubernetes Kubernetes

	Log *slog.Logger
	// Joined is called once the brokers know the cluster's nodes.
	Joined func()
}

// Run runs an agent until ctx ends, and then returns nil, or until it cannot go on.
//
// The process backend runs the calling program again to supervise pods. That never reaches the program's main.
func Run(ctx context.Context, cfg Config) error {
	cfg.Cluster = proto.CloneOf(cmp.Or(cfg.Cluster, new(musterv1.Cluster)))
	cfg.Cluster.Name = cmp.Or(cfg.Cluster.GetName(), cfg.Join.GetCluster())
	name := cfg.Cluster.GetName()

	err := checkAndRun(ctx, cfg)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil // The caller has ended the run, which is no failure.
	}
	return fmt.Errorf("cluster %q: %w", name, err)
}

func checkAndRun(ctx context.Context, cfg Config) error {
	name := cfg.Cluster.GetName()
	document := &musterv1.Document{Kind: &musterv1.Document_Cluster{Cluster: cfg.Cluster}}
	if err := federation.Check(document); err != nil {
		return err
	}
	if err := checkGPUModel(cfg); err != nil {
		return err
	}
	cfg.Log = cmp.Or(cfg.Log, slog.Default()).With("cluster", name)
	return runAgent(ctx, cfg)
}

func checkGPUModel(cfg Config) error {
	switch {
	case cfg.GPUModel == "":
		return nil
	case cfg.Cluster.GetBackend() == federation.Kubernetes:
		return errors.New("--gpu-model is for a host that runs processes; give Kubernetes nodes the label muster/gpu-model")
	case len(cfg.Cluster.GetNodes()) > 0:
		return errors.New("--gpu-model is for a cluster that lists no nodes; give those of the fleet file a gpuModel")
	case !gpumodel.IsValid(cfg.GPUModel):
		return fmt.Errorf(`--gpu-model: %.64q is not a model's name; use at most 63 lower-case letters, digits, "-", "_" and ".", as in a100-80gb`,
			cfg.GPUModel)
	}
	return nil
}
