// Package pod is what the backends that run real pods have in common: a piece's pods, their variables, and the store of
// their output.
package pod

import (
	"fmt"

	"github.com/muster-sched/muster/proto/busv1"
)

// Pod is one of a piece's.
type Pod struct {
	Set         *busv1.PodSet
	Rank, Index int32 // in the gang, and in its set
	Node        string
	Devices     []string
}

// Of returns a piece's pods, by rank.
func Of(piece *busv1.Piece) (pods []Pod) {
	var before int32
	for _, set := range piece.GetPodSets() {
		for _, run := range set.GetPods() {
			each := len(run.GetDevices()) / int(run.GetCount())
			for i := range run.GetCount() {
				index := run.GetFirst() + i
				pods = append(pods, Pod{set, before + index, index, run.GetNode(), run.GetDevices()[int(i)*each:][:each]})
			}
		}
		before += set.GetSize()
	}
	return pods
}

// World counts the pods of a piece's whole gang.
func World(piece *busv1.Piece) (pods int) {
	for _, set := range piece.GetPodSets() {
		pods += int(set.GetSize())
	}
	return pods
}

// Identity returns the variables that say who and where the pod is, each as NAME=VALUE.
func (p Pod) Identity(piece *busv1.Piece) []string {
	env := []string{
		"MUSTER_JOB=" + piece.GetJobName(),
		"MUSTER_JOB_ID=" + piece.GetJobId(),
		fmt.Sprint("MUSTER_ATTEMPT=", piece.GetAttempt()),
		"MUSTER_CLUSTER=" + piece.GetCluster(),
		"MUSTER_NODE=" + p.Node,
		"MUSTER_POD_SET=" + p.Set.GetName(),
		fmt.Sprint("RANK=", p.Rank),
		fmt.Sprint("WORLD_SIZE=", World(piece)),
		fmt.Sprint("PET_NNODES=", p.Set.GetSize()),
		fmt.Sprint("PET_NODE_RANK=", p.Index),
	}
	if gpus := p.Set.GetGpus(); gpus > 0 {
		env = append(env, fmt.Sprint("PET_NPROC_PER_NODE=", gpus))
	}
	return env
}

// Addresses returns those that say where its peers are. They have values only in a piece that was told to start.
func (p Pod) Addresses(piece *busv1.Piece) []string {
	master, first := piece.GetPodSets()[0].GetEndpoint(), p.Set.GetEndpoint()
	return []string{
		"MASTER_ADDR=" + master.GetHost(),
		fmt.Sprint("MASTER_PORT=", master.GetPort()),
		"PET_MASTER_ADDR=" + first.GetHost(),
		fmt.Sprint("PET_MASTER_PORT=", first.GetPort()),
	}
}
