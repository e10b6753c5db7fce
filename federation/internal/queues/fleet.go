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
	// Capacity is that of all clusters together.
	Capacity resource.Vector
	// Complete means that no cluster of the federation is left out.
	Complete bool

	positions  map[string]int             // in Clusters
	guaranteed map[string]resource.Vector // the sum of all guarantees in each cluster, and under "" in the fleet
	capacities map[string]*capacity       // likewise
}

// NewFleet takes the clusters of a View that take work, each with its room when it is idle.
func NewFleet(v *state.View, clusters []place.Cluster) *Fleet {
	f := &Fleet{
		Clusters:   clusters,
		Complete:   len(clusters) == v.Clusters.Len(),
		positions:  map[string]int{},
		guaranteed: v.Guarantees(),
	}
	for i, c := range clusters {
		f.positions[c.Name] = i
		f.Capacity = f.Capacity.Plus(1, c.Free)
	}
	f.capacities = map[string]*capacity{"": {whole: f.Capacity, unguaranteed: f.Capacity}}
	for cluster, guaranteed := range f.guaranteed {
		f.capacities[cluster] = &capacity{whole: f.capacityOf(cluster), unguaranteed: f.capacityOf(cluster).Without(guaranteed)}
	}
	return f
}

// Position returns a cluster's index in Clusters, or false if the cluster takes no work.
func (f *Fleet) Position(cluster string) (int, bool) {
	i, ok := f.positions[cluster]
	return i, ok
}

func (f *Fleet) capacityOf(cluster string) resource.Vector {
	if cluster == "" {
		return f.Capacity
	}
	if i, ok := f.positions[cluster]; ok {
		return f.Clusters[i].Free
	}
	return nil
}

// Scale lowers a guarantee in proportion, wherever all guarantees add up to more than there is. The cluster is empty
// for a guarantee in the whole fleet.
func (f *Fleet) Scale(cluster string, guarantee resource.Vector) resource.Vector {
	return guarantee.Shrink(f.guaranteed[cluster], f.capacityOf(cluster))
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
