// Package device tells which resources are GPUs. Apply goes by it, so its answers are part of the stored format.
package device

import (
	"regexp"
	"strings"
)

// notGPUs matches the devices that GPU nodes often offer beside their GPUs, such as network cards.
var notGPUs = regexp.MustCompile(`rdma|\broce|infiniband|sriov|mlnx|mellanox|hostdev|sgx|networking|` +
	`^(vpc\.amazonaws\.com|kubernetes\.io|devices\.kubevirt\.io|smarter-devices)/|/(efa|nics?|kvm|fuse|tun|licen[cs]es?)$`)

// IsGPU reports whether the named resource is a GPU, or another accelerator that has a model.
func IsGPU(name string) bool { return strings.Contains(name, "/") && !notGPUs.MatchString(name) }
