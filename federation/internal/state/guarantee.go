package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/musterv1"
)

// bySegment has amounts in clusters, of models and in the whole fleet.
type bySegment = map[Segment]resource.Vector

// sumGuarantees brings the parents' guarantees up to date. It returns what the queues below each parent are guaranteed. The
// parent of the top queues has the empty name.
func (s *State) sumGuarantees() map[string]bySegment {
	below := map[string]bySegment{}
	for _, old := range slices.Backward(s.Queues.values()) { // A name sorts before those below it.
		guarantees := bySegment{}
		maps.Copy(guarantees, below[old.Name])
		named, fleet := guaranteesOf(old.Spec), Segment{}
		for segment, local := range old.Local {
			guarantees[segment] = s.guaranteeInForce(named[segment], local.Guarantee, guarantees[segment])
		}
		guarantees[fleet] = s.guaranteeInForce(named[fleet], old.Guarantee, guarantees[fleet])

		queue := s.editQueue(old.Name)
		queue.Guarantee = guarantees[fleet]
		queue.Guarantees = guarantees
		parent := Parent(queue.Name)
		if below[parent] == nil {
			below[parent] = bySegment{}
		}
		for segment, guarantee := range guarantees {
			below[parent][segment] = below[parent][segment].Plus(1, guarantee)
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
			if refusal := cmp.Or(s.checkChildren(queue, below[queue.Name]), s.checkNarrower(queue)); refusal != nil {
				refusal.Document = int32(i)
				return refusal
			}
		}
	}
	return nil
}

// checkChildren refuses children that are guaranteed more than their parent is, or than it may use.
func (v *View) checkChildren(parent *Queue, children bySegment) *musterv1.Refusal {
	guarantees := guaranteesOf(parent.Spec)
	for _, segment := range resource.SortedSegments(children) {
		quota, named := parent.Quota, guarantees[segment]
		if !segment.IsFleet() {
			quota = parent.Local[segment]
		}
		for i, sum := range children[segment] {
			field, bound := "max", quota.Max.At(i)
			if named[v.Resources[i]] != "" {
				field, bound = "guarantee", quota.Guarantee.At(i)
			}
			if sum > bound {
				return cause.ChildGuaranteesTooLarge.Invalid(segment.FieldNamed("guarantee."+v.Resources[i]), cause.Args{
					"queue": parent.Name, "sum": v.Resources.Format(i, sum), "field": segment.FieldNamed(field), "amount": v.Resources.Format(i, bound),
				})
			}
		}
	}
	return nil
}

// checkNarrower refuses guarantees in clusters that add up to more than the queue's own, and guarantees of models that do.
func (v *View) checkNarrower(queue *Queue) *musterv1.Refusal {
	sums := map[cause.Code]resource.Vector{}
	for _, segment := range resource.SortedSegments(queue.Guarantees) {
		if segment.IsFleet() {
			continue
		}
		code := cause.ClusterGuaranteesTooLarge
		if segment.Model != "" {
			code = cause.ModelGuaranteesTooLarge
		}
		sum := sums[code].Plus(1, queue.Guarantees[segment])
		if i := queue.Guarantee.Short(sum); i >= 0 {
			return code.Invalid(segment.FieldNamed("guarantee."+v.Resources[i]), cause.Args{
				"queue": queue.Name, "sum": v.Resources.Format(i, sum[i]), "amount": v.Resources.Format(i, queue.Guarantee.At(i)),
			})
		}
		sums[code] = sum
	}
	return nil
}

// Guarantees adds up all guarantees, by segment.
func (v *View) Guarantees() map[Segment]resource.Vector {
	sums := bySegment{}
	for name, queue := range v.Queues.All() {
		if Parent(name) != "" {
			continue
		}
		for segment, guarantee := range queue.Guarantees {
			sums[segment] = sums[segment].Plus(1, guarantee)
		}
	}
	return sums
}
