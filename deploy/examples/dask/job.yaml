# A Dask head with three workers, over the clusters of fleet.yaml. It needs Dask's `distributed`, which Debian has as python3-distributed.
# The workers never exit by themselves. When the head does, the job has succeeded, and they are stopped.
kind: Job
name: dask
maxClusters: 3
gracePeriod: 5s
podSets:
  - name: head
    endsJob: true
    resources: {cpu: 1}
    command:
      - sh
      - -c
      - |
        dask-scheduler --port "$MASTER_PORT" --no-dashboard --dashboard-address :0 &
        python3 - <<'EOF'
        import os
        from distributed import Client

        client = Client(f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}", timeout=120)
        client.wait_for_workers(int(os.environ["WORLD_SIZE"]) - 1)
        squares = client.gather(client.map(pow, range(1000), [2] * 1000))
        print(f"{len(client.nthreads())} workers found {sum(squares)}")
        EOF
  - name: worker
    count: 3
    resources: {cpu: 1}
    command: [sh, -c, 'exec dask-worker "$MASTER_ADDR:$MASTER_PORT" --nthreads 1 --no-nanny --no-dashboard --local-directory "/tmp/dask-$(id -u)"']
