package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/internal/gpumodel"
	"github.com/muster-sched/muster/proto/musterv1"
)

var clusterColumns = []column[*musterv1.Cluster]{
	{"NAME", always, (*musterv1.Cluster).GetName},
	{"STATE", always, func(c *musterv1.Cluster) string {
		return c.GetStatus().GetState().String() + when(c.GetStatus().GetCordoned(), ",Cordoned")
	}},
	{"BACKEND", always, func(c *musterv1.Cluster) string { return c.GetStatus().GetBackend() }},
	{"NODES", always, func(c *musterv1.Cluster) string { return fmt.Sprint(c.GetStatus().GetNodes()) }},
	{"CAPACITY", always, func(c *musterv1.Cluster) string { return pairs(c.GetStatus().GetCapacity()) }},
	{"USED", always, func(c *musterv1.Cluster) string { return pairs(c.GetStatus().GetUsed()) }},
	{"NETWORK", wideOnly, (*musterv1.Cluster).GetNetwork},
	{"LABELS", wideOnly, func(c *musterv1.Cluster) string { return pairs(c.GetLabels()) }},
	{"ABILITIES", wideOnly, func(c *musterv1.Cluster) string { return strings.Join(c.GetStatus().GetAbilities(), ",") }},
	{"MESSAGE", always, func(c *musterv1.Cluster) string {
		return cmp.Or(c.GetStatus().GetMessage(), c.GetStatus().GetWarning())
	}},
	{"MODELS", whenFilled, modelsOfCluster},
}

var nodeColumns = []column[*musterv1.Node]{
	{"NAME", always, (*musterv1.Node).GetName},
	{"CLUSTER", always, (*musterv1.Node).GetCluster},
	{"STATE", always, func(n *musterv1.Node) string {
		return cmp.Or(when(n.GetStatus().GetCordoned(), "Cordoned"), n.GetCondition(), when(isSetAside(n), "SetAside"), "Ready")
	}},
	{"RESOURCES", always, func(n *musterv1.Node) string { return pairs(n.GetResources()) }},
	{"USED", always, func(n *musterv1.Node) string { return pairs(n.GetStatus().GetUsed()) }},
	{"FOREIGN", wideOnly, func(n *musterv1.Node) string { return pairs(n.GetForeign()) }},
	{"SLOTS", wideOnly, func(n *musterv1.Node) string { return when(n.PodSlots != nil, fmt.Sprint(n.GetPodSlots())) }},
	{"TAINTS", wideOnly, taints},
	{"LABELS", always, func(n *musterv1.Node) string { return pairs(n.GetLabels()) }},
	{"MESSAGE", whenFilled, whySetAside},
	{"MODEL", whenFilled, (*musterv1.Node).GetGpuModel},
}

var brokerColumns = []column[*musterv1.Broker]{
	{"NAME", always, (*musterv1.Broker).GetName},
	{"ADDRESS", always, (*musterv1.Broker).GetAddress},
	{"ROLE", always, func(b *musterv1.Broker) string { return b.GetStatus().GetRole().String() }},
	{"LAG", always, func(b *musterv1.Broker) string { return fmt.Sprint(b.GetStatus().GetLag()) }},
	{"LEVEL", wideOnly, func(b *musterv1.Broker) string { return fmt.Sprint(b.GetStatus().GetLevel()) }},
	{"SUPPORTS", wideOnly, func(b *musterv1.Broker) string { return fmt.Sprint(b.GetStatus().GetSupportedLevel()) }},
	{"MESSAGE", always, func(b *musterv1.Broker) string { return b.GetStatus().GetMessage() }},
}

var tokenColumns = []column[*musterv1.Token]{
	{"NAME", always, (*musterv1.Token).GetName},
	{"ROLE", always, (*musterv1.Token).GetRole},
	{"QUEUES", always, func(t *musterv1.Token) string { return strings.Join(t.GetQueues(), ",") }},
	{"CREATED", always, func(t *musterv1.Token) string { return clock(t.GetStatus().GetCreatedAt()) }},
	{"EXPIRES", always, func(t *musterv1.Token) string {
		return clock(t.GetStatus().GetExpiresAt()) + when(t.GetStatus().GetExpired(), " (expired)")
	}},
}

// modelsOfCluster says how many GPUs of each model are used, and of how many, as in "a100=4/16,h100=0/8".
func modelsOfCluster(c *musterv1.Cluster) string {
	counts := map[string]string{}
	for model, s := range c.GetStatus().GetGpuModels() {
		counts[model] = countGPUs(s.GetUsed()) + "/" + countGPUs(s.GetCapacity())
	}
	return pairs(counts)
}

func countGPUs(quantities map[string]string) string {
	return cmp.Or(quantities[gpumodel.Resource(quantities)], "0")
}

// isSetAside reports whether a node is for everybody.
func isSetAside(node *musterv1.Node) bool {
	return slices.ContainsFunc(node.GetStatus().GetSetAside(), func(s *musterv1.SetAside) bool { return s.GetOwner() == "" })
}

func whySetAside(node *musterv1.Node) string {
	var messages []string
	for _, aside := range node.GetStatus().GetSetAside() {
		messages = append(messages, aside.GetMessage())
	}
	return strings.Join(messages, "; ")
}

func taints(node *musterv1.Node) string {
	var parts []string
	for _, t := range node.GetTaints() {
		parts = append(parts, t.GetKey()+when(t.GetValue() != "", "=")+t.GetValue()+":"+t.GetEffect())
	}
	return strings.Join(parts, ",")
}

// pairs writes a map as in "a=1,b=2".
func pairs[V string | int](m map[string]V) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		parts = append(parts, fmt.Sprint(key, "=", m[key]))
	}
	return strings.Join(parts, ",")
}

// when returns the text if something holds, and else nothing.
func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}
