package placetest

import (
	"fmt"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Dice returns a random number from least to most, both included. A property test supplies them.
type Dice func(least, most int) int

func (d Dice) oneOf(options ...string) string { return options[d(0, len(options)-1)] }

// DrawFleet returns a few small clusters of mixed nodes. Beside the default queue it has one named limited, with a limit over all
// clusters and another in cluster a. Each cluster has at least two nodes.
func DrawFleet(t T, d Dice) *Fleet {
	f := New(t)
	for c := range d(1, 3) {
		var groups []Nodes
		for range d(2, 4) {
			groups = append(groups, Nodes{
				Count:     d(1, 2),
				MaxPods:   d(0, 4),
				Resources: fmt.Sprintf("cpu=%d memory=%d %s", d(2, 8), d(2, 8), d.oneOf("", "", "gpu=2")),
				Labels:    d.oneOf("zone=x", "zone=y") + " " + d.oneOf("rack=p", "rack=q", ""),
			})
		}
		f.Cluster(string(rune('a'+c)), groups...)
	}
	return f.Queue(&musterv1.Queue{
		Name: "limited", Max: Pairs("cpu=12"), Clusters: map[string]*musterv1.LocalQuota{"a": {Max: Pairs("cpu=6")}},
	})
}

// DrawJob returns one for such a fleet. Half are single pods, of few shapes, so that they meet what others left in caches.
func DrawJob(d Dice) Job {
	job := Job{Queue: d.oneOf("", "", "limited"), Priority: d(0, 2)}
	if d(0, 1) == 0 {
		job.Sets = []Set{{Resources: d.oneOf("cpu=1", "cpu=3", "cpu=1 gpu=1"), Class: d.oneOf("", "", "rabbit", "devil")}}
		return job
	}
	job.MaxClusters = d(1, 3)
	for range d(1, 3) {
		job.Sets = append(job.Sets, drawSet(d))
	}
	return job
}

func drawSet(d Dice) Set {
	set := Set{
		Count:     d(1, 4),
		Resources: fmt.Sprintf("cpu=%d memory=%d %s", d(1, 3), d(0, 3), d.oneOf("", "", "", "gpu=1")),
		Selector:  d.oneOf("", "", "", "zone=x"),
		Class:     d.oneOf("", "", "rabbit", "devil"),
	}
	set.MinCount = d(1, set.Count)
	if d(0, 4) == 4 {
		set.Spread, set.MaxSkew = "zone", d(0, 2)
	}
	if d(0, 4) == 4 {
		set.Pack, set.Required = "rack", d(0, 1) == 1
	}
	return set
}
