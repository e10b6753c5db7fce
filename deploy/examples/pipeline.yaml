# A pipeline whose training fails, so that its failure handler runs and its last step does not.
- kind: Job
  name: prepare
  podSets: [{resources: {cpu: 1}, command: [echo, the data is ready]}]
- kind: Job
  name: fit
  after: [prepare]
  podSets: [{resources: {cpu: 1}, command: [sh, -c, 'echo the loss is NaN; exit 1']}]
- kind: Job
  name: publish
  after: [fit]
  podSets: [{resources: {cpu: 1}, command: [echo, the model is published]}]
- kind: Job
  name: alert
  afterFailure: [fit]
  podSets: [{resources: {cpu: 1}, command: [echo, the training has failed]}]
- kind: Job
  name: tidy
  afterAny: [publish, alert]
  podSets: [{resources: {cpu: 1}, command: [echo, the scratch files are gone]}]
