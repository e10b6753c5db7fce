package queues

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// WholeFleet is what Fleet.Fraction returns for all of the fleet.
const WholeFleet = 1 << 30

// Fleet is the capacity that the queues share: that of the clusters that take work. It never changes once it is made.
type Fleet struct {
	// Clusters are in the order of their names, as is every list by cluster.
	Clusters []place.Cluster
	// Models are the GPU models of their nodes, by name.
	Models []place.Model
	// Capacity is that of all clusters together.
	Capacity resource.Vector
	// Complete means that no cluster of the federation is left out.
	Complete bool

	// Guaranteed is the sum of all guarantees in each segment.
	Guaranteed map[state.Segment]resource.Vector

	positions  map[string]int   // in Clusters
	ofModel    map[string][]int // the positions of the clusters that have each model
	capacities map[state.Segment]*capacity
}

// NewFleet takes the room that a View's clusters have when they are idle.
func NewFleet(v *state.View, idle *place.Index) *Fleet {
	f := &Fleet{Clusters: idle.Clusters(), Models: idle.Models(), Guaranteed: v.Guarantees(), positions: map[string]int{}}
	f.Complete = len(f.Clusters) == v.Clusters.Len()
	whole := map[state.Segment]resource.Vector{}
	for i, c := range f.Clusters {
		f.positions[c.Name] = i
		f.Capacity = f.Capacity.Plus(1, c.Free)
		whole[state.Segment{Cluster: c.Name}] = c.Free
	}
	f.ofModel = map[string][]int{}
	for segment := range v.Models.All() {
		if i, takesWork := f.positions[segment.Cluster]; takesWork {
			f.ofModel[segment.Model] = append(f.ofModel[segment.Model], i)
		}
	}
	for _, m := range f.Models {
		whole[state.Segment{Model: m.Name}] = m.Free
	}
	whole[state.Segment{}] = f.Capacity
	f.capacities = map[state.Segment]*capacity{{}: {whole: f.Capacity, unguaranteed: f.Capacity}}
	for segment, guaranteed := range f.Guaranteed {
		f.capacities[segment] = &capacity{whole: whole[segment], unguaranteed: whole[segment].Without(guaranteed)}
	}
	return f
}

// Position returns a cluster's index in Clusters, or false if the cluster takes no work.
func (f *Fleet) Position(cluster string) (int, bool) {
	i, ok := f.positions[cluster]
	return i, ok
}

// Scale lowers a queue's guarantee in a segment in proportion, wherever all guarantees add up to more than there is.
func (f *Fleet) Scale(segment state.Segment, guarantee resource.Vector) resource.Vector {
	return guarantee.Shrink(f.Guaranteed[segment], f.capacities[segment].whole)
}

// Fraction returns the greatest part of the fleet that total takes of any resource, from 0 to WholeFleet.
func (f *Fleet) Fraction(total resource.Vector) int64 {
	part := resource.Dominant(total, f.Capacity, total)
	if part.Part >= part.Of {
		return WholeFleet
	}
	return part.Scale(WholeFleet)
}

// Includes reports whether all of a job's pieces are in clusters of the fleet.
func (f *Fleet) Includes(job *state.Job) bool {
	if f.Complete {
		return true
	}
	for _, piece := range job.Pieces() {
		if _, ok := f.positions[piece.Cluster]; !ok {
			return false
		}
	}
	return true
}
