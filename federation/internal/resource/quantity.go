package resource

import (
	"fmt"
	"strconv"
	"strings"

	kube "k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-sched/muster/internal/podspec"
)

// The resources that Muster treats specially.
const (
	CPU    = "cpu"
	Memory = "memory"
	GPU    = "nvidia.com/gpu"
)

// Parse reads a Kubernetes quantity as an amount of the named resource. Parts of a millicore or of a byte round up.
// Every other resource comes in whole units.
func Parse(name, text string) (int64, error) {
	q, err := podspec.ParseQuantity(text)
	var scale kube.Scale
	if name == CPU {
		scale = kube.Milli
	}
	switch {
	case err != nil:
		return 0, err
	case q.Cmp(*kube.NewScaledQuantity(Ceiling, scale)) >= 0:
		return 0, fmt.Errorf("%s is too large; keep it below %s", text, Format(name, Ceiling))
	}
	amount := q.ScaledValue(scale)
	switch {
	case inBytes(name) && strings.HasSuffix(text, "m"):
		return 0, fmt.Errorf("%s counts thousandths of a byte; write %sMi", text, strings.TrimSuffix(text, "m"))
	case !inBytes(name) && name != CPU && q.CmpInt64(amount) != 0:
		return 0, fmt.Errorf("%s is a fraction, and %s is not shared; write a whole number", text, name)
	}
	return amount, nil
}

// Format writes an amount of the named resource as a quantity that Parse reads back exactly.
func Format(name string, amount int64) string {
	switch {
	case name == CPU && amount%1000 == 0:
		return strconv.FormatInt(amount/1000, 10)
	case name == CPU:
		return strconv.FormatInt(amount, 10) + "m"
	case inBytes(name) && amount%(1<<20) == 0:
		return kube.NewQuantity(amount, kube.BinarySI).String()
	case inBytes(name) && amount%1_000_000 == 0:
		return kube.NewQuantity(amount, kube.DecimalSI).String()
	case inBytes(name):
		return kube.NewQuantity(amount, kube.BinarySI).String()
	}
	return strconv.FormatInt(amount, 10)
}

func inBytes(name string) bool {
	return name == Memory || name == "ephemeral-storage" || strings.HasPrefix(name, "hugepages-")
}

// Step returns the least amount of the named resource that people would ask for.
func Step(name string) int64 {
	switch {
	case name == CPU:
		return 100
	case inBytes(name):
		return 1 << 20
	}
	return 1
}
