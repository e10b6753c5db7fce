package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/musterv1"
)

// sumGuarantees brings the parents' guarantees up to date. It returns what the queues below each parent are guaranteed,
// by cluster, and in all under the empty name. The parent of the top queues has the empty name too.
func (s *State) sumGuarantees() map[string]map[string]resource.Vector {
	sums := map[string]map[string]resource.Vector{}
	inForce := func(named map[string]string, own, below resource.Vector) resource.Vector {
		guarantee := make(resource.Vector, len(s.Resources))
		for i, name := range s.Resources {
			if guarantee[i] = below.At(i); named[name] != "" {
				guarantee[i] = own.At(i)
			}
		}
		return guarantee
	}
	for _, queue := range slices.Backward(s.Queues.values()) { // a name sorts before those below it
		parts := map[string]resource.Vector{}
		maps.Copy(parts, sums[queue.Name])
		for cluster, local := range queue.Local {
			parts[cluster] = inForce(queue.Spec.GetClusters()[cluster].GetGuarantee(), local.Guarantee, parts[cluster])
		}
		next := *queue
		parts[""] = inForce(queue.Spec.GetGuarantee(), queue.Guarantee, parts[""])
		next.Guarantee, next.Guarantees = parts[""], maps.Clone(parts)
		s.Queues.put(next.Name, &next)
		for cluster, sum := range sums[Parent(queue.Name)] {
			parts[cluster] = parts[cluster].Plus(1, sum)
		}
		sums[Parent(queue.Name)] = parts
	}
	return sums
}

// checkGuarantees refuses the last of a command's queues under a parent whose children are guaranteed more than it has,
// and warns of guarantees that the fleet cannot meet.
func (s *State) checkGuarantees(docs []*musterv1.Document, applied []*musterv1.Applied) *musterv1.Refusal {
	var sums map[string]map[string]resource.Vector
	for i, doc := range slices.Backward(docs) {
		if doc.GetQueue() == nil {
			continue
		}
		if sums == nil {
			sums = s.sumGuarantees()
		}
		for queue := range s.Path(doc.GetQueue().GetName()) {
			if refusal := cmp.Or(s.overcommits(queue, sums[queue.Name]), s.outgrows(queue)); refusal != nil {
				refusal.Document = int32(i)
				return refusal
			}
		}
		applied[i].Warning = s.quotaWarning(s.Queues.Get(doc.GetQueue().GetName()), sums[""])
	}
	return nil
}

func (v *View) overcommits(parent *Queue, sums map[string]resource.Vector) *musterv1.Refusal {
	for _, cluster := range slices.Sorted(maps.Keys(sums)) {
		quota, named, at := parent.Quota, parent.Spec.GetGuarantee(), ""
		if cluster != "" {
			quota, named, at = parent.Local[cluster], parent.Spec.GetClusters()[cluster].GetGuarantee(), "clusters."+cluster+"."
		}
		for i, amount := range sums[cluster] {
			field, bound := "max", quota.Max.At(i)
			if named[v.Resources[i]] != "" {
				field, bound = "guarantee", quota.Guarantee.At(i)
			}
			if amount > bound {
				return invalid(at+"guarantee."+v.Resources[i], "the queues below %q are guaranteed %s, more than its %s of %s; lower theirs, or raise its %[3]s",
					parent.Name, v.Resources.Format(i, amount), at+field, v.Resources.Format(i, bound))
			}
		}
	}
	return nil
}

// outgrows refuses guarantees in clusters that add up to more than the queue's own.
func (v *View) outgrows(queue *Queue) *musterv1.Refusal {
	var sum resource.Vector
	for _, cluster := range slices.Sorted(maps.Keys(queue.Guarantees))[1:] {
		sum = sum.Plus(1, queue.Guarantees[cluster])
		if i := queue.Guarantee.Short(sum); i >= 0 {
			return invalid("clusters."+cluster+".guarantee."+v.Resources[i],
				"the guarantees of %q in clusters add up to %s, more than the queue's own %s, of which they are part; lower them, or raise that",
				queue.Name, v.Resources.Format(i, sum[i]), v.Resources.Format(i, queue.Guarantee.At(i)))
		}
	}
	return nil
}

// Guarantees adds up all guarantees by cluster and, under the empty name, in all.
func (v *View) Guarantees() map[string]resource.Vector {
	sums := map[string]resource.Vector{}
	for name, queue := range v.Queues.All() {
		for cluster, guarantee := range queue.Guarantees {
			if Parent(name) == "" {
				sums[cluster] = sums[cluster].Plus(1, guarantee)
			}
		}
	}
	return sums
}

// QuotaWarnings says, by queue, why the fleet cannot meet its guarantees.
func (v *View) QuotaWarnings() map[string]string {
	warnings, all := map[string]string{}, v.Guarantees()
	for name, queue := range v.Queues.All() {
		warnings[name] = v.quotaWarning(queue, all)
	}
	return warnings
}

// quotaWarning is no refusal, because clusters come and go.
func (v *View) quotaWarning(queue *Queue, sums map[string]resource.Vector) string {
	short := func(where string, own, all, capacity resource.Vector) string {
		for i, amount := range own {
			if amount > 0 && all.At(i) > capacity.At(i) {
				return fmt.Sprintf("all guarantees add up to %s %s, and %s has %s; until it has more, they are scaled down in proportion",
					v.Resources.Format(i, all.At(i)), v.Resources[i], where, v.Resources.Format(i, capacity.At(i)))
			}
		}
		return ""
	}
	warning := short("the fleet", queue.Guarantee, sums[""], v.capacity())
	for _, name := range slices.Sorted(maps.Keys(queue.Local)) {
		c := v.Clusters.Get(name)
		if c == nil || c.Deleted {
			return fmt.Sprintf("there is no cluster %q; the quota there counts once there is", name)
		}
		warning = cmp.Or(warning, short("cluster "+name, queue.Local[name].Guarantee, sums[name], c.Capacity))
	}
	return warning
}

// capacity adds up that of all clusters.
func (v *View) capacity() (fleet resource.Vector) {
	for _, c := range v.Clusters.All() {
		fleet = fleet.Plus(1, c.Capacity)
	}
	return fleet
}
