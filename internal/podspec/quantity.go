package podspec

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// plausibleQuantity keeps some texts from Kubernetes' parser. That takes time which grows with the exponent, and reads a
// bare suffix such as "Gi" as zero.
var plausibleQuantity = regexp.MustCompile(`^[+-]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d{1,2}|[A-Za-z]{0,2})$`)

// ParseQuantity reads a quantity that is not negative.
func ParseQuantity(text string) (resource.Quantity, error) {
	if !plausibleQuantity.MatchString(text) {
		return resource.Quantity{}, notAQuantity(text)
	}
	q, err := resource.ParseQuantity(text)
	if err != nil {
		return q, notAQuantity(text)
	}
	if q.Sign() < 0 {
		return q, fmt.Errorf("%s is negative; write 0 or more", text)
	}
	return q, nil
}

func notAQuantity(text string) error {
	return fmt.Errorf("%q is not a quantity; write one like 4, 0.5, 500m or 16Gi", text)
}

func isWhole(q resource.Quantity) bool {
	rounded := q.DeepCopy()
	return rounded.RoundUp(0) // RoundUp reports whether the amount stayed the same.
}
