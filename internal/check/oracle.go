package check

import (
	"iter"
	"maps"
	"slices"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A Claim is a placement for a waiting job, and the jobs that are evicted for it.
type Claim struct {
	Job     *musterv1.Job
	Pods    []*musterv1.Pod
	Victims []*musterv1.Job
}

// An Oracle says by brute force which claims the guarantees allow in a State. It takes each victim to go whole, and knows nothing
// of holds, bookings, or attempts that are stopping. It is only for small fleets.
type Oracle struct {
	*court
	charges map[*musterv1.Job]ledger
}

// NewOracle returns nil for a State in which some guarantee is scaled down.
func NewOracle(s State) *Oracle {
	o := &Oracle{court: s.court(), charges: map[*musterv1.Job]ledger{}}
	if !o.meetsGuarantees() {
		return nil
	}
	for _, doc := range s.Jobs {
		o.charges[doc] = chargesOf(doc)
	}
	return o
}

// A want is what one placement asks for, and what it lacks.
type want struct {
	job   *musterv1.Job
	asked amounts
	// scopes are those whose guarantees it may claim under.
	scopes []*scope
	lacks  ledger
}

func (o *Oracle) want(job *musterv1.Job, pods []*musterv1.Pod) *want {
	added := ledger{}
	for _, pod := range pods {
		added.charge(job, setOf(job, pod), pod.GetCluster(), pod.GetNode(), 1)
	}
	w := &want{job: job, asked: added[account{queue: job.GetQueue()}], scopes: []*scope{o.scopes[""]}, lacks: ledger{}}
	if len(clustersOf(pods)) == 1 {
		w.scopes = append(w.scopes, o.scopes[pods[0].GetCluster()])
	}
	for a, charged := range added {
		for name, amount := range charged {
			if most, limited := o.limit(a, name); amount > 0 && limited && o.used[a][name]+amount > most {
				w.lacks.merge(1, ledger{a: {name: o.used[a][name] + amount - most}})
			}
		}
	}
	return w
}

func clustersOf(pods []*musterv1.Pod) map[string]bool {
	clusters := map[string]bool{}
	for _, pod := range pods {
		clusters[pod.GetCluster()] = true
	}
	return clusters
}

// lacked returns the resources that are lacking in the accounts that some charges have. Too few pod slots are a lack of everything.
func (w *want) lacked(where ledger) (names []string) {
	for a, lack := range w.lacks {
		if where[a] == nil {
			continue
		}
		if lack[podSlots] > 0 {
			lack = w.asked
		}
		names = slices.AppendSeq(names, maps.Keys(lack))
	}
	return names
}

// Allows reports whether a claim makes room for its job, and its victims may go.
func (o *Oracle) Allows(c Claim) bool { return o.allows(o.want(c.Job, c.Pods), c.Victims) }

func (o *Oracle) allows(w *want, victims []*musterv1.Job) bool {
	for a, lack := range w.lacks {
		for name, left := range lack {
			for _, victim := range victims {
				left -= o.charges[victim][a][name]
			}
			if left > 0 {
				return false
			}
		}
	}
	loss := func(victim *musterv1.Job) ledger { return o.charges[victim] }
	return someOrder(victims, ledger{}, loss, func(victim *musterv1.Job, gone ledger) bool { return o.mayEvict(w, victim, gone) })
}

func (o *Oracle) mayEvict(w *want, victim *musterv1.Job, gone ledger) bool {
	for _, in := range w.scopes {
		for _, queue := range below(w.job.GetQueue(), victim.GetQueue()) {
			isEntitled, fits := o.standing(in, queue, w.asked, w.lacked(w.lacks))
			fits = fits && !o.isWithinWider(in, victim, w, gone)
			if (isEntitled || fits) && o.mayLose(in, victim, w.job.GetQueue(), w.lacked(o.charges[victim]), !isEntitled, gone) {
				return true
			}
		}
	}
	return false
}

// isWithinWider reports whether rule 3 keeps a victim from a claim in one cluster: a queue on its side has no guarantee there, and is
// within its guarantee in the fleet in what the claimant asks for and is not guaranteed there.
func (o *Oracle) isWithinWider(in *scope, victim *musterv1.Job, w *want, gone ledger) bool {
	fleet, claimants := o.scopes[""], below(w.job.GetQueue(), victim.GetQueue())
	return slices.ContainsFunc(below(victim.GetQueue(), w.job.GetQueue()), func(queue string) bool {
		var extras []string
		for name := range fleet.guarantees[queue] {
			hasIt := func(own string) bool { return in.guarantees[own][name] > 0 }
			if w.asked[name] > 0 && !slices.ContainsFunc(claimants, hasIt) {
				extras = append(extras, name)
			}
		}
		return len(in.guarantees[queue]) == 0 && extras != nil && !o.isOver(fleet, queue, extras, gone)
	})
}

// Claims yields each claim that is allowed to a job at its least size, with victims among the given jobs. It leaves out those with
// a victim that is in nobody's way. The job must have one pod set, which neither spreads nor packs.
func (o *Oracle) Claims(job *musterv1.Job, among []*musterv1.Job) iter.Seq[Claim] {
	return func(yield func(Claim) bool) {
		for pods := range o.placements(job) {
			w := o.want(job, pods)
			isBystander := func(other *musterv1.Job) bool { return w.lacked(o.charges[other]) == nil || !o.mayEvict(w, other, nil) }
			for victims := range subsets(slices.DeleteFunc(slices.Clone(among), isBystander)) {
				if o.allows(w, victims) && !yield(Claim{job, pods, victims}) {
					return
				}
			}
		}
	}
}

// subsets yields the largest first.
func subsets[T any](all []T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for members := 1<<len(all) - 1; members >= 0; members-- {
			var subset []T
			for i, item := range all {
				if members&(1<<i) != 0 {
					subset = append(subset, item)
				}
			}
			if !yield(subset) {
				return
			}
		}
	}
}

// placements yields each way to put a job's least number of pods on the nodes of an idle fleet.
func (o *Oracle) placements(job *musterv1.Job) iter.Seq[[]*musterv1.Pod] {
	set := job.GetPodSets()[0]
	request := parse(set.GetResources())
	request[podSlots] = 1000
	var extend func(pods []*musterv1.Pod, nodes []*musterv1.Node, yield func([]*musterv1.Pod) bool) bool
	extend = func(pods []*musterv1.Pod, nodes []*musterv1.Node, yield func([]*musterv1.Pod) bool) bool {
		if len(pods) == int(set.GetMinCount()) {
			return yield(pods)
		}
		for i, node := range nodes {
			with := slices.Clip(pods)
			for range min(room(node).holds(request), int(set.GetMinCount())-len(pods)) {
				with = append(slices.Clip(with), &musterv1.Pod{Cluster: node.GetCluster(), Node: node.GetName(), PodSet: set.GetName()})
				maySpan := len(clustersOf(with)) <= int(job.GetMaxClusters()) && mayShareAGang(job, o.cluster(with[0].GetCluster()), o.cluster(node.GetCluster()))
				if maySpan && !extend(with, nodes[i+1:], yield) {
					return false
				}
			}
		}
		return true
	}
	nodes := slices.DeleteFunc(slices.Clone(o.Nodes), func(node *musterv1.Node) bool { return o.unsuited(job, set, node) != "" })
	return func(yield func([]*musterv1.Pod) bool) { extend(nil, nodes, yield) }
}
