package spec

import (
	"fmt"
	"strings"

	kube "k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/internal/podspec"
)

// Amount reads a Kubernetes quantity as an amount of the named resource. Parts of a millicore or of a byte round up.
// Every other resource comes in whole units.
func Amount(name, text string) (int64, error) {
	quantity, err := podspec.ParseQuantity(text)
	if err != nil {
		return 0, err
	}
	var scale kube.Scale
	if name == resource.CPU {
		scale = kube.Milli
	}
	if quantity.Cmp(*kube.NewScaledQuantity(resource.Ceiling, scale)) >= 0 {
		return 0, fmt.Errorf("%s is too large; keep it below %s", text, resource.Format(name, resource.Ceiling))
	}

	amount := quantity.ScaledValue(scale)
	isDivisible := resource.InBytes(name) || name == resource.CPU
	switch {
	case resource.InBytes(name) && strings.HasSuffix(text, "m"):
		return 0, fmt.Errorf("%s counts thousandths of a byte; write %sMi", text, strings.TrimSuffix(text, "m"))
	case !isDivisible && quantity.CmpInt64(amount) != 0:
		return 0, fmt.Errorf("%s is a fraction, and %s is not shared; write a whole number", text, name)
	}
	return amount, nil
}
