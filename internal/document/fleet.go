package document

import (
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Fleet is a checked fleet file. Its Documents are for the broker, so their clusters have no nodes and no backend.
type Fleet struct {
	*File
	// Clusters are for the agents.
	Clusters []*musterv1.Cluster
}

// ReadFleet reads a file of clusters and queues, and checks each by itself.
func ReadFleet(name string, r io.Reader, check Check) (*Fleet, error) {
	file, err := read(name, r, check)
	if err != nil {
		return nil, err
	}
	fleet := &Fleet{File: file}
	var faults fault.List
	for i, doc := range file.Documents {
		faults.Add(fault.Edit(fleet.add(doc, check), func(r *musterv1.Refusal) { r.Document = int32(i) }))
	}
	if !faults.IsEmpty() {
		return nil, file.Locate(faults.Refusal())
	}
	if len(fleet.Clusters) == 0 {
		return nil, fmt.Errorf("%s has no cluster; add a document that starts with `kind: Cluster`", name)
	}
	return fleet, nil
}

func (f *Fleet) add(doc *musterv1.Document, check Check) *musterv1.Refusal {
	if doc.GetJob() != nil || doc.GetReservation() != nil {
		return &musterv1.Refusal{Field: "kind", Message: "a fleet file holds only clusters and queues; give the rest to `muster apply`"}
	}
	if refusal := musterv1.AsRefusal(check(doc)); refusal != nil {
		return refusal
	}
	cluster := doc.GetCluster()
	if cluster == nil {
		return nil
	}
	switch {
	case f.Cluster(cluster.GetName()) != nil:
		return &musterv1.Refusal{Field: "name", Message: "names two clusters; rename one"}
	case cluster.GetBackend() == "simulated" && len(cluster.GetNodes()) == 0:
		return &musterv1.Refusal{Field: "nodes", Message: "is missing, and a simulated cluster has no host to measure; list its nodes"}
	}
	f.Clusters = append(f.Clusters, proto.CloneOf(cluster))
	cluster.Backend, cluster.Nodes = "", nil
	return nil
}

// Cluster returns the cluster of that name, or nil.
func (f *Fleet) Cluster(name string) *musterv1.Cluster {
	if i := slices.IndexFunc(f.Clusters, func(c *musterv1.Cluster) bool { return c.GetName() == name }); i >= 0 {
		return f.Clusters[i]
	}
	return nil
}
