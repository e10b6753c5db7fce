package check

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-sched/muster/proto/musterv1"
)

// amounts holds thousandths, by resource.
type amounts map[string]int64

// parsed remembers each quantity's thousandths. A history has few different ones, and reads them at every step.
var parsed sync.Map

func thousandths(quantity string) int64 {
	known, _ := parsed.Load(quantity)
	amount, ok := known.(int64)
	if !ok {
		amount = new(resource.MustParse(quantity)).MilliValue()
		parsed.Store(quantity, amount)
	}
	return amount
}

func parse(quantities map[string]string) amounts {
	a := make(amounts, len(quantities))
	a.add(1, quantities)
	return a
}

func (a amounts) add(n int, quantities map[string]string) {
	for name, quantity := range quantities {
		a[name] += int64(n) * thousandths(quantity)
	}
}

// holds returns how often a request fits.
func (a amounts) holds(request amounts) int {
	most := int64(math.MaxInt32)
	for name, amount := range request {
		if amount > 0 {
			most = min(most, a[name]/amount)
		}
	}
	return int(most)
}

// equals takes a resource that one side lacks for 0.
func (a amounts) equals(quantities map[string]string) bool {
	for name, quantity := range quantities {
		if a[name] != thousandths(quantity) {
			return false
		}
	}
	for name, amount := range a {
		if amount != 0 && quantities[name] == "" {
			return false
		}
	}
	return true
}

// An account is what pods are charged to: a node, a cluster's nodes of one GPU model, or a queue with those below it. A queue has
// one in all, in each cluster, on each model and for each owner.
type account struct{ cluster, node, model, queue, owner string }

func (a account) String() string {
	switch {
	case a.node != "":
		return "node " + a.cluster + "/" + a.node
	case a.queue == "":
		return fmt.Sprintf("model %s in %s", a.model, a.cluster)
	case a.model != "":
		return fmt.Sprintf("queue %s on model %s", a.queue, a.model)
	case a.cluster != "":
		return fmt.Sprintf("queue %s in %s", a.queue, a.cluster)
	case a.owner != "":
		return fmt.Sprintf("owner %s in queue %s", a.owner, a.queue)
	}
	return "queue " + a.queue
}

// path yields a queue and those above it.
func path(queue string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for queue != "" {
			if !yield(queue) {
				return
			}
			queue = queue[:max(0, strings.LastIndexByte(queue, '.'))]
		}
	}
}

// A ledger has what each account is charged.
type ledger map[account]amounts

// podSlots is the resource of which each pod takes one on its node. No document can name it.
const podSlots = "pod slots"

func (l ledger) add(to account, pods int, quantities map[string]string) {
	if l[to] == nil {
		l[to] = amounts{}
	}
	l[to].add(pods, quantities)
}

// merge adds another ledger n times.
func (l ledger) merge(n int64, other ledger) {
	for a, charged := range other {
		l.add(a, 0, nil)
		for name, amount := range charged {
			l[a][name] += n * amount
		}
	}
}

// charge adds so many of a job's pods to a ledger, each like the given one.
func (s State) charge(l ledger, doc *musterv1.Job, pod *musterv1.Pod, pods int) {
	set, cluster, node, model := setOf(doc, pod), pod.GetCluster(), pod.GetNode(), s.modelUnder(pod)
	if model != "" {
		l.add(account{cluster: cluster, model: model}, pods, set.GetResources())
	}
	l.add(account{cluster: cluster, node: node}, pods, set.GetResources())
	l[account{cluster: cluster, node: node}][podSlots] += int64(pods) * 1000
	for queue := range path(doc.GetQueue()) {
		l.add(account{queue: queue}, pods, set.GetResources())
		l.add(account{queue: queue, cluster: cluster}, pods, set.GetResources())
		if model != "" {
			l.add(account{queue: queue, model: model}, pods, set.GetResources())
		}
		if owner := doc.GetStatus().GetOwner(); owner != "" {
			l.add(account{queue: queue, owner: owner}, pods, set.GetResources())
		}
	}
}

