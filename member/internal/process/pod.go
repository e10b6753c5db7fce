package process

import (
	"fmt"
	"os"
	"strings"

	"github.com/muster-sched/muster/proto/busv1"
)

// A pod is one process to run.
type pod struct {
	set         *busv1.PodSet
	rank, index int32 // in the gang, and in its set
	node        string
	devices     []string
}

func podsOf(piece *busv1.Piece) (pods []pod) {
	var before int32
	for _, set := range piece.GetPodSets() {
		for _, run := range set.GetPods() {
			each := len(run.GetDevices()) / int(run.GetCount())
			for i := range run.GetCount() {
				index := run.GetFirst() + i
				pods = append(pods, pod{set, before + index, index, run.GetNode(), run.GetDevices()[int(i)*each:][:each]})
			}
		}
		before += set.GetSize()
	}
	return pods
}

// inherited returns the part of the agent's environment that pods see. It is a list of what is allowed, since there
// is no telling which other variables hold credentials.
func inherited() []string {
	env := []string{}
	for _, name := range []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR", "LD_LIBRARY_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// environment returns the pod's own variables. Of two with one name, the later counts.
func (p pod) environment(piece *busv1.Piece) []string {
	var world int32
	for _, set := range piece.GetPodSets() {
		world += set.GetSize()
	}
	master, first := piece.GetPodSets()[0].GetEndpoint(), p.set.GetEndpoint()
	env := []string{
		mark(piece),
		"MUSTER_JOB=" + piece.GetJobName(),
		"MUSTER_JOB_ID=" + piece.GetJobId(),
		fmt.Sprint("MUSTER_ATTEMPT=", piece.GetAttempt()),
		"MUSTER_CLUSTER=" + piece.GetCluster(),
		"MUSTER_NODE=" + p.node,
		"MUSTER_POD_SET=" + p.set.GetName(),
		fmt.Sprint("RANK=", p.rank),
		fmt.Sprint("WORLD_SIZE=", world),
		"MASTER_ADDR=" + master.GetHost(),
		fmt.Sprint("MASTER_PORT=", master.GetPort()),
		fmt.Sprint("PET_NNODES=", p.set.GetSize()),
		fmt.Sprint("PET_NODE_RANK=", p.index),
		"PET_MASTER_ADDR=" + first.GetHost(),
		fmt.Sprint("PET_MASTER_PORT=", first.GetPort()),
		"CUDA_VISIBLE_DEVICES=" + strings.Join(p.devices, ","),
	}
	if len(p.devices) > 0 {
		env = append(env, fmt.Sprint("PET_NPROC_PER_NODE=", len(p.devices)))
	}
	for name, value := range p.set.GetEnv() {
		env = append(env, name+"="+value)
	}
	return env
}
