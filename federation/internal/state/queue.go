package state

import (
	"cmp"
	"iter"
	"maps"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/musterv1"
)

// DefaultQueue always exists, and takes the jobs that name none.
const DefaultQueue = "default"

// Queue is one version of a queue.
type Queue struct {
	Name string
	// Spec is nil for a parent that was made for its children's sake.
	Spec *musterv1.Queue
	// Quota's Guarantee is the document's, and the children's sum for each resource that the document does not name.
	Quota
	UserMax, MaxReserved, MaxReservedAverage resource.Limit
	// Local holds its quotas in clusters and of models.
	Local map[Segment]Quota
	// Guarantees is its guarantee by segment, the whole fleet among them. Parents' are filled in like Guarantee.
	Guarantees map[Segment]resource.Vector
	// Used includes the queues below.
	Used     resource.Vector
	Children int
	// Jobs counts its unfinished jobs and tasks, and Gated those of them that are pending, and in no line.
	Jobs, Gated int
	// servedWaiting is what the jobs last held that wait in its lines, and count as having had service.
	servedWaiting resource.Vector
	maxGrace      time.Duration
	edition       *edition // that made this version, and may still write to it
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

// editQueue returns a queue that no View has yet.
func (s *State) editQueue(name string) *Queue {
	queue := s.Queues.at(name)
	if (*queue).edition != s.Queues.edition {
		*queue = new(**queue)
		(*queue).edition = s.Queues.edition
	}
	return *queue
}

// CheckLeaf refuses to put a job or a reservation anywhere but in a leaf queue.
func (v *View) CheckLeaf(name, kind string) *musterv1.Refusal {
	queue := v.Queues.Get(name)
	if queue == nil {
		return cause.NoSuchQueue.Invalid("queue", cause.Args{"queue": name})
	}
	if queue.Children > 0 {
		return cause.NotALeaf.Invalid("queue", cause.Args{"queue": name, "kind": kind})
	}
	return nil
}

// RecordQueue makes or updates the queue of a checked document.
func (s *State) RecordQueue(doc *musterv1.Queue) (*musterv1.Applied, *musterv1.Refusal) {
	change := musterv1.Applied_Created
	if old := s.Queues.Get(doc.GetName()); old != nil {
		change = changeFrom(cmp.Or(old.Spec, &musterv1.Queue{Name: old.Name}), doc)
	}
	if refusal := s.makeQueue(doc.GetName()); refusal != nil {
		return nil, refusal
	}
	if refusal := s.addFirstSeen("", QuantitiesOf(doc)...); refusal != nil {
		return nil, refusal
	}
	queue := *s.Queues.Get(doc.GetName())
	s.guaranteesEdited = s.guaranteesEdited || !maps.EqualFunc(guaranteesOf(queue.Spec), guaranteesOf(doc), maps.Equal)
	s.maxReservedEdited = s.maxReservedEdited || !maps.Equal(queue.Spec.GetMaxReserved(), doc.GetMaxReserved())
	queue.setSpec(doc, s.Resources)
	s.Queues.put(queue.Name, &queue)
	s.noteQueueEdit()
	return &musterv1.Applied{Change: change, Name: queue.Name}, nil
}

// LocalQuotasOf returns those of a queue's document, which may be nil.
func LocalQuotasOf(doc *musterv1.Queue) map[Segment]*musterv1.LocalQuota {
	quotas := map[Segment]*musterv1.LocalQuota{}
	for cluster, quota := range doc.GetClusters() {
		quotas[Segment{Cluster: cluster}] = quota
	}
	for model, quota := range doc.GetGpuModels() {
		quotas[Segment{Model: model}] = quota
	}
	return quotas
}

// guaranteesOf returns those that a queue's document states, which may be nil.
func guaranteesOf(doc *musterv1.Queue) map[Segment]map[string]string {
	guarantees := map[Segment]map[string]string{{}: doc.GetGuarantee()}
	for segment, quota := range LocalQuotasOf(doc) {
		if len(quota.GetGuarantee()) > 0 {
			guarantees[segment] = quota.GetGuarantee()
		}
	}
	return guarantees
}

func (s *State) noteQueueEdit() {
	s.QueueEdits++
	s.protected = nil
}

// QuantitiesOf returns every part of a queue's document that names resources. The document may be nil.
func QuantitiesOf(doc *musterv1.Queue) []map[string]string {
	all := []map[string]string{doc.GetGuarantee(), doc.GetMax(), doc.GetUserMax(), doc.GetMaxReserved(), doc.GetMaxReservedAverage()}
	local := LocalQuotasOf(doc)
	for _, segment := range resource.SortedSegments(local) {
		all = append(all, local[segment].GetGuarantee(), local[segment].GetMax())
	}
	return all
}

func (q *Queue) setSpec(doc *musterv1.Queue, names resource.Names) {
	q.Spec = doc
	q.Quota = Quota{names.Vector(doc.GetGuarantee()), names.Limit(doc.GetMax())}
	q.maxGrace = duration(doc.GetMaxGracePeriod())
	q.UserMax = names.Limit(doc.GetUserMax())
	q.MaxReserved = names.Limit(doc.GetMaxReserved())
	q.MaxReservedAverage = names.Limit(doc.GetMaxReservedAverage())
	q.Local = map[Segment]Quota{}
	for segment, local := range LocalQuotasOf(doc) {
		q.Local[segment] = Quota{names.Vector(local.GetGuarantee()), names.Limit(local.GetMax())}
	}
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
		if refusal := s.checkParent(s.Queues.Get(above)); refusal != nil {
			return refusal
		}
		s.editQueue(above).Children++
	}
	s.Queues.put(name, &Queue{Name: name})
	return nil
}

// checkParent refuses to put a queue below a leaf that has work.
func (v *View) checkParent(parent *Queue) *musterv1.Refusal {
	if parent.Children > 0 {
		return nil
	}
	if parent.Jobs > 0 {
		return cause.ParentHasJobs.Conflict("name", cause.Args{"queue": parent.Name, "jobs": parent.Jobs})
	}
	if reservation := v.reservationIn(parent.Name); reservation != "" {
		return cause.ParentHasReservation.Conflict("name", cause.Args{"queue": parent.Name, "reservation": reservation})
	}
	return nil
}

func (s *State) deleteQueue(name string) *musterv1.Refusal {
	queue, reservation := s.Queues.Get(name), s.reservationIn(name)
	switch {
	case queue == nil:
		return NotFound("queue", name)
	case name == DefaultQueue:
		return cause.DefaultQueueStays.Invalid("", cause.Args{"queue": name})
	case queue.Children > 0:
		return cause.QueueHasChildren.Invalid("", cause.Args{"queue": name})
	case reservation != "":
		return cause.QueueHasReservation.Invalid("", cause.Args{"queue": name, "reservation": reservation})
	case queue.Jobs > 0:
		return cause.QueueHasJobs.Conflict("", cause.Args{"queue": name, "jobs": queue.Jobs})
	}
	s.Queues.remove(name)
	// A parent that was made for its children's sake goes with the last of them.
	for above := Parent(name); above != ""; above = Parent(above) {
		parent := s.editQueue(above)
		parent.Children--
		if parent.Children > 0 || parent.Spec != nil {
			break
		}
		s.Queues.remove(above)
	}
	s.sumGuarantees()
	s.noteQueueEdit()
	return nil
}
