# A gang that no single cluster of fleet.yaml has room for. `make demo` builds primes into bin/, and puts that on PATH.
kind: Job
name: primes
queue: research
maxClusters: 3
podSets:
  - name: worker
    count: 8
    minCount: 4
    resources: {cpu: 1}
    command: [primes, 100000000]
