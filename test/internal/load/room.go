package load

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-sched/muster/internal/check"
)

// A limit is the size of a node or the max of a queue, and what the pods that run under it take.
type limit struct {
	name   string
	covers func(event) bool
	// most and used hold thousandths, by resource.
	most, used map[string]int64
	// isNode means that there is none of a resource which most does not name. A queue may take any amount of that.
	isNode bool
}

func limits(state check.State) (all []limit) {
	for _, node := range state.Nodes {
		all = append(all, limit{
			name:   "node " + node.GetCluster() + "/" + node.GetName(),
			covers: func(e event) bool { return e.Cluster == node.GetCluster() && e.Node == node.GetName() },
			most:   thousandths(node.GetResources()),
			used:   map[string]int64{},
			isNode: true,
		})
	}
	for _, queue := range state.Queues {
		all = append(all, limit{
			name:   "queue " + queue.GetName(),
			covers: func(e event) bool { return strings.HasPrefix(e.job.GetQueue()+".", queue.GetName()+".") },
			most:   thousandths(queue.GetMax()),
			used:   map[string]int64{},
		})
	}
	return all
}

func thousandths(quantities map[string]string) map[string]int64 {
	amounts := map[string]int64{}
	for name, text := range quantities {
		quantity := resource.MustParse(text)
		amounts[name] = quantity.MilliValue()
	}
	return amounts
}

// count adds a pod that starts, or takes away one that ends. It returns an error if the limit is then exceeded.
func (l limit) count(e event) error {
	for name, amount := range thousandths(e.job.GetPodSets()[0].GetResources()) {
		if e.end {
			l.used[name] -= amount
			continue
		}
		l.used[name] += amount
		most, named := l.most[name]
		limited := named || l.isNode
		if limited && l.used[name] > most {
			return fmt.Errorf("%s ran pods of %dm %s at once, above its limit of %dm, when rank %d of attempt %d of job %s started",
				l.name, l.used[name], name, most, e.Rank, e.Attempt, e.Job)
		}
	}
	return nil
}

// checkRoom returns an error if the pods that ran at once ever took more than their node's size or a queue's max. It
// reads nothing of what the brokers have placed or charged. It also counts the starts that took a node's last CPU.
func checkRoom(state check.State, events []event) (nodesFilled int, err error) {
	all := limits(state)
	for _, e := range events {
		onKnownNode := slices.ContainsFunc(all, func(l limit) bool { return l.isNode && l.covers(e) })
		if !onKnownNode {
			return 0, fmt.Errorf("job %s ran on %s/%s, which is not among the nodes", e.Job, e.Cluster, e.Node)
		}
		for _, l := range all {
			if !l.covers(e) {
				continue
			}
			wasFull := l.isFullNode()
			if err := l.count(e); err != nil {
				return 0, err
			}
			if l.isFullNode() && !wasFull {
				nodesFilled++
			}
		}
	}
	return nodesFilled, nil
}

func (l limit) isFullNode() bool { return l.isNode && l.used["cpu"] == l.most["cpu"] }
