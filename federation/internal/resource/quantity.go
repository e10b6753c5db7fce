package resource

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster-sched/muster/internal/device"
)

// The resources that Muster treats specially.
const (
	CPU    = "cpu"
	Memory = "memory"
	GPU    = "nvidia.com/gpu"
)

// Each suffix stands for 1024 or 1000 times the one before it.
var (
	binarySuffixes  = []string{"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}
	decimalSuffixes = []string{"", "k", "M", "G", "T", "P", "E"}
)

// Format writes an amount of the named resource as a Kubernetes quantity, in its canonical spelling.
//
// The log and the snapshots hold that spelling. It is written and read here, and not by Kubernetes' library, so that no
// version of that library can change what is stored.
func Format(name string, amount int64) string {
	switch {
	case name == CPU && amount%1000 == 0:
		return strconv.FormatInt(amount/1000, 10)
	case name == CPU:
		return strconv.FormatInt(amount, 10) + "m"
	case !InBytes(name):
		return strconv.FormatInt(amount, 10)
	case amount%(1<<20) == 0:
		return withSuffix(amount, 1024, binarySuffixes)
	case amount%1_000_000 == 0 || amount < 1024:
		return withSuffix(amount, 1000, decimalSuffixes)
	}
	return withSuffix(amount, 1024, binarySuffixes)
}

// withSuffix uses the largest suffix that leaves a whole number.
func withSuffix(amount, base int64, suffixes []string) string {
	power := 0
	for amount != 0 && amount%base == 0 {
		amount /= base
		power++
	}
	return strconv.FormatInt(amount, 10) + suffixes[power]
}

// Read is the inverse of Format. Package spec parses the quantities that people write.
func Read(name, canonical string) int64 {
	suffix := strings.TrimLeft(canonical, "0123456789")
	amount, _ := strconv.ParseInt(strings.TrimSuffix(canonical, suffix), 10, 64) // Format wrote these digits.
	if name == CPU && suffix == "" {
		return amount * 1000
	}
	for range slices.Index(binarySuffixes, suffix) {
		amount *= 1024
	}
	for range slices.Index(decimalSuffixes, suffix) {
		amount *= 1000
	}
	return amount
}

// InBytes reports whether the named resource is counted in bytes.
func InBytes(name string) bool {
	return name == Memory || name == "ephemeral-storage" || strings.HasPrefix(name, "hugepages-")
}

// IsDevice reports whether the named resource is a maker's device, such as a GPU.
func IsDevice(name string) bool { return strings.Contains(name, "/") }

// IsGPU reports whether the named resource is a GPU, or another accelerator that has a model.
func IsGPU(name string) bool { return device.IsGPU(name) }

// HasGPUs reports whether some canonical quantities have any.
func HasGPUs(quantities map[string]string) bool {
	for name, quantity := range quantities {
		if quantity != "0" && IsGPU(name) {
			return true
		}
	}
	return false
}

// Step returns the least amount of the named resource that people would ask for.
func Step(name string) int64 {
	switch {
	case name == CPU:
		return 100
	case InBytes(name):
		return 1 << 20
	}
	return 1
}
