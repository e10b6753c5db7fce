package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/musterv1"
)

// byCluster has amounts by cluster, and in all clusters under the empty name.
type byCluster = map[string]resource.Vector

// sumGuarantees brings the parents' guarantees up to date. It returns what the queues below each parent are guaranteed. The
// parent of the top queues has the empty name.
func (s *State) sumGuarantees() map[string]byCluster {
	below := map[string]byCluster{}
	for _, old := range slices.Backward(s.Queues.values()) { // A name sorts before those below it.
		guarantees := byCluster{}
		maps.Copy(guarantees, below[old.Name])
		for cluster, local := range old.Local {
			named := old.Spec.GetClusters()[cluster].GetGuarantee()
			guarantees[cluster] = s.guaranteeInForce(named, local.Guarantee, guarantees[cluster])
		}
		guarantees[""] = s.guaranteeInForce(old.Spec.GetGuarantee(), old.Guarantee, guarantees[""])

		queue := s.editQueue(old.Name)
		queue.Guarantee = guarantees[""]
		queue.Guarantees = guarantees

		parent := Parent(queue.Name)
		if below[parent] == nil {
			below[parent] = byCluster{}
		}
		for cluster, guarantee := range guarantees {
			below[parent][cluster] = below[parent][cluster].Plus(1, guarantee)
		}
	}
	return below
}

// guaranteeInForce returns a queue's own amount of each resource that its document names, and its children's sum of the others.
func (v *View) guaranteeInForce(named map[string]string, own, children resource.Vector) resource.Vector {
	guarantee := make(resource.Vector, len(v.Resources))
	for i, name := range v.Resources {
		if named[name] != "" {
			guarantee[i] = own.At(i)
		} else {
			guarantee[i] = children.At(i)
		}
	}
	return guarantee
}

// checkGuarantees refuses the last of a command's queues on whose path the guarantees do not add up.
func (s *State) checkGuarantees(docs []*musterv1.Document) *musterv1.Refusal {
	below, checked := s.sumGuarantees(), map[string]bool{}
	for i, doc := range slices.Backward(docs) {
		for queue := range s.Path(doc.GetQueue().GetName()) {
			if checked[queue.Name] {
				break
			}
			checked[queue.Name] = true
			if refusal := cmp.Or(s.checkChildren(queue, below[queue.Name]), s.checkClusters(queue)); refusal != nil {
				refusal.Document = int32(i)
				return refusal
			}
		}
	}
	return nil
}

// checkChildren refuses children that are guaranteed more than their parent is, or than it may use.
func (v *View) checkChildren(parent *Queue, children byCluster) *musterv1.Refusal {
	for _, cluster := range slices.Sorted(maps.Keys(children)) {
		quota, named, at := parent.Quota, parent.Spec.GetGuarantee(), ""
		if cluster != "" {
			quota = parent.Local[cluster]
			named = parent.Spec.GetClusters()[cluster].GetGuarantee()
			at = "clusters." + cluster + "."
		}
		for i, sum := range children[cluster] {
			field, bound := "max", quota.Max.At(i)
			if named[v.Resources[i]] != "" {
				field, bound = "guarantee", quota.Guarantee.At(i)
			}
			if sum > bound {
				return cause.ChildGuaranteesTooLarge.Invalid(at+"guarantee."+v.Resources[i], cause.Args{
					"queue": parent.Name, "sum": v.Resources.Format(i, sum), "field": at + field, "amount": v.Resources.Format(i, bound),
				})
			}
		}
	}
	return nil
}

// checkClusters refuses guarantees in clusters that add up to more than the queue's own.
func (v *View) checkClusters(queue *Queue) *musterv1.Refusal {
	var sum resource.Vector
	for _, cluster := range slices.Sorted(maps.Keys(queue.Guarantees)) {
		if cluster == "" {
			continue
		}
		sum = sum.Plus(1, queue.Guarantees[cluster])
		if i := queue.Guarantee.Short(sum); i >= 0 {
			return cause.ClusterGuaranteesTooLarge.Invalid("clusters."+cluster+".guarantee."+v.Resources[i], cause.Args{
				"queue": queue.Name, "sum": v.Resources.Format(i, sum[i]), "amount": v.Resources.Format(i, queue.Guarantee.At(i)),
			})
		}
	}
	return nil
}

// Guarantees adds up all guarantees by cluster and, under the empty name, in all.
func (v *View) Guarantees() map[string]resource.Vector {
	sums := byCluster{}
	for name, queue := range v.Queues.All() {
		if Parent(name) != "" {
			continue
		}
		for cluster, guarantee := range queue.Guarantees {
			sums[cluster] = sums[cluster].Plus(1, guarantee)
		}
	}
	return sums
}
