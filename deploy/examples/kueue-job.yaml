# A Job as Kueue's users write it. It runs 4 pods, or as few as 2, in the queue research.
apiVersion: batch/v1
kind: Job
metadata:
  name: sample
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    kueue.x-k8s.io/job-min-parallelism: "2"
    kueue.x-k8s.io/job-completions-equal-parallelism: "true"
spec:
  parallelism: 4
  completions: 4
  completionMode: Indexed
  backoffLimit: 0
  suspend: true
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "5"]
          env:
            - {name: EPOCHS, value: "3"}
          resources:
            requests: {cpu: "1"}
