package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A queueRow is a queue in the whole fleet, or in one cluster.
type queueRow struct {
	*musterv1.Queue
	depth   int
	cluster string
	max     map[string]string
	share   *musterv1.LocalShare
}

var queueColumns = []column[queueRow]{
	{"NAME", always, func(r queueRow) string { return strings.Repeat("  ", r.depth) + r.GetName() }},
	{"CLUSTER", wideOnly, func(r queueRow) string { return r.cluster }},
	{"GUARANTEE", always, func(r queueRow) string { return pairs(r.share.GetGuarantee()) }},
	{"MAX", always, func(r queueRow) string { return pairs(r.max) }},
	{"USED", always, func(r queueRow) string { return pairs(r.share.GetUsed()) }},
	{"PENDING", always, func(r queueRow) string { return pairs(r.share.GetPending()) }},
	{"IDEAL", always, func(r queueRow) string { return pairs(r.share.GetIdeal()) }},
	{"PRIORITY", wideOnly, func(r queueRow) string { return when(r.cluster == "", fmt.Sprint(r.GetPriority())) }},
	{"WARNING", wideOnly, func(r queueRow) string { return when(r.cluster == "", r.GetStatus().GetWarning()) }},
}

// queueTree prints each queue below its parent and, if wide, a row for each cluster in which it has anything.
func queueTree(wide bool) func([]*musterv1.Queue) error {
	t := newTable(queueColumns, wide)
	path := func(q *musterv1.Queue) []string { return strings.Split(q.GetName(), ".") }
	return func(queues []*musterv1.Queue) error {
		slices.SortFunc(queues, func(a, b *musterv1.Queue) int { return slices.Compare(path(a), path(b)) })
		var rows []queueRow
		for _, q := range queues {
			depth := len(path(q)) - len(path(queues[0]))
			s := q.GetStatus()
			whole := &musterv1.LocalShare{Guarantee: s.GetGuarantee(), Used: s.GetUsed(), Pending: s.GetPending(), Ideal: s.GetIdeal()}
			rows = append(rows, queueRow{Queue: q, depth: depth, max: q.GetMax(), share: whole})
			if wide {
				rows = append(rows, clusterRows(q, depth)...)
			}
		}
		err := t.print(rows)
		for _, q := range queues {
			warn("queue", q.GetName(), when(!wide, q.GetStatus().GetWarning())) // A wide table has a column for it.
		}
		return err
	}
}

func clusterRows(q *musterv1.Queue, depth int) (rows []queueRow) {
	shares := q.GetStatus().GetClusters()
	for _, cluster := range slices.Sorted(maps.Keys(shares)) {
		limit := q.GetClusters()[cluster].GetMax()
		share := shares[cluster]
		hasAnything := len(limit)+len(share.GetGuarantee())+len(share.GetUsed())+len(share.GetPending()) > 0
		if hasAnything {
			rows = append(rows, queueRow{Queue: q, depth: depth, cluster: cluster, max: limit, share: share})
		}
	}
	return rows
}
