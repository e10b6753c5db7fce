package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A queueRow is a queue in the whole fleet, in one cluster, or on one GPU model.
type queueRow struct {
	*musterv1.Queue
	depth int
	// part is empty, a cluster's name, or a model as in gpu:h100.
	part  string
	max   map[string]string
	share *musterv1.LocalShare
	// policy is set only in a wide table.
	policy string
}

var queueColumns = []column[queueRow]{
	{"NAME", always, func(r queueRow) string { return strings.Repeat("  ", r.depth) + r.GetName() }},
	{"CLUSTER", wideOnly, func(r queueRow) string { return r.part }},
	{"GUARANTEE", always, func(r queueRow) string { return pairs(r.share.GetGuarantee()) }},
	{"MAX", always, func(r queueRow) string { return pairs(r.max) }},
	{"USED", always, func(r queueRow) string { return pairs(r.share.GetUsed()) }},
	{"PENDING", always, func(r queueRow) string { return pairs(r.share.GetPending()) }},
	{"IDEAL", always, func(r queueRow) string { return pairs(r.share.GetIdeal()) }},
	{"PAST-USE", whenFilled, func(r queueRow) string { return when(r.part == "", pairs(r.GetStatus().GetPastUse())) }},
	{"PRIORITY", wideOnly, func(r queueRow) string { return when(r.part == "", fmt.Sprint(r.GetPriority())) }},
	{"WARNING", wideOnly, func(r queueRow) string { return when(r.part == "", r.GetStatus().GetWarning()) }},
	{"MODELS", whenFilled, func(r queueRow) string { return when(r.part == "", modelsOfQueue(r.Queue)) }},
	{"POLICY", whenFilled, func(r queueRow) string { return r.policy }},
}

// queueTree prints each queue below its parent and, if wide, a row for each cluster and GPU model in which it has anything.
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
			row := queueRow{Queue: q, depth: depth, max: q.GetMax(), share: whole, policy: when(wide, policyOfQueue(q))}
			rows = append(rows, row)
			if wide {
				rows = append(rows, row.parts("", s.GetClusters(), q.GetClusters())...)
				rows = append(rows, row.parts("gpu:", s.GetGpuModels(), q.GetGpuModels())...)
			}
		}
		err := t.print(rows)
		for _, q := range queues {
			warn("queue", q.GetName(), when(!wide, q.GetStatus().GetWarning())) // A wide table has a column for it.
		}
		return err
	}
}

// parts returns the rows of the queue's clusters or of its models, whose names get a prefix.
func (r queueRow) parts(prefix string, shares map[string]*musterv1.LocalShare, quotas map[string]*musterv1.LocalQuota) (rows []queueRow) {
	for _, name := range slices.Sorted(maps.Keys(shares)) {
		limit := quotas[name].GetMax()
		share := shares[name]
		hasAnything := len(limit)+len(share.GetGuarantee())+len(share.GetUsed())+len(share.GetPending()) > 0
		if hasAnything {
			rows = append(rows, queueRow{Queue: r.Queue, depth: r.depth, part: prefix + name, max: limit, share: share})
		}
	}
	return rows
}

// modelsOfQueue counts the GPUs that a queue uses of each model in which it has anything.
func modelsOfQueue(q *musterv1.Queue) string {
	used := map[string]string{}
	for _, row := range (queueRow{Queue: q}).parts("", q.GetStatus().GetGpuModels(), q.GetGpuModels()) {
		used[row.part] = countGPUs(row.share.GetUsed())
	}
	return pairs(used)
}

// policyOfQueue lists the rules for jobs that a queue sets itself. The queues below it inherit them.
func policyOfQueue(q *musterv1.Queue) string {
	policy := map[string]string{
		"defaultTimeLimit": q.GetDefaultTimeLimit(),
		"maxTimeLimit":     q.GetMaxTimeLimit(),
		"maxPriority":      when(q.MaxPriority != nil, fmt.Sprint(q.GetMaxPriority())),
		"order":            q.GetOrder(),
		"timeSlice":        q.GetTimeSlice(),
	}
	maps.DeleteFunc(policy, func(_, value string) bool { return value == "" })
	return pairs(policy)
}
