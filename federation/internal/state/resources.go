package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/suggest"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// define adds the resources that nodes or queues name to the federation's list. Nothing else adds to the list, so nobody but
// an agent or an admin can fill it. A job that asks for any other resource waits until that is defined.
func (s *State) define(field string, all []map[string]string) *musterv1.Refusal {
	if s.Level < level.OfferedResources || len(all) == 0 {
		return nil
	}
	named, isNew := map[string]bool{}, false
	for _, quantities := range all {
		for name := range quantities {
			isNew = isNew || !slices.Contains(s.Resources, name)
			named[name] = true
		}
	}
	if !isNew {
		return nil
	}
	names := union(s.Resources, named)
	if len(names) > resource.MaxNames {
		names = union(s.resourcesInUse(), named)
	}
	if len(names) > resource.MaxNames {
		return tooManyResources(field, names[resource.MaxNames])
	}
	s.relist(names)
	return nil
}

// defineForQueues is define for the queues among some documents, all at once.
func (s *State) defineForQueues(docs []*musterv1.Document) *musterv1.Refusal {
	var all []map[string]string
	for _, doc := range docs {
		if doc.GetQueue() != nil {
			all = append(all, QuantitiesOf(doc.GetQueue())...)
		}
	}
	refusal := s.define("", all)
	if refusal == nil {
		return nil
	}
	namesIt := func(quantities map[string]string) bool {
		return quantities[refusal.GetCause().GetArgs()["resource"]] != ""
	}
	refusal.Document = int32(slices.IndexFunc(docs, func(doc *musterv1.Document) bool {
		return slices.ContainsFunc(QuantitiesOf(doc.GetQueue()), namesIt)
	}))
	return refusal
}

// union returns the names, and after them the others in order.
func union(names resource.Names, others map[string]bool) resource.Names {
	added := maps.Clone(others)
	for _, name := range names {
		delete(added, name)
	}
	return slices.Concat(names, slices.Sorted(maps.Keys(added)))
}

func tooManyResources(field, name string) *musterv1.Refusal {
	return cause.TooManyResources.Invalid(field, cause.Args{"resource": name, "limit": resource.MaxNames})
}

// Offers reports whether any node has a resource, even if none of that can be used now. A queue's quota makes a name known, and
// does not offer it.
func (v *View) Offers(name string) bool {
	i := slices.Index(v.Resources, name)
	if i < 0 {
		return false
	}
	for _, c := range v.Clusters.All() {
		if c.installed.At(i) > 0 {
			return true
		}
	}
	return false
}

// NearestResource returns the resource that a misspelt name was likely meant to be, or nothing.
func (v *View) NearestResource(typed string) string {
	known := []string{resource.GPU, resource.Memory, resource.CPU}
	if slices.Contains(known, typed) {
		return ""
	}
	isUnoffered := func(name string) bool { return !v.Offers(name) }
	return suggest.Nearest(typed, append(slices.DeleteFunc(slices.Clone(v.Resources), isUnoffered), known...))
}

// resourcesInUse returns those that a node has, a queue names or an attempt holds.
func (v *View) resourcesInUse() resource.Names {
	var held resource.Vector
	used := map[string]bool{}
	for _, node := range v.Nodes.All() {
		held.Add(1, node.all)
		held.Add(1, node.foreign)
	}
	for _, queue := range v.Queues.All() {
		held.Add(1, queue.Used)
		for _, quantities := range QuantitiesOf(queue.Spec) {
			for name := range quantities {
				used[name] = true
			}
		}
	}
	for name := range v.Resources.Quantities(held) {
		used[name] = true
	}
	return union(resource.NewNames(), used)
}

// relist gives the federation another list of resources. It orders them by scarcity, so that placement does not depend on which
// was named first.
//
// Every vector in the state is in the order of the list, so the state is made anew from its records. That takes as long as to
// restore a snapshot, and happens about once for each kind of hardware.
func (s *State) relist(names resource.Names) {
	names = names.ByScarcity()
	if slices.Equal(names, s.Resources) {
		return
	}
	s.cache = cache{}
	s.Relistings++
	keepsPlaces := len(names) > len(s.Resources) && slices.Equal(names[:len(s.Resources)], s.Resources)
	if keepsPlaces && !s.asksForUnoffered() {
		s.Resources = names
		return
	}

	records := func(yield func(*logv1.Record, error) bool) {
		for record := range s.Records() {
			if header := record.GetHeader(); header != nil {
				header.Resources = names
			}
			if !yield(record, nil) {
				return
			}
		}
	}
	rebuilt, err := Restore(records, nil)
	if err != nil {
		panic(fmt.Sprintf("state: cannot read its own records: %v", err))
	}
	rebuilt.feed = s.feed
	rebuilt.Relistings = s.Relistings
	rebuilt.QueueEdits = s.QueueEdits + 1
	s.View = rebuilt.View
}

// asksForUnoffered reports whether a job or a reservation names a resource that is not in the list.
func (v *View) asksForUnoffered() bool {
	for _, job := range v.Jobs.All() {
		if slices.ContainsFunc(job.Shape.Sets, func(set PodSet) bool { return set.Unoffered != nil }) {
			return true
		}
	}
	for _, r := range v.Reservations.All() {
		for _, stage := range r.Stages {
			if stage.Unoffered != "" {
				return true
			}
		}
	}
	return false
}
