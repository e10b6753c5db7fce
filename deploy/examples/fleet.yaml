# Three small clusters that run their pods as processes on this host, and two teams that share all 7 CPUs.
kind: Cluster
name: east
backend: process
labels: {region: us}
nodes:
  - {count: 1, resources: {cpu: 3, memory: 12Gi}}
---
kind: Cluster
name: west
backend: process
labels: {region: us}
nodes:
  - {count: 1, resources: {cpu: 2, memory: 8Gi}}
---
kind: Cluster
name: north
backend: process
labels: {region: eu}
nodes:
  - {count: 1, resources: {cpu: 2, memory: 8Gi}}
---
kind: Queue
name: research
guarantee: {cpu: 4}
---
kind: Queue
name: analytics
guarantee: {cpu: 2}
