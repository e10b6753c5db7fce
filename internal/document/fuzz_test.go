package document_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
)

// No file may cause a panic, and a document that passes Check is then in a form that Check leaves alone.
func FuzzRead(f *testing.F) {
	f.Add(clean)
	f.Add(`{"kind": "Job", "podSets": [{"count": 2.0, "resources": {"memory": 1e9}, "command": ["\/bin\/echo", "\ud83d\ude00"]}]}`)
	f.Add(`{kind: Job, name: j, priority: -1, timeLimit: 1h30m, gracePeriod: 0.5s, retries: 2, reservation: r, stage: s, maxClusters: 2,
  clusterSelector: {region: us}, sameClusterLabel: region, onClusterLost: retry, lostAfter: 5m, podSets: [
  &set {name: a, count: 8, minCount: 4, step: 2, resources: {cpu: 500m, memory: 1.5Gi}, image: i, env: {A: b}, class: devil},
  {<<: *set, name: b, nodeSelector: {zone: a}, spread: {key: zone, maxSkew: 1}, pack: {key: rack, required: yes}}]}`)
	f.Add(`items:
- {kind: Queue, name: a.b, guarantee: &g {cpu: 4, nvidia.com/gpu: 2k}, max: *g, userMax: *g, maxReserved: *g, maxReservedAverage: *g,
   protected: true, preemptWithin: off, clusters: {east: {guarantee: {cpu: 0.25}, max: *g}}}
- {kind: Cluster, name: east, backend: process, network: n, labels: {a: b}, nodes: [{count: 4, resources: {memory: 32G}, labels: {zone: a}}]}`)
	f.Add(`{kind: Reservation, name: r, arrival: 2027-01-05T22:00:00.5+01:00, deadline: 2027-01-06T06:00:00Z, period: 24h, until: +900h,
  combine: order, prefer: late, stages: [{name: s, resources: {cpu: 8}, count: 4, gang: 2, duration: 3h}]}
---
{apiVersion: muster/v1, kind: Reservation, name: s, arrival: +0s, deadline: +1h10m, stages: [{resources: {cpu: 1}, duration: 90s}], status: {}}`)
	f.Add("{kind: Reservation, name: r, deadline: 1971-01-01T00:00:00+01:00, stages: [{resources: {cpu: 1}, duration: 1s}]}") // 1970 in UTC
	f.Add(`{kind: Cluster, name: a, kubernetes: {allow: [{queues: [a], labels: [a.b/*], hostPaths: [/a/]}], defaults: {limitMemory: true}}}
---
{kind: Job, name: a, podSets: [{image: i, optionalLabels: {a: b}, kubernetes: {subdomain: s, metadata: {labels: {a: b}}, volumes: [{name: v, hostPath: {path: /a}}]}}]}`)
	f.Add(batch([4]string{1: "completionMode: Indexed", 2: "initContainers: [{name: i, image: i}], affinity: {nodeAffinity: {}}", 3: "resources: {limits: {cpu: 1}}"}))
	f.Fuzz(func(t *testing.T, text string) {
		file, err := read(text)
		if err != nil {
			return
		}
		for _, doc := range file.Documents {
			if federation.Check(doc) == nil {
				again := proto.CloneOf(doc)
				require.NoError(t, federation.Check(again))
				require.True(t, proto.Equal(doc, again), "first %v\n then %v", doc, again)
			}
		}
	})
}
