package resource

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/proto/logv1"
)

// Segment is some of the fleet's nodes: those of one cluster, or those of one GPU model. A queue may have a quota in each. With both
// fields it is the nodes of that model in that cluster, and the zero Segment is the whole fleet.
type Segment struct{ Cluster, Model string }

// SegmentOf returns the narrowest one that has an assignment's node.
func SegmentOf(a *logv1.Slot) Segment { return Segment{a.GetCluster(), a.GetGpuModel()} }

// IsFleet reports whether it has all nodes.
func (s Segment) IsFleet() bool { return s == Segment{} }

// Has reports whether an assignment's node is in the segment.
func (s Segment) Has(a *logv1.Slot) bool { return s.Includes(SegmentOf(a)) }

// Includes reports whether all nodes of another segment are in this one.
func (s Segment) Includes(other Segment) bool {
	return (s.Cluster == "" || s.Cluster == other.Cluster) && (s.Model == "" || s.Model == other.Model)
}

// Wider returns the segments that include this one, and in which a queue may have a quota of its own: its cluster and its model.
func (s Segment) Wider() []Segment {
	if s.Model == "" {
		return []Segment{{Cluster: s.Cluster}}
	}
	return []Segment{{Cluster: s.Cluster}, {Model: s.Model}}
}

// Compare puts the fleet first, then the models, and then each cluster with its models.
func (s Segment) Compare(other Segment) int {
	if s.Cluster != other.Cluster {
		return strings.Compare(s.Cluster, other.Cluster)
	}
	return cmp.Compare(s.Model, other.Model)
}

// SortedSegments returns the keys of a map in order.
func SortedSegments[V any](bySegment map[Segment]V) []Segment {
	return slices.SortedFunc(maps.Keys(bySegment), Segment.Compare)
}

// Field returns the path of its quota in a queue's document.
func (s Segment) Field() []string {
	switch {
	case s.Cluster != "":
		return []string{"clusters", s.Cluster}
	case s.Model != "":
		return []string{"gpuModels", s.Model}
	}
	return nil
}

// FieldNamed returns the dotted path of a field of that quota.
func (s Segment) FieldNamed(name string) string { return strings.Join(append(s.Field(), name), ".") }
