# Short jobs take CPUs, and fight over the GPUs. Jobs that last through an upgrade take seats, of which there are plenty.
- kind: Cluster
  name: east
  labels: {side: east}
  nodes: &nodes
    - {count: 2, resources: {cpu: 2, nvidia.com/gpu: 1, example.com/seat: 20}}
- kind: Cluster
  name: west
  labels: {side: west}
  nodes: *nodes
