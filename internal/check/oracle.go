package check

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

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
		o.charges[doc] = s.chargesOf(doc)
	}
	return o
}

// A right is the scopes whose guarantees one claim is made under.
type right []*scope

// rights returns a job's: that in the fleet, and then that together with each narrower one.
func (o *Oracle) rights(job *musterv1.Job) []right {
	fleet := o.scopes[wholeFleet]
	rights := []right{{fleet}}
	top, _, _ := strings.Cut(job.GetQueue(), ".")
	byName := func(a, b segment) int {
		return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.model, b.model))
	}
	for _, in := range slices.SortedFunc(maps.Keys(o.scopes), byName) {
		if in != wholeFleet && len(o.scopes[in].guarantees[top]) > 0 {
			rights = append(rights, right{fleet, o.scopes[in]})
		}
	}
	return rights
}

// A want is what one placement asks for, and what it lacks.
type want struct {
	job *musterv1.Job
	// asked has what counts in each segment that the placement keeps to.
	asked map[segment]amounts
	lacks ledger
}

func (o *Oracle) want(job *musterv1.Job, pods []*musterv1.Pod) *want {
	added := ledger{}
	for _, pod := range pods {
		o.charge(added, job, pod, 1)
	}
	w := &want{job: job, asked: map[segment]amounts{}, lacks: ledger{}}
	for in := range o.scopes {
		// A set that has a choice of models may also keep off that of the guarantee altogether.
		isThere := map[string]bool{}
		for _, pod := range pods {
			isThere[pod.GetPodSet()] = isThere[pod.GetPodSet()] || in.has(o.node(pod.GetCluster(), pod.GetNode()))
		}
		bound := slices.DeleteFunc(slices.Clone(pods), func(pod *musterv1.Pod) bool {
			return !in.binds(setOf(job, pod)) || in.model != "" && !isThere[pod.GetPodSet()]
		})
		if !slices.ContainsFunc(bound, func(pod *musterv1.Pod) bool { return !in.has(o.node(pod.GetCluster(), pod.GetNode())) }) {
			w.asked[in] = amounts{}
			for _, pod := range bound {
				w.asked[in].add(1, setOf(job, pod).GetResources())
			}
		}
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
			lack = w.asked[wholeFleet]
		}
		names = slices.AppendSeq(names, maps.Keys(lack))
	}
	return names
}

// Allows reports whether a claim makes room for its job, and its victims may go.
func (o *Oracle) Allows(c Claim) bool {
	w := o.want(c.Job, c.Pods)
	return slices.ContainsFunc(o.rights(c.Job), func(r right) bool { return o.allows(r, w, c.Victims) })
}

func (o *Oracle) allows(r right, w *want, victims []*musterv1.Job) bool {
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
	return someOrder(victims, ledger{}, loss, func(victim *musterv1.Job, gone ledger) bool { return o.mayEvict(r, w, victim, gone) })
}

func (o *Oracle) mayEvict(r right, w *want, victim *musterv1.Job, gone ledger) bool {
	for _, in := range r {
		for _, queue := range below(w.job.GetQueue(), victim.GetQueue()) {
			isEntitled, fits := o.standing(in, queue, w.asked[in.segment], w.lacked(w.lacks))
			fits = fits && !o.isWithinWider(in, victim, w, gone)
			if (isEntitled || fits) && o.mayLose(in, victim, w.job.GetQueue(), w.lacked(o.charges[victim]), !isEntitled, gone) {
				return true
			}
		}
	}
	return false
}

// isWithinWider reports whether rule 3 keeps a victim from a narrower claim: a queue on its side has no guarantee there, and is
// within its guarantee in the fleet in what the claimant asks for and is not guaranteed there.
func (o *Oracle) isWithinWider(in *scope, victim *musterv1.Job, w *want, gone ledger) bool {
	fleet, claimants := o.scopes[wholeFleet], below(w.job.GetQueue(), victim.GetQueue())
	return slices.ContainsFunc(below(victim.GetQueue(), w.job.GetQueue()), func(queue string) bool {
		var extras []string
		for name := range fleet.guarantees[queue] {
			hasIt := func(own string) bool { return in.guarantees[own][name] > 0 }
			if w.asked[wholeFleet][name] > 0 && !slices.ContainsFunc(claimants, hasIt) {
				extras = append(extras, name)
			}
		}
		return len(in.guarantees[queue]) == 0 && extras != nil && !o.isOver(fleet, queue, extras, gone)
	})
}

// Claims yields each claim that is allowed to a job at its least size, with victims among the given jobs. It leaves out those with
// a victim that is in nobody's way. The job must have one pod set, which neither spreads nor packs.
func (o *Oracle) Claims(job *musterv1.Job, among []*musterv1.Job) iter.Seq[Claim] {
	return o.claims(job, among, o.rights(job)...)
}

func (o *Oracle) claims(job *musterv1.Job, among []*musterv1.Job, rights ...right) iter.Seq[Claim] {
	return func(yield func(Claim) bool) {
		for pods := range o.placements(job) {
			w := o.want(job, pods)
			for _, r := range rights {
				isBystander := func(other *musterv1.Job) bool {
					return w.lacked(o.charges[other]) == nil || !o.mayEvict(r, w, other, nil)
				}
				for victims := range subsets(slices.DeleteFunc(slices.Clone(among), isBystander)) {
					if o.allows(r, w, victims) && !yield(Claim{job, pods, victims}) {
						return
					}
				}
			}
		}
	}
}

// ModelsDue returns the GPU model that the rules give a job which Claims takes, and which names some. That is the first that has
// free room, or a claim under a guarantee of it which covers the job. Failing that, it is the first that has a claim in the fleet.
// The narrower rights have no order among themselves, so after that it returns the first model of each.
func (o *Oracle) ModelsDue(job *musterv1.Job) (due []string) {
	models := job.GetPodSets()[0].GetGpuModels()
	hasClaim := func(model string, r right) bool {
		for range o.claims(OnModel(job, model), o.Jobs, r) {
			return true
		}
		return false
	}
	for _, model := range models {
		var r right
		if in := o.scopes[segment{model: model}]; in != nil && o.covers(in, job) {
			r = right{in}
		}
		if hasClaim(model, r) {
			return []string{model}
		}
	}
	for i, r := range o.rights(job) {
		if first := slices.IndexFunc(models, func(model string) bool { return hasClaim(model, r) }); first >= 0 {
			due = append(due, models[first])
		}
		if i == 0 && due != nil {
			break
		}
	}
	return due
}

// covers reports whether a guarantee on a job's path has room for it in the scarcest thing that both name: GPUs, then memory, then CPUs.
func (o *Oracle) covers(in *scope, job *musterv1.Job) bool {
	asked := leastOf(job, in.segment)
	for queue := range path(job.GetQueue()) {
		for _, name := range []string{"nvidia.com/gpu", "memory", "cpu"} {
			if asked[name] == 0 || in.guarantees[queue][name] == 0 {
				continue
			}
			if o.used[in.account(queue)][name]+asked[name] <= in.guarantees[queue][name] {
				return true
			}
			break
		}
	}
	return false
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
			if len(set.GetGpuModels()) > 0 && len(pods) > 0 && o.modelUnder(pods[0]) != node.GetGpuModel() {
				continue
			}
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
