package resource

import (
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
func (s Segment) Has(a *logv1.Slot) bool {
	return (s.Cluster == "" || s.Cluster == a.GetCluster()) && (s.Model == "" || s.Model == a.GetGpuModel())
}

// Wider is for the segment of a node. It returns those in which a queue's quotas count that node: its cluster, and its model if it has one.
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
	return strings.Compare(s.Model, other.Model)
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
