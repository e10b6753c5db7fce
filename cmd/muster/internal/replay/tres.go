package replay

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// An allocation is what Slurm gave a job, over all its nodes.
type allocation struct {
	nodes, cpus, gpus int32
	memoryMiB         float64
	// gpuType is empty unless all the GPUs have the same.
	gpuType string
}

// allocation reads a list such as "billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1". It ignores the
// resources that it does not know.
func (p *parser) allocation(text string) (a allocation) {
	var typedGPUs, gpusOfLastType int32
	for item := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.ToLower(strings.TrimSpace(item)), "=")
		gpuType, isTyped := strings.CutPrefix(name, "gres/gpu:")
		switch {
		case name == "node":
			a.nodes = p.tresCount(name, value)
		case name == "cpu":
			a.cpus = p.tresCount(name, value)
		case name == "mem":
			a.memoryMiB = p.scaled(name, value, mebibyte) / mebibyte
		case name == "gres/gpu":
			a.gpus = p.tresCount(name, value)
		case isTyped:
			a.gpuType, gpusOfLastType = gpuType, p.tresCount(name, value)
			typedGPUs += gpusOfLastType
		}
	}
	// The untyped count includes the typed ones, but a site may account for either alone.
	a.gpus = max(a.gpus, typedGPUs)
	if gpusOfLastType != a.gpus {
		a.gpuType = ""
	}
	if a.cpus == 0 && a.gpus == 0 {
		p.fail(sacctTRES, text, "a list of resources with CPUs or GPUs, like cpu=8,gres/gpu=1,mem=64G,node=1")
	}
	return a
}

const mebibyte = 1 << 20

var scaledNumber = regexp.MustCompile(`^(\d{1,15}(?:\.\d+)?)([kmgtp]?)$`)

// scaled reads a number such as 62.50G. Slurm's units are powers of 1,024. One without a unit is in plainUnit.
func (p *parser) scaled(name, value string, plainUnit float64) float64 {
	parts := scaledNumber.FindStringSubmatch(value)
	if parts == nil {
		p.fail(sacctTRES, name+"="+value, "an amount like cpu=8 or mem=64G")
		return 0
	}
	n, _ := strconv.ParseFloat(parts[1], 64)
	if parts[2] == "" {
		return n * plainUnit
	}
	return n * math.Pow(1024, float64(1+strings.Index("kmgtp", parts[2])))
}

// tresCount takes units too, since sacct may write 2,048 nodes as 2K.
func (p *parser) tresCount(name, value string) int32 {
	n := math.Round(p.scaled(name, value, 1))
	if n > math.MaxInt32 {
		p.fail(sacctTRES, name+"="+value, "a count that a fleet could have")
		return 0
	}
	return int32(n)
}

// podSets returns a pod for each node, with equal parts of the CPUs and the memory. If the GPUs do not divide evenly, the
// pods of a first set have one more.
func (a allocation) podSets() (sets []podSet) {
	pods := cmp.Or(a.nodes, fewestPods(a.gpus))
	larger := a.gpus % pods
	if larger > 0 {
		sets = append(sets, a.podSet(larger, pods, a.gpus/pods+1))
	}
	return append(sets, a.podSet(pods-larger, pods, a.gpus/pods))
}

func (a allocation) podSet(count, ofPods, gpusEach int32) podSet {
	set := podSet{count: count, resources: map[string]string{}}
	if milliCPUs := 1000 * int64(a.cpus) / int64(ofPods); milliCPUs > 0 {
		set.resources[cpuResource] = strconv.FormatInt(milliCPUs, 10) + "m"
	}
	if mib := math.Floor(a.memoryMiB / float64(ofPods)); mib > 0 {
		set.resources[memoryResource] = strconv.FormatFloat(mib, 'f', 0, 64) + "Mi"
	}
	if gpusEach > 0 {
		set.resources[gpuResource] = strconv.Itoa(int(gpusEach))
		set.models = strings.Fields(a.gpuType)
	}
	return set
}
