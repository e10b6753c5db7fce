package state

import (
	"cmp"
	"iter"
	"maps"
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
	// Quota's Guarantee is the document's, and the children's sum for each resource that the document does not name.
	Quota
	UserMax, MaxReserved, MaxReservedAverage resource.Limit
	// Local holds its quotas inside clusters.
	Local map[string]Quota
	// Guarantees is its guarantee by cluster and, under the empty name, in all. Parents' are filled in like Guarantee.
	Guarantees map[string]resource.Vector
	// Used includes the queues below.
	Used     resource.Vector
	Children int
	Jobs     int      // unfinished ones
	edition  *edition // that made this version, and may still write to it
}

// Quota is the least that a queue can count on, and the most that it may use.
type Quota struct {
	Guarantee resource.Vector
	Max       resource.Limit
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

// Protected reports whether a queue's jobs are never preempted.
func (v *View) Protected(name string) bool {
	for queue := range v.Path(name) {
		if queue.Spec != nil && queue.Spec.Protected != nil {
			return queue.Spec.GetProtected()
		}
	}
	return false
}

// editQueue returns a queue that no View has yet.
func (s *State) editQueue(name string) *Queue {
	queue := s.Queues.at(name)
	if (*queue).edition != s.Queues.edition {
		*queue = new(**queue)
		(*queue).edition = s.Queues.edition
	}
	return *queue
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
	if err := queue.read(doc, &s.Resources); err != nil {
		return nil, invalid("", "%v", err)
	}
	s.Queues.put(queue.Name, &queue)
	s.QueueEdits++
	return &musterv1.Applied{Change: change, Name: queue.Name}, nil
}

// read takes a checked document. It fails only if that names too many resources.
func (q *Queue) read(doc *musterv1.Queue, names *resource.Names) (err error) {
	quota := func(guarantee, limit map[string]string) Quota {
		least, errLeast := names.Vector(guarantee)
		most, errMost := names.Limit(limit)
		err = cmp.Or(err, errLeast, errMost)
		return Quota{least, most}
	}
	q.Spec, q.Quota, q.UserMax = doc, quota(doc.GetGuarantee(), doc.GetMax()), quota(nil, doc.GetUserMax()).Max
	q.MaxReserved, q.MaxReservedAverage = quota(nil, doc.GetMaxReserved()).Max, quota(nil, doc.GetMaxReservedAverage()).Max
	q.Local = map[string]Quota{}
	for _, cluster := range slices.Sorted(maps.Keys(doc.GetClusters())) {
		q.Local[cluster] = quota(doc.GetClusters()[cluster].GetGuarantee(), doc.GetClusters()[cluster].GetMax())
	}
	return err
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
		if parent.Children == 0 && s.bookedIn(above) != "" {
			return conflict("name", "queue %q has the reservation %q, and those stay in leaves; delete it first", above, s.bookedIn(above))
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
	case s.bookedIn(name) != "":
		return invalid("", "queue %q has the reservation %q; delete that first", name, s.bookedIn(name))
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
	s.QueueEdits++
	return nil
}
