package place

import "github.com/muster-sched/muster/internal/bound"

// A shapeCache is what each cluster last had for one shape. Its lists are in the order of Index.clusters.
type shapeCache struct {
	measurements []*measurement
	// These are for a shape of one pod.
	cheapest   []cheapestNode
	lastWinner *cluster
}

// The shapes' caches start again once they hold so many choices, of which one large shape can have millions.
const maxKeptChoices = 1 << 21

// cacheFor returns nil for a request that sees other room than the shape's other jobs do.
func (x *Index) cacheFor(r *Request) *shapeCache {
	if r.Booked != nil || r.onlyDomain != nil {
		return nil
	}
	if x.keptChoices > maxKeptChoices {
		x.dropShapes()
	}
	if cache := x.shapes[r.Shape.Key]; cache != nil {
		return cache
	}
	if len(x.shapes) == x.Bounds.Value(bound.CachedOffers) {
		x.Bounds.Reached(bound.CachedOffers)
		x.dropShapes()
	}
	if x.shapes == nil {
		x.shapes = map[string]*shapeCache{}
	}
	cache := new(shapeCache)
	x.shapes[r.Shape.Key] = cache
	return cache
}

func (x *Index) dropShapes() { x.shapes, x.keptChoices = nil, 0 }

// measurement returns one that is still true, or nil. The cache may be nil.
func (cache *shapeCache) measurement(c *cluster) *measurement {
	if cache == nil {
		return nil
	}
	if cache.measurements != nil {
		if m := cache.measurements[c.position]; m != nil && m.changes == c.changes {
			return m
		}
	}
	if cache.cheapest == nil {
		return nil
	}
	// If FitSingle found no node, it has looked at just the nodes that a measurement would.
	if last := cache.cheapest[c.position]; last.cost == noNode && last.isCurrent(c) {
		m := newMeasurement(c, 1)
		m.work += last.work
		return m
	}
	return nil
}

// keep stores a measurement if it holds for all of the shape's jobs. The cache may be nil.
func (x *Index) keep(cache *shapeCache, m *measurement) {
	if cache == nil || m.metNomination {
		return
	}
	if cache.measurements == nil {
		cache.measurements = make([]*measurement, len(x.clusters))
	}
	kept := &cache.measurements[m.cluster.position]
	if *kept != nil {
		x.keptChoices -= (*kept).choices
	}
	*kept = m
	x.keptChoices += m.choices
}
