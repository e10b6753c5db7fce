# A gang that no single cluster of the default fleet has room for. It runs 8 pods, or as few as 4.
kind: Job
name: gang
queue: research
maxClusters: 3
podSets:
  - count: 8
    minCount: 4
    resources: {cpu: 1}
    command: [sh, -c, 'echo "rank $RANK of $WORLD_SIZE, in $MUSTER_CLUSTER"']
