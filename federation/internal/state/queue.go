package state

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Queue is one version of a queue.
type Queue struct {
	Name string
	// Spec is nil for a parent that was made for its children's sake.
	Spec *musterv1.Queue
	// Guarantee is the document's, and the children's sum for each resource that the document does not name.
	Guarantee resource.Vector
	Max       resource.Limit
	// Used includes the queues below.
	Used     resource.Vector
	Children int
	Jobs     int // unfinished ones
}

// Parent returns the name of the queue above, which is empty at the top.
func Parent(queue string) string { return queue[:max(0, strings.LastIndexByte(queue, '.'))] }

// Within reports whether a queue is top or lies below it.
func Within(queue, top string) bool {
	rest, ok := strings.CutPrefix(queue, top)
	return ok && (rest == "" || rest[0] == '.')
}

// Path yields a queue and those above it.
func (v *View) Path(name string) iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for name != "" && yield(v.Queues.Get(name)) {
			name = Parent(name)
		}
	}
}

func (s *State) applyQueue(doc *musterv1.Queue) (*musterv1.Applied, *musterv1.Refusal) {
	change := musterv1.Applied_Created
	if old := s.Queues.Get(doc.GetName()); old != nil {
		change = compare(cmp.Or(old.Spec, &musterv1.Queue{Name: old.Name}), doc)
	}
	if refusal := s.makeQueue(doc.GetName()); refusal != nil {
		return nil, refusal
	}
	queue := *s.Queues.Get(doc.GetName())
	queue.Spec = doc
	var err error
	if queue.Guarantee, err = s.Resources.Vector(doc.GetGuarantee()); err != nil {
		return nil, invalid("guarantee", "%v", err)
	}
	if queue.Max, err = s.Resources.Limit(doc.GetMax()); err != nil {
		return nil, invalid("max", "%v", err)
	}
	s.Queues.put(queue.Name, &queue)
	return &musterv1.Applied{Change: change, Name: queue.Name}, nil
}

func compare(old, doc proto.Message) musterv1.Applied_Change {
	if proto.Equal(old, doc) {
		return musterv1.Applied_Unchanged
	}
	return musterv1.Applied_Updated
}

// makeQueue adds a queue and its parents, unless they exist.
func (s *State) makeQueue(name string) *musterv1.Refusal {
	if s.Queues.Get(name) != nil {
		return nil
	}
	if above := Parent(name); above != "" {
		if refusal := s.makeQueue(above); refusal != nil {
			return refusal
		}
		parent := *s.Queues.Get(above)
		if parent.Jobs > 0 {
			return conflict("name", "queue %q has %d unfinished jobs, and jobs stay in leaves; let them finish, or cancel them", above, parent.Jobs)
		}
		parent.Children++
		s.Queues.put(above, &parent)
	}
	s.Queues.put(name, &Queue{Name: name})
	return nil
}

func (s *State) deleteQueue(name string) *musterv1.Refusal {
	switch queue := s.Queues.Get(name); {
	case queue == nil:
		return NotFound("queue", name)
	case name == spec.DefaultQueue:
		return invalid("", "the queue %q always exists; apply it with a max of 0 to close it", name)
	case queue.Children > 0:
		return invalid("", "queue %q has queues below it; delete those first", name)
	case queue.Jobs > 0:
		return conflict("", "queue %q has %d unfinished jobs; cancel them first, or use --force", name, queue.Jobs)
	}
	s.Queues.remove(name)
	for name = Parent(name); name != ""; name = Parent(name) {
		parent := *s.Queues.Get(name)
		if parent.Children--; parent.Children > 0 || parent.Spec != nil {
			s.Queues.put(name, &parent)
			break
		}
		s.Queues.remove(name)
	}
	s.sumGuarantees()
	return nil
}

// sumGuarantees brings the parents' guarantees up to date, and returns the children's sum for each parent.
func (s *State) sumGuarantees() map[string]resource.Vector {
	sums := map[string]resource.Vector{}
	for _, queue := range slices.Backward(s.Queues.values()) { // a name sorts before those below it
		next := *queue
		next.Guarantee = make(resource.Vector, len(s.Resources))
		for i, name := range s.Resources {
			next.Guarantee[i] = sums[queue.Name].At(i)
			if _, named := queue.Spec.GetGuarantee()[name]; named {
				next.Guarantee[i] = queue.Guarantee.At(i)
			}
		}
		if resource.Compare(next.Guarantee, queue.Guarantee) != 0 {
			s.Queues.put(next.Name, &next)
		}
		sums[Parent(queue.Name)] = sums[Parent(queue.Name)].Plus(1, next.Guarantee)
	}
	return sums
}

// A queueDocument is a queue that a command applied, and where.
type queueDocument struct {
	index int32
	name  string
}

// checkGuarantees refuses the last of the documents under a parent whose children are guaranteed more than it has.
func (s *State) checkGuarantees(docs []queueDocument) *musterv1.Refusal {
	if len(docs) == 0 {
		return nil
	}
	sums := s.sumGuarantees()
	for _, doc := range slices.Backward(docs) {
		for queue := range s.Path(doc.name) {
			sum := sums[queue.Name]
			for i, amount := range sum {
				field, bound := "guarantee", queue.Guarantee.At(i)
				if queue.Max.At(i) < bound {
					field, bound = "max", queue.Max.At(i)
				}
				if amount > bound {
					refusal := invalid("guarantee."+s.Resources[i], "the queues below %q are guaranteed %s, more than its %s of %s; lower theirs, or raise its %[3]s",
						queue.Name, s.Resources.Format(i, amount), field, s.Resources.Format(i, bound))
					refusal.Document = doc.index
					return refusal
				}
			}
		}
	}
	return nil
}