// chargesOf adds up the jobs' pods that hold room.
func (s State) chargesOf(jobs ...*musterv1.Job) ledger {
	l := ledger{}
	for _, doc := range jobs {
		pods := doc.GetStatus().GetPods()
		alike := 0
		for i, pod := range pods {
			alike++
			if i+1 < len(pods) && samePlace(pod, pods[i+1]) {
				continue
			}
			if !pod.GetGone() {
				s.charge(l, doc, pod, alike)
			}
			alike = 0
		}
	}
	return l
}

// protectedCharges adds up the pods that nobody may evict.
func (s State) protectedCharges() ledger {
	isEvictable := func(doc *musterv1.Job) bool { return !s.protects(doc.GetQueue()) }
	return s.chargesOf(slices.DeleteFunc(slices.Clone(s.Jobs), isEvictable)...)
}

func samePlace(a, b *musterv1.Pod) bool {
	return a.GetNode() == b.GetNode() && a.GetCluster() == b.GetCluster() && a.GetPodSet() == b.GetPodSet()
}

func setOf(doc *musterv1.Job, pod *musterv1.Pod) *musterv1.PodSet {
	for _, set := range doc.GetPodSets() {
		if set.GetName() == pod.GetPodSet() {
			return set
		}
	}
	return nil
}

// room returns what a node offers Muster's pods when it is empty.
func room(node *musterv1.Node) amounts {
	a := parse(node.GetResources())
	a.add(-1, node.GetForeign())
	a[podSlots] = 1 << 60
	if node.PodSlots != nil {
		a[podSlots] = int64(node.GetPodSlots()) * 1000
	}
	return a
}

// limit returns an account's. A node has none of a resource that it does not name, and a queue any amount.
func (s State) limit(a account, name string) (most int64, limited bool) {
	if a.node != "" {
		return room(s.node(a.cluster, a.node))[name], len(s.Nodes) > 0
	}
	queue := s.queue(a.queue)
	quantities := queue.GetMax()
	switch {
	case a.cluster != "":
		quantities = queue.GetClusters()[a.cluster].GetMax()
	case a.model != "":
		quantities = queue.GetGpuModels()[a.model].GetMax()
	case a.owner != "":
		quantities = queue.GetUserMax()
	}
	most, limited = parse(quantities)[name]
	return most, limited
}

// overrun describes a limit that is broken in some resource of the added charges, or returns nothing. All includes those.
func (s State) overrun(all, added ledger) string {
	for a, charged := range added {
		for name, amount := range charged {
			most, limited := s.limit(a, name)
			if amount > 0 && limited && all[a][name] > most {
				return fmt.Sprintf("%v has %d thousandths of %s, and its limit is %d", a, all[a][name], name, most)
			}
		}
	}
	return ""
}

// limits looks only where attempts were just placed, since a limit may be lowered below what is in use.
func (c *Checker) limits(s State, placed []*musterv1.Job) {
	if len(placed) > 0 {
		overrun := s.overrun(s.chargesOf(s.Jobs...), s.chargesOf(placed...))
		c.require(overrun == "", 2, "after a placement, %s", overrun)
	}
}

// Ledger requires that what the queues, nodes and GPU models are said to use is what the jobs' pods add up to.
func (c *Checker) Ledger(s State) {
	all := s.chargesOf(s.Jobs...)
	compare := func(a account, used map[string]string) {
		taken := all[a]
		delete(taken, podSlots)
		if !taken.equals(used) {
			c.fail(2, "%v is charged %v, and its pods take %v thousandths", a, used, taken)
		}
	}
	for _, node := range s.Nodes {
		compare(account{cluster: node.GetCluster(), node: node.GetName()}, node.GetStatus().GetUsed())
	}
	for _, queue := range s.Queues {
		compare(account{queue: queue.GetName()}, queue.GetStatus().GetUsed())
		for cluster, share := range queue.GetStatus().GetClusters() {
			compare(account{queue: queue.GetName(), cluster: cluster}, share.GetUsed())
		}
	}
	if slices.ContainsFunc(s.Jobs, s.hidesModel) {
		return
	}
	for _, model := range s.models() {
		for _, queue := range s.Queues {
			compare(account{queue: queue.GetName(), model: model}, queue.GetStatus().GetGpuModels()[model].GetUsed())
		}
		for _, cluster := range s.Clusters {
			compare(account{cluster: cluster.GetName(), model: model}, cluster.GetStatus().GetGpuModels()[model].GetUsed())
		}
	}
}
