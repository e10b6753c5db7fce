package resource

import (
	"cmp"
	"slices"
	"strings"
)

// MaxNames bounds the resources of one federation, and so the length of a Vector.
const MaxNames = 256

// Names lists resources by their place in a Vector. A later one counts as scarcer: see Compare.
type Names []string

// NewNames returns those that every federation has.
func NewNames() Names { return Names{Memory, CPU} }

// ByScarcity returns the names in an order that depends only on which they are: storage, memory, cpu, other resources,
// devices, and last GPUs.
func (n Names) ByScarcity() Names {
	return slices.SortedFunc(slices.Values(n), func(a, b string) int {
		return cmp.Or(cmp.Compare(scarcity(a), scarcity(b)), cmp.Compare(a, b))
	})
}

func scarcity(name string) int {
	switch {
	case name == Memory:
		return 1
	case InBytes(name):
		return 0
	case name == CPU:
		return 2
	case !IsDevice(name):
		return 3
	case !strings.HasSuffix(name, "/gpu"):
		return 4
	}
	return 5
}

// Vector reads canonical quantities. It leaves out the resources that are not among the names.
func (n Names) Vector(quantities map[string]string) Vector { return n.read(quantities, 0) }

// Limit is Vector for upper bounds: a resource without a quantity has none.
func (n Names) Limit(quantities map[string]string) Limit { return n.read(quantities, Ceiling) }

func (n Names) read(quantities map[string]string, absent int64) (amounts []int64) {
	for name, quantity := range quantities {
		i := slices.Index(n, name)
		if i < 0 {
			continue
		}
		for len(amounts) <= i {
			amounts = append(amounts, absent)
		}
		amounts[i] = Read(name, quantity)
	}
	return amounts
}

// Unknown returns the amounts that Vector leaves out and that are not zero, or nil.
func (n Names) Unknown(quantities map[string]string) (amounts map[string]int64) {
	for name, quantity := range quantities {
		if quantity == "0" || slices.Contains(n, name) {
			continue
		}
		if amounts == nil {
			amounts = map[string]int64{}
		}
		amounts[name] = Read(name, quantity)
	}
	return amounts
}

// Quantities writes the amounts of v that are not zero.
func (n Names) Quantities(v Vector) map[string]string {
	quantities := map[string]string{}
	for i, amount := range v {
		if amount != 0 {
			quantities[n[i]] = n.Format(i, amount)
		}
	}
	return quantities
}

// Format writes an amount of resource i.
func (n Names) Format(i int, amount int64) string { return Format(n[i], amount) }

// Describe writes v for a message, as in "4 cpu, 16Gi memory".
func (n Names) Describe(v Vector) string {
	var parts []string
	for i, amount := range slices.Backward(v) {
		if amount != 0 {
			parts = append(parts, n.Format(i, amount)+" "+n[i])
		}
	}
	if parts == nil {
		return "no resources"
	}
	return strings.Join(parts, ", ")
}

// Rounded returns v with each amount rounded to the nearest Step. An average would otherwise be shown to the byte.
func (n Names) Rounded(v Vector) Vector {
	rounded := make(Vector, len(v))
	for i, amount := range v {
		step := Step(n[i])
		rounded[i] = (amount + step/2) / step * step
	}
	return rounded
}
