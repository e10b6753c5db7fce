package round

import (
	"fmt"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A pool is the clusters that take work, and what they can guarantee.
type pool struct {
	clusters []place.Cluster
	places   map[string]int // in that list
	reaches  map[string]*[]bool
	whole    bool // no cluster is left out
	// These are by cluster, and for the whole pool under the empty name.
	capacity, promised map[string]resource.Vector
}

func newPool(v *state.View, clusters []place.Cluster) *pool {
	p := &pool{clusters, map[string]int{}, map[string]*[]bool{}, len(clusters) == v.Clusters.Len(), map[string]resource.Vector{}, v.Guarantees()}
	for i, c := range clusters {
		p.places[c.Name] = i
		p.capacity[c.Name], p.capacity[""] = c.Free, p.capacity[""].Plus(1, c.Free)
	}
	return p
}

// share returns one address for all reaches that are equal.
func (p *pool) share(reach []bool) *[]bool {
	key := fmt.Sprint(reach)
	if p.reaches[key] == nil {
		p.reaches[key] = &reach
	}
	return p.reaches[key]
}

// scale lowers a guarantee in proportion, where all of them add up to more than there is.
func (p *pool) scale(cluster string, guarantee resource.Vector) resource.Vector {
	return guarantee.Shrink(p.promised[cluster], p.capacity[cluster])
}

// ranksAs reports whether tenants surely stand in p as they do in another pool. It has all clusters then, and scales no
// guarantee, which is so for most changes to nodes.
func (p *pool) ranksAs(other *pool) bool {
	for cluster, promised := range p.promised {
		if p.capacity[cluster].Short(promised) >= 0 || other.capacity[cluster].Short(promised) >= 0 {
			return false
		}
	}
	return p.whole && other.whole
}

const wholePool = 1 << 30

// size returns the greatest share of the pool that total takes of any resource, as a part of wholePool.
func (p *pool) size(total resource.Vector) int64 {
	share := resource.Dominant(total, p.capacity[""], total)
	if share.Part >= share.Of {
		return wholePool
	}
	return share.Scale(wholePool)
}

// includes reports whether all of a job's pieces are in the pool.
func (p *pool) includes(job *state.Job) bool {
	if p.whole {
		return true
	}
	for _, piece := range job.Pieces() {
		if _, in := p.capacity[piece.Cluster]; !in {
			return false
		}
	}
	return true
}
