package podspec

import (
	"fmt"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Faults keeps the first fault that is found and ignores the others, so that rules read as a list.
type Faults struct{ Fault *musterv1.Refusal }

// Fail refuses a field.
func (f *Faults) Fail(field, format string, args ...any) {
	if f.Fault == nil {
		f.Fault = &musterv1.Refusal{Field: strings.TrimPrefix(field, "."), Message: fmt.Sprintf(format, args...)}
	}
}

// A nameValidator is one of Kubernetes' own. It returns what is wrong with a name.
type nameValidator = func(name string) (problems []string)

// checkName refuses a name with the first problem that the validator finds, less the examples that Kubernetes adds.
func (f *Faults) checkName(path, name string, validate nameValidator) {
	if problems := validate(name); len(problems) > 0 {
		advice, _, _ := strings.Cut(problems[0], " (e.g.")
		f.Fail(path, "Kubernetes would reject %.64q: %s", name, advice)
	}
}
