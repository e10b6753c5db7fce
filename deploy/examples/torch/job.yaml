# Trains over two clusters of fleet.yaml. torchrun needs no flags: it reads the PET_ variables that each pod is given.
kind: Job
name: train
queue: research
maxClusters: 2
timeLimit: 10m
workdir: .  # this file's folder
podSets:
  - name: worker
    count: 4
    resources: {cpu: 1}
    command: [torchrun, train.py]
    env:
      OMP_NUM_THREADS: 1
      # On Python 3.11, PyTorch 1.13 cannot read its own default for these two. Later versions need neither.
      PET_REDIRECTS: 1
      PET_TEE: 1
