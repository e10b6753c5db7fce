package resource

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// MaxNames bounds the resources of one federation, and so the length of a Vector.
const MaxNames = 256

// Names lists resources by their place in a Vector. It only grows, so a vector keeps its meaning.
type Names []string

// NewNames starts with memory and cpu, which makes every later resource the scarcer in Compare.
func NewNames() Names { return Names{Memory, CPU} }

// Vector reads quantities, and gives a place to each resource that has none. Copies of n are not affected.
func (n *Names) Vector(quantities map[string]string) (Vector, error) {
	return n.read(quantities, 0)
}

// Limit is Vector for upper bounds: a resource that is not named has none.
func (n *Names) Limit(quantities map[string]string) (Limit, error) {
	return n.read(quantities, Ceiling)
}

func (n *Names) read(quantities map[string]string, unnamed int64) ([]int64, error) {
	var amounts []int64
	for _, name := range slices.Sorted(maps.Keys(quantities)) {
		amount, err := Parse(name, quantities[name])
		if err != nil {
			return nil, err
		}
		i := slices.Index(*n, name)
		if i < 0 {
			if i = len(*n); i == MaxNames {
				return nil, fmt.Errorf("%s is one resource more than the %d that a federation may name; use a known one", name, MaxNames)
			}
			*n = append(slices.Clip(*n), name)
		}
		for len(amounts) <= i {
			amounts = append(amounts, unnamed)
		}
		amounts[i] = amount
	}
	return amounts, nil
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
