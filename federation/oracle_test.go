package federation_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	oracleCases = flag.Int("cases", 400, "how many fleets the oracle judges")
	firstCase   = flag.Int("first-case", 0, "the seed of the first")
)

// A contest is a small random fleet, which jobs have filled without regard to any queue's share.
type contest struct {
	*world
	*rand.Rand
	leaves []string
	nodes  []contestNode
	// gpuModels are those that its nodes may have. Half of all contests have none.
	gpuModels []string
	// outcomes counts what has come of all contests.
	outcomes map[string]int
	// docs has all that was applied, for the message of a failure.
	docs []string
}

type contestNode struct {
	cluster, name, model string
	free                 share
}

func (c *contest) between(least, most int) int { return least + c.IntN(most-least+1) }

func (c *contest) oneOf(choices ...string) string { return choices[c.IntN(len(choices))] }

// contested are the resources of every contest, in the order of a share's amounts.
var contested = [...]string{"cpu", "memory", "nvidia.com/gpu"}

// gpuAt is the place of GPUs in a share.
const gpuAt = 2

type share [len(contested)]int

func (s share) plus(n int, other share) share {
	for i, amount := range other {
		s[i] += n * amount
	}
	return s
}

func (s share) String() string {
	var parts []string
	for i, amount := range s {
		if amount > 0 {
			parts = append(parts, fmt.Sprint(contested[i], ": ", amount))
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func newContest(t require.TestingT, seed int, outcomes map[string]int) *contest {
	c := &contest{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), outcomes: outcomes}
	if c.IntN(2) == 0 {
		c.gpuModels = []string{"a100", "h100", "t4"}[:c.between(2, 3)]
		outcomes["fleets with models"]++
	}
	var fleet, inA share
	byModel := map[string]share{}
	for _, name := range []string{"a", "b"}[:c.between(1, 2)] {
		var groups []string
		for n := range c.between(1, 3) {
			node := share{c.between(4, 8), c.between(4, 8), c.between(0, 2) * 2}
			model := ""
			if c.gpuModels != nil && c.IntN(6) > 0 {
				model, node[gpuAt] = c.oneOf(c.gpuModels...), max(node[gpuAt], 2)
			}
			c.nodes = append(c.nodes, contestNode{name, fmt.Sprint(name, "-", n), model, node})
			groups = append(groups, fmt.Sprintf("{resources: %v, labels: {side: %d}, gpuModel: %q}", node, c.IntN(2), model))
			fleet, byModel[model] = fleet.plus(1, node), byModel[model].plus(1, node)
		}
		if name == "a" {
			inA = fleet
		}
		c.docs = append(c.docs, fmt.Sprintf("kind: Cluster, name: %s, backend: simulated, nodes: [%s]", name, strings.Join(groups, ", ")))
	}
	c.drawQueues("", 3, &fleet, &inA, byModel)
	c.world = newWorld(t, c.docs...)
	for tries, started := 0, 0; tries < 40 && started < 9; tries++ {
		if c.occupy(fmt.Sprint("r", started)) {
			started++
		}
	}
	return c
}

// drawQueues adds two or three below a parent, down to so many levels. It takes their guarantees out of what is left.
func (c *contest) drawQueues(parent string, levels int, left, leftInA *share, leftByModel map[string]share) {
	for _, name := range []string{"x", "y", "z"}[:c.between(2, 2+levels/3)] {
		var guarantee, inA share
		for i := range guarantee {
			if c.IntN(3) > 0 && (i != 1 || c.IntN(3) == 0) {
				guarantee[i] = c.between(left[i]/4, left[i]*3/4)
			}
			left[i] -= guarantee[i]
		}
		terms := []string{"guarantee: " + guarantee.String()}
		isLeaf := levels == 1 || c.IntN(3) > 0
		switch c.IntN(12) {
		case 0:
			terms = append(terms, fmt.Sprintf("max: {cpu: %d}", guarantee[0]+c.between(1, 6)))
		case 1:
			terms = append(terms, "max: {cpu: 99}, protected: true")
		case 2, 3:
			for i := range inA {
				if isLeaf {
					inA[i] = min(guarantee[i], leftInA[i]/2)
				}
				leftInA[i] -= inA[i]
			}
			terms = append(terms, "clusters: {a: {guarantee: "+inA.String()+"}}")
		}
		if c.gpuModels != nil {
			terms = append(terms, c.drawModelQuotas(guarantee, isLeaf, leftByModel))
		}
		c.docs = append(c.docs, queue(parent+name, terms...))
		if isLeaf {
			c.leaves = append(c.leaves, parent+name)
		} else {
			c.drawQueues(parent+name+".", levels-1, &guarantee, leftInA, leftByModel)
		}
	}
}

// drawModelQuotas gives a leaf parts of its guarantee as guarantees of models, out of what is left of those. Any queue may get a max.
func (c *contest) drawModelQuotas(own share, isLeaf bool, left map[string]share) string {
	var quotas []string
	for _, model := range c.gpuModels {
		var guarantee, most share
		if isLeaf && c.IntN(3) > 0 {
			guarantee[gpuAt] = min(own[gpuAt], c.between(left[model][gpuAt]/2, left[model][gpuAt]))
			if c.IntN(4) == 0 {
				guarantee[0] = min(own[0], left[model][0]/2)
			}
		}
		own, left[model] = own.plus(-1, guarantee), left[model].plus(-1, guarantee)
		if i := c.IntN(12); i < len(most) {
			most[i] = guarantee[i] + c.between(1, 4)
			if !isLeaf { // Its children's guarantees must fit.
				most[i] = max(most[i], min(own[i], left[model][i]))
			}
		}
		quotas = append(quotas, fmt.Sprintf("%s: {guarantee: %v, max: %v}", model, guarantee, most))
	}
	return "gpuModels: {" + strings.Join(quotas, ", ") + "}"
}

func (c *contest) drawSize() share {
	size := share{c.between(1, 4), c.between(0, 3), c.IntN(2) * c.between(1, 2)}
	if c.gpuModels != nil && c.IntN(2) == 0 {
		size[0], size[gpuAt] = c.between(1, 2), max(size[gpuAt], 1)
	}
	return size
}

// drawSet returns a waiting pod set, which may name some models in any order.
func (c *contest) drawSet(pods int) string {
	size := c.drawSize()
	if c.gpuModels == nil || size[gpuAt] == 0 || c.IntN(3) == 0 {
		return podSet(pods, size)
	}
	models := slices.Clone(c.gpuModels)
	c.Shuffle(len(models), func(i, j int) { models[i], models[j] = models[j], models[i] })
	return fmt.Sprintf("%s, gpuModels: [%s]", podSet(pods, size), strings.Join(models[:c.between(1, len(models))], ", "))
}

func podSet(pods int, size share) string { return fmt.Sprintf("count: %d, resources: %v", pods, size) }

func (c *contest) add(doc string) {
	c.docs = append(c.docs, doc)
	c.apply(doc)
}

// occupy starts a job on random nodes, and reports whether those and its queue had room.
func (c *contest) occupy(name string) bool {
	pods, size, left := []int{1, 1, 1, 2, 3}[c.IntN(5)], c.drawSize(), slices.Clone(c.nodes)
	placement := &logv1.Placement{Attempt: 1}
	for range pods {
		node := &left[c.IntN(len(left))]
		for i, amount := range size {
			if node.free[i] -= amount; node.free[i] < 0 {
				return false
			}
		}
		placement.Slots = append(placement.Slots, &logv1.Slot{Cluster: node.cluster, Node: node.name, GpuModel: node.model, Pods: 1})
	}
	c.add(job(name, podSet(pods, size), fmt.Sprintf("queue: %s, priority: %d, maxClusters: 2", c.oneOf(c.leaves...), c.IntN(3))))
	placement.Job = uint64(c.id(name))
	c.must(planned(&logv1.Plan{Placements: []*logv1.Placement{placement}}))
	if len(c.where(name)) == 0 {
		c.withdraw(name)
		return false
	}
	c.start(name)
	c.docs[len(c.docs)-1] += fmt.Sprint(" # on ", placement.GetSlots())
	c.nodes, c.now = left, c.now.Add(time.Second)
	return true
}

// withdraw takes back the job that was added last, and waits.
func (c *contest) withdraw(name string) {
	id := c.state.View().Job(c.id(name)).GetStatus().GetId()
	c.cancel(name)
	require.NoError(c.t, c.delete(&logv1.Delete{Kind: &logv1.Delete_Job{Job: id}}))
	c.docs = c.docs[:len(c.docs)-1]
}

func (c *contest) drawWaiting(name, sizes string) string {
	set := c.drawSet([]int{1, 1, 2, 3}[c.IntN(4)]) + sizes + c.oneOf("", "", ", nodeSelector: {side: 0}")
	if c.IntN(8) == 0 {
		set += ", name: first}, {command: [work], name: second, " + c.drawSet(1)
	}
	return job(name, set, fmt.Sprintf("queue: %s, priority: %d, maxClusters: %d", c.oneOf(c.leaves...), c.IntN(3), c.between(1, 2)))
}

func (c *contest) listed(round *federation.Round) check.State {
	view := c.state.View()
	s := check.State{Queues: round.Queues(), Clusters: view.Clusters(), Nodes: slices.Collect(view.Nodes("", ""))}
	for _, doc := range c.jobs() {
		s.Jobs = append(s.Jobs, doc)
	}
	return s
}

func claimOf(hold *logv1.Hold, s check.State) check.Claim {
	claim := check.Claim{Job: s.Jobs[len(s.Jobs)-1]}
	for _, slot := range hold.GetSlots() {
		pod := &musterv1.Pod{Cluster: slot.GetCluster(), Node: slot.GetNode(), PodSet: claim.Job.GetPodSets()[slot.GetPodSet()].GetName()}
		claim.Pods = append(claim.Pods, slices.Repeat([]*musterv1.Pod{pod}, int(slot.GetPods()))...)
	}
	for _, victim := range hold.GetVictims() {
		isIt := func(doc *musterv1.Job) bool { return doc.GetStatus().GetId() == fmt.Sprint("test-", victim.GetJob()) }
		claim.Victims = append(claim.Victims, s.Jobs[slices.IndexFunc(s.Jobs, isIt)])
	}
	return claim
}

func namesOf(jobs []*musterv1.Job) (all names) {
	for _, doc := range jobs {
		all = append(all, doc.GetName())
	}
	return all
}

// judgeOneJob has a job wait, with only its guarantees to claim by. It returns what came of that.
func (c *contest) judgeOneJob() string {
	c.with(federation.Settings{Balancing: &federation.Balancing{}})
	c.add(c.drawWaiting("claimant", ""))
	defer c.withdraw("claimant")
	round := c.planner.Round(c.state.View(), c.now)
	s, plan := c.listed(round), round.Plan()
	oracle, waiting := check.NewOracle(s), s.Jobs[len(s.Jobs)-1]
	isOneSet := len(waiting.GetPodSets()) == 1
	switch {
	case len(plan.GetPlacements()) > 0:
		c.judgeModels(oracle, waiting, plan.GetPlacements()[0].GetSlots(), true)
		return "had room"
	case len(plan.GetHolds()) == 0 && isOneSet:
		for claim := range oracle.Claims(waiting, s.Jobs) {
			c.failf("it waits, although %v could go for %v", namesOf(claim.Victims), claim.Pods)
		}
		fallthrough
	case len(plan.GetHolds()) == 0:
		return "waited"
	}
	made := claimOf(plan.GetHolds()[0], s)
	if !oracle.Allows(made) {
		c.failf("the rules do not let %v go for %v", namesOf(made.Victims), made.Pods)
	}
	slots := plan.GetHolds()[0].GetSlots()
	c.judgeModels(oracle, waiting, slots, false)
	if slices.ContainsFunc(plan.GetHolds()[0].GetVictims(), func(v *logv1.Victim) bool { return v.GetGround() == logv1.Victim_ModelGuarantee }) {
		c.outcomes["evicted under a model's guarantee"]++
	}
	// The job's rights are tried one at a time, so another might have needed fewer victims elsewhere. So might a later model.
	top, _, _ := strings.Cut(waiting.GetQueue(), ".")
	hasNarrower := c.queue(top).GetClusters()["a"].GetGuarantee() != nil
	for _, share := range c.queue(top).GetGpuModels() {
		hasNarrower = hasNarrower || share.GetGuarantee() != nil
	}
	samePlace := func(a, b *musterv1.Pod) bool { return a.GetNode() == b.GetNode() }
	if isOneSet {
		if waiting.GetPodSets()[0].GetGpuModels() != nil {
			waiting = check.OnModel(waiting, slots[0].GetGpuModel())
		}
		for claim := range oracle.Claims(waiting, made.Victims) {
			if len(claim.Victims) < len(made.Victims) && (!hasNarrower || slices.EqualFunc(claim.Pods, made.Pods, samePlace)) {
				c.failf("%v go, and %v would do for %v", namesOf(made.Victims), namesOf(claim.Victims), claim.Pods)
			}
		}
	}
	return "evicted"
}

// judgeModels requires that a set which names models gets one of them, and a job of one set the first that the rules give it. If it names
// none and has free room, it may be mixed only if no one model has that.
func (c *contest) judgeModels(oracle *check.Oracle, doc *musterv1.Job, slots []*logv1.Slot, isFree bool) {
	if isFree && !oracle.Allows(claimOf(&logv1.Hold{Slots: slots}, oracle.State)) {
		c.failf("it has no room on %v", slots)
	}
	for i, set := range doc.GetPodSets() {
		var got []string
		for _, slot := range slots {
			if int(slot.GetPodSet()) == i && !slices.Contains(got, slot.GetGpuModel()) {
				got = append(got, slot.GetGpuModel())
			}
		}
		due, isOneSet := set.GetGpuModels(), len(doc.GetPodSets()) == 1
		if isOneSet && len(due) > 1 {
			due = oracle.ModelsDue(doc)
			c.outcomes[fmt.Sprint("got its choice ", 1+slices.Index(set.GetGpuModels(), got[0]), " of several models")]++
		}
		if set.GetGpuModels() != nil && (len(got) > 1 || !slices.Contains(due, got[0])) {
			c.failf("set %d gets the models %q, and is due one of %q", i, got, due)
		}
		if isFree && isOneSet && len(got) > 1 && set.GetResources()[gpu] != "" {
			for _, model := range c.gpuModels {
				for claim := range oracle.Claims(check.OnModel(doc, model), nil) {
					c.failf("it gets the models %q, although it has room on %v", got, claim.Pods)
				}
			}
		}
	}
}

func (c *contest) failf(format string, args ...any) {
	require.FailNow(c.t, fmt.Sprintf(format, args...), strings.Join(c.docs, "\n"))
}

// settle has several jobs wait, with every rule on, and lets nothing end. It reports whether any job had to rest.
func (c *contest) settle() (hasRested bool) {
	c.with(federation.Settings{})
	waiting := c.between(1, 5)
	for i := range waiting {
		c.add(c.drawWaiting(fmt.Sprint("w", i), c.oneOf("", "", ", minCount: 1")) + c.oneOf("", ", growAfter: 1m"))
	}
	for quiet, turn := 0, 0; quiet < 3; turn++ {
		if turn > 100 {
			c.failf("the evictions do not stop")
		}
		if len(c.all(stopping))+len(c.all(starting)) > 0 {
			c.obey()
			quiet = 0
			continue
		}
		c.pass([]time.Duration{time.Minute, 5 * time.Hour, 8 * 24 * time.Hour}[quiet])
		quiet++
		if len(c.all(stopping)) > 0 {
			quiet = 0
		}
	}
	isRest := func(o *musterv1.Objection) bool { return o.GetReason() == "Resting" }
	for id, doc := range c.jobs() {
		hasRested = hasRested || doc.GetStatus().GetAttempt() > 1 && slices.ContainsFunc(c.planner.Explain(id, c.now).GetObjections(), isRest)
	}
	return hasRested
}

// seeded names the case in a failure.
type seeded struct {
	*testing.T
	seed int
}

func (s seeded) Errorf(format string, args ...any) {
	s.T.Errorf("with -first-case %d -cases 1: %s", s.seed, fmt.Sprintf(format, args...))
}

func TestTheOracleAgreesOnEveryClaimAndFixedDemandSettles(t *testing.T) {
	outcomes := map[string]int{}
	for seed := *firstCase; seed < *firstCase+*oracleCases; seed++ {
		c := newContest(seeded{t, seed}, seed, outcomes)
		for range 3 {
			outcomes[c.judgeOneJob()]++
		}
		if c.settle() {
			outcomes["fleets in which a job rested"]++
		}
	}
	t.Log(outcomes)
	require.GreaterOrEqual(t, outcomes["evicted"], *oracleCases/5, "too few cases have victims")
	require.GreaterOrEqual(t, outcomes["evicted under a model's guarantee"], *oracleCases/200, "too few cases claim a model")
}
