// Package pod is what the backends that run real pods have in common: a piece's pods, their variables, and the store of
// their output.
package pod

import (
	"fmt"
	"path"
	"strings"

	"github.com/muster-sched/muster/proto/busv1"
)

// Pod is one pod of a piece.
type Pod struct {
	Set     *busv1.PodSet
	Rank    int32 // its number in the whole gang
	Index   int32 // its number in its pod set
	Node    string
	Devices []string
	// GPUModel is empty unless it has GPUs of a known model.
	GPUModel string
}

// Of returns a piece's pods, by rank.
func Of(piece *busv1.Piece) []Pod {
	var pods []Pod
	var firstRank int32 // of the pod set at hand
	for _, set := range piece.GetPodSets() {
		for _, assignment := range set.GetPods() {
			// An assignment lists the devices of all its pods, an equal number for each, in the pods' order.
			devices := assignment.GetDevices()
			perPod := len(devices) / int(assignment.GetCount())
			for i := range assignment.GetCount() {
				index := assignment.GetFirst() + i
				pods = append(pods, Pod{
					Set:      set,
					Rank:     firstRank + index,
					Index:    index,
					Node:     assignment.GetNode(),
					Devices:  devices[:perPod],
					GPUModel: assignment.GetGpuModel(),
				})
				devices = devices[perPod:]
			}
		}
		firstRank += set.GetSize()
	}
	return pods
}

// WorldSize counts the pods of a piece's whole gang, in all clusters.
func WorldSize(piece *busv1.Piece) int {
	size := 0
	for _, set := range piece.GetPodSets() {
		size += int(set.GetSize())
	}
	return size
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
		fmt.Sprint("WORLD_SIZE=", WorldSize(piece)),
		fmt.Sprint("PET_NNODES=", p.Set.GetSize()),
		fmt.Sprint("PET_NODE_RANK=", p.Index),
		"PYTHONUNBUFFERED=1", // Otherwise Python holds back its output, and loses it when the pod is stopped.
	}
	if piece.GetTasks() > 0 {
		env = append(env, fmt.Sprint("MUSTER_TASK=", piece.GetTask()), fmt.Sprint("MUSTER_TASKS=", piece.GetTasks()))
	}
	if gpus := p.Set.GetGpus(); gpus > 0 {
		env = append(env, fmt.Sprint("PET_NPROC_PER_NODE=", gpus))
	}
	if p.GPUModel != "" {
		env = append(env, "MUSTER_GPU_MODEL="+p.GPUModel)
	}
	return env
}

// Folder returns where the pod starts, given where its copy of the workdir is. It is empty if the job says nothing of that.
func (p Pod) Folder(workdir string) string {
	if path.IsAbs(p.Set.GetChdir()) {
		return p.Set.GetChdir()
	}
	return path.Join(workdir, p.Set.GetChdir())
}

// Addresses returns the variables that say where the pod's peers are. They have values only in a piece that was told
// to start.
func (p Pod) Addresses(piece *busv1.Piece) []string {
	firstOfGang := piece.GetPodSets()[0].GetEndpoint()
	firstOfSet := p.Set.GetEndpoint()
	env := []string{
		"MASTER_ADDR=" + firstOfGang.GetHost(),
		fmt.Sprint("MASTER_PORT=", firstOfGang.GetPort()),
		"PET_MASTER_ADDR=" + firstOfSet.GetHost(),
		fmt.Sprint("PET_MASTER_PORT=", firstOfSet.GetPort()),
	}
	if WorldSize(piece) <= mostHosts {
		env = append(env, "MUSTER_HOSTS="+hostList(piece))
	}
	return env
}

const (
	// The pods of a gang up to this size are told every rank's address.
	mostHosts = 1024
	// Linux starts no program with a longer variable than 128 KiB.
	longestHostList = 128<<10 - 64
)

// ReportsHosts reports whether the log needs the address of each of a piece's pods. A gang of one has its endpoint.
func ReportsHosts(piece *busv1.Piece) bool {
	size := WorldSize(piece)
	return 1 < size && size <= mostHosts
}

func hostList(piece *busv1.Piece) string {
	if WorldSize(piece) == 1 {
		return piece.GetPodSets()[0].GetEndpoint().GetHost()
	}
	list := strings.Join(piece.GetHosts(), ",")
	if len(list) > longestHostList {
		return ""
	}
	return list
}
