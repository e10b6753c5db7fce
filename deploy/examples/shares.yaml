# Both teams of fleet.yaml want more than the fleet has.
- &job
  kind: Job
  queue: research
  labels: {example: shares}
  podSets: [{resources: {cpu: 1}, command: [sleep, 600]}]
- *job
- *job
- *job
- *job
- *job
- &other {<<: *job, queue: analytics}
- *other
- *other
- *other
