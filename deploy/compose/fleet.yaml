# The clusters of compose.yaml. A pod that takes a `seat` or a `slot` has none of its kind beside it.
kind: Cluster
name: east
labels: {site: east}
nodes: &nodes
  - {resources: {cpu: 3, memory: 12Gi, seat: 1, slot: 1}}
---
{kind: Cluster, name: west, labels: {site: west}, nodes: *nodes}
---
{kind: Cluster, name: north, labels: {site: north}, nodes: *nodes}
