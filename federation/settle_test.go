package federation_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation"
)

// A dice draws the parts of a random federation.
type dice struct{ *rapid.T }

func (d dice) roll(least, most int) int { return rapid.IntRange(least, most).Draw(d.T, "n") }

func (d dice) pick(choices ...string) string { return choices[d.roll(0, len(choices)-1)] }

func (d dice) cluster(name string) string {
	gpus := d.roll(0, 2)
	doc := cluster(name, d.roll(1, 3), fmt.Sprintf("cpu: %d, nvidia.com/gpu: %d", d.roll(2, 6), gpus), fmt.Sprintf("labels: {side: %d}", d.roll(0, 1)))
	if gpus == 0 {
		return doc
	}
	return strings.Replace(doc, "nodes: [{", "nodes: [{"+d.pick("", "gpuModel: a100, ", "gpuModel: h100, "), 1)
}

func (d dice) queue(name string) string {
	guarantee, gpus := d.roll(0, 8), d.roll(0, 2)
	return queue(name, fmt.Sprintf("guarantee: {cpu: %d, nvidia.com/gpu: %d}, priority: %d, preemptWithin: %t", guarantee, gpus, d.roll(0, 3)/3, d.roll(0, 1) == 1),
		d.pick("", "", "max: {cpu: 9}", "max: {cpu: 8}, protected: true", "userMax: {cpu: 4}", "clusters: {a: {max: {cpu: 3}}}",
			fmt.Sprintf("clusters: {b: {guarantee: {cpu: %d}}}", guarantee/2), maxOf("a100", 1),
			fmt.Sprintf("gpuModels: {h100: {guarantee: {nvidia.com/gpu: %d}}}", gpus)))
}

func (d dice) world(settings federation.Settings) *world {
	return newWorld(d, d.cluster("a"), d.cluster("b"), d.cluster("c"), d.queue("x.p"), d.queue("x.q"), d.queue("y")).with(settings)
}

func (d dice) job(name, terms string) string {
	least, gpus := d.roll(1, 3), d.roll(0, 3)/3
	set := fmt.Sprintf("count: %d, minCount: %d, resources: {cpu: %d, nvidia.com/gpu: %d}", least+d.roll(0, 2), least, d.roll(1, 3), gpus)
	if gpus > 0 {
		set += d.pick("", ", gpuModels: [h100]", ", gpuModels: [h100, a100]")
	}
	set += d.pick("", "", ", class: rabbit", ", class: devil", ", spread: {key: side, maxSkew: 1}", ", pack: {key: side, required: true}")
	if d.roll(0, 2) == 0 {
		set = fmt.Sprintf("class: %s, %s", d.pick("sheep", "rabbit", "devil"), cpus(d.roll(1, 2)))
	}
	return job(name, set, fmt.Sprintf("queue: %s, priority: %d, maxClusters: %d", d.pick("default", "x.p", "x.q", "y"), d.roll(0, 1), d.roll(1, 3)), terms)
}

func (d dice) reservation(w *world, name string) string {
	arrival := w.now.Add(time.Duration(d.roll(0, 100)) * time.Second)
	gang := d.roll(1, 3)
	stage := fmt.Sprintf("count: %d, gang: %d, resources: {cpu: %d}, duration: %ds", gang*d.roll(1, 2), gang, d.roll(1, 2), d.roll(5, 30))
	return fmt.Sprintf("kind: Reservation, name: %s, queue: y, arrival: %s, deadline: %s, stages: [{%s}, {%s, duration: 10s}], combine: %s, prefer: %s, maxClusters: %d, %s",
		name, arrival.Format(time.RFC3339), arrival.Add(time.Duration(d.roll(40, 60))*time.Second).Format(time.RFC3339), stage, oneCPU,
		d.pick("all", "any", "order", "orderNoGap"), d.pick("early", "late", "quiet"), d.roll(1, 3), d.pick("", "period: 2m, until: "+arrival.Add(9*time.Minute).Format(time.RFC3339)))
}

var displacedBy = regexp.MustCompile(`^job (\w+) `)

// Jobs come and none ends. Each victim's claimant must start, and then the evictions must stop.
func TestEveryEvictionPaysForAPlacementAndFixedDemandSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := dice{t}
		w := d.world(federation.Settings{HoldAfter: time.Duration(d.roll(1, 600)) * time.Second})
		step := func(wait time.Duration) (evicted int) {
			w.pass(wait)
			claimants := map[string]int32{}
			for turn := 0; len(w.all(stopping))+len(w.all(starting)) > 0; turn++ {
				require.Less(t, turn, 100, "the evictions do not stop")
				for _, victim := range w.all(stopping) {
					if name := displacedBy.FindStringSubmatch(w.status(victim).GetMessage())[1]; w.is(name) == "Pending Preempting" {
						claimants[name] = w.status(name).GetAttempt()
					}
				}
				evicted += w.obey()
			}
			for name, attempt := range claimants {
				require.Greater(t, w.status(name).GetAttempt(), attempt, "others were evicted for %s, which is %s", name, w.is(name))
			}
			return evicted
		}
		jobs := d.roll(2, 25)
		for i := range jobs {
			w.as(d.pick("", "other")).apply(d.job(fmt.Sprint("j", i), d.pick("", "timeLimit: 9000h", "clusterSelector: {side: 0}")))
			step(time.Duration(d.roll(0, 20)) * time.Second)
		}
		// Every timer has run out after a week, and a week after that for those that were evicted then.
		for quiet, turn := 0, 0; quiet < 3; turn++ {
			require.Less(t, turn, 2*jobs+3, "the evictions do not stop")
			if quiet++; step(8*24*time.Hour) > 0 {
				quiet = 0
			}
		}
	})
}
