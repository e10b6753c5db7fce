package preempt

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Standing is how firmly an attempt holds its room. A job may evict at once what would stand below it.
type Standing uint8

const (
	// Borrowed room is beyond the queue's guarantee.
	Borrowed Standing = iota
	// Guaranteed room is within it.
	Guaranteed
	// GuaranteedLocally room is within the queue's guarantee in each of its clusters.
	GuaranteedLocally
)

// A Allowance is one guarantee, and what is left of it.
type Allowance struct{ whole, left resource.Vector }

// NewAllowance returns one of which nothing is used.
func NewAllowance(whole resource.Vector) Allowance { return Allowance{whole, slices.Clone(whole)} }

// Covers reports whether total asks for some resource that the guarantee names, and fits what is left of all that it names.
func (p Allowance) Covers(total resource.Vector) (asks bool) {
	for i, amount := range p.whole {
		if amount > 0 && total.At(i) > 0 {
			if asks = total[i] <= p.left.At(i); !asks {
				return false
			}
		}
	}
	return asks
}

// With returns what would be left if so much were given back.
func (p Allowance) With(total resource.Vector) Allowance {
	return Allowance{p.whole, p.left.Plus(1, total)}
}

func (p Allowance) without(total resource.Vector) Allowance {
	return Allowance{p.whole, p.left.Plus(-1, total)}
}

// Guarantee is what a leaf queue can count on.
type Guarantee struct {
	Global Allowance
	Local  map[string]Allowance // by cluster
}

// Clone returns a copy that can be used up by itself.
func (g Guarantee) Clone() *Guarantee { return &Guarantee{g.Global.With(nil), maps.Clone(g.Local)} }

// Admit reports whether an attempt is guaranteed, and then uses up what it takes.
func (g *Guarantee) Admit(total resource.Vector) bool {
	covered := g.Global.Covers(total)
	if covered {
		g.Take(total)
	}
	return covered
}

// Take uses up as much of total as is left.
func (g *Guarantee) Take(total resource.Vector) { g.Global.left.Add(-1, total) }

// AdmitLocally is Admit for the parts in clusters. The slots add up to total.
func (g *Guarantee) AdmitLocally(shape *state.Shape, slots []*state.Assignment, total resource.Vector) bool {
	if len(g.Local) == 0 {
		return false
	}
	pieces := map[string]resource.Vector{}
	for _, slot := range slots {
		if c := slot.GetCluster(); pieces[c] == nil {
			if pieces[c] = shape.Request(c, slots); !g.Local[c].Covers(pieces[c]) {
				return false
			}
		}
	}
	for c, piece := range pieces {
		g.Local[c] = g.Local[c].without(piece)
	}
	g.Take(total)
	return true
}
