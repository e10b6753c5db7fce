# A sweep over six points, three at a time.
kind: Job
name: sweep
array:
  matrix: {LR: [0.1, 0.01], SEED: [1, 2, 3]}
  parallel: 3
podSets:
  - resources: {cpu: 1}
    command: [sh, -c, 'echo "task $MUSTER_TASK of $MUSTER_TASKS: LR=$LR SEED=$SEED"']
