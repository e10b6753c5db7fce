package simulation

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	unofferedResource = feature("a job names a resource that no node offers")
	offeredLater      = feature("a node offers a resource after a job has named it")
)

// askForNewResource submits a job that waits for a resource. One of the site's nodes may come to offer that, for good.
func (w *world) askForNewResource(n int, s *site) {
	resource := fmt.Sprint("example.com/device", n)
	job := w.drawPlainJob(fmt.Sprint("exotic", n))
	job.PodSets = []*musterv1.PodSet{{
		Name: "s0", Count: new(1 + w.Int32N(2)), Resources: map[string]string{"cpu": "1", resource: "1"}, Command: sleep(w.outage()),
	}}
	w.planJob(job, 0)
	w.later(w.outage(), func() {
		isAccepted := slices.ContainsFunc(w.seen.Jobs, func(doc *musterv1.Job) bool { return doc.GetName() == job.GetName() })
		w.reachIf(isAccepted, unofferedResource)
		if isAccepted && w.has(job, 0.7, offeredLater) {
			s.offer(pick(w, slices.Sorted(maps.Keys(s.whole))...), resource)
		}
	})
}

func (s *site) offer(name, resource string) {
	node := proto.CloneOf(s.whole[name])
	node.Resources[resource] = "2"
	s.whole[name] = node
	s.nodes[name] = node
}
