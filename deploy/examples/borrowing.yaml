# The worked example of docs/queues.md, for the default fleet: analytics borrows all 7 CPUs.
- &job
  kind: Job
  name: sweep-1
  queue: analytics
  gracePeriod: 2s
  podSets: [{resources: {cpu: 1}, command: [sleep, 600]}]
- {<<: *job, name: sweep-2}
- {<<: *job, name: sweep-3}
- {<<: *job, name: sweep-4}
- {<<: *job, name: sweep-5}
- {<<: *job, name: sweep-6}
- {<<: *job, name: sweep-7}
