package simulation

import (
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

// leaves are the queues that last. Jobs go to these.
var leaves = []string{"lab.a", "lab.b", "shop", "default"}

// drawQueues returns a tree whose guarantees the whole fleet can meet.
func (w *world) drawQueues() []*musterv1.Queue {
	guarantee := func() map[string]string {
		return quantities(pick(w, w.cpus/2, w.IntN(w.cpus/2+1)), pick(w, 0, w.IntN(w.gpus/2+1)))
	}
	most := quantities(max(w.cpus/2, pick(w, w.cpus*3/4, w.cpus)), 0)
	lab := &musterv1.Queue{Name: "lab", Max: most, UserMax: pick(w, nil, nil, quantities(w.cpus/3, 0))}
	a := &musterv1.Queue{Name: "lab.a", Guarantee: guarantee(), PreemptWithin: w.IntN(2) == 0, UserMax: pick(w, nil, quantities(w.cpus/3, 0))}
	b := &musterv1.Queue{Name: "lab.b", Max: most, Protected: new(w.IntN(4) == 0), Priority: w.Int32N(2), MaxReserved: pick(w, nil, quantities(4, 0))}
	shop := &musterv1.Queue{Name: "shop", Guarantee: guarantee(), MaxReservedAverage: pick(w, nil, quantities(1, 0))}
	if cpus := amountOf(shop.GetGuarantee(), "cpu"); w.IntN(3) == 0 {
		shop.Clusters = map[string]*musterv1.LocalQuota{"c0": {Guarantee: quantities(min(cpus, 4), 0), Max: quantities(pick(w, 4, 12), 0)}}
	}
	if w.IntN(3) == 0 { // The department has more than its teams.
		lab.Guarantee = quantities(w.cpus/2, amountOf(a.GetGuarantee(), gpu))
	}
	return []*musterv1.Queue{lab, a, b, shop}
}

func documents(queues []*musterv1.Queue) (docs []*musterv1.Document) {
	for _, queue := range queues {
		docs = append(docs, &musterv1.Document{Kind: &musterv1.Document_Queue{Queue: proto.CloneOf(queue)}})
	}
	return docs
}
