groups:
  - name: muster
    rules:
      - alert: MusterHasNoLeader
        expr: max(muster_raft_leader) == 0 or absent(muster_raft_leader)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No broker leads, so nothing starts or stops. Running pods carry on."
      - alert: MusterBrokerIsMissing
        expr: sum(muster_raft_has_leader) < max(muster_raft_brokers)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A broker is down or cut off; see `muster get brokers`."
      - alert: MusterBrokersDiffer
        expr: max(muster_brokers_differing) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The brokers' states differ; see `muster get brokers`."
      - alert: MusterClockIsWrong
        expr: abs(muster_clock_offset_seconds) > 10
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The clock of broker {{ $labels.instance }} is far from the others', so it cannot lead."
      - alert: MusterCannotReachNATS
        expr: muster_nats_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Broker {{ $labels.instance }} cannot reach NATS."
      - alert: MusterClusterIsSilent
        expr: max by (cluster) (muster_agent_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The agent of cluster {{ $labels.cluster }} is not heard."
      - alert: MusterIsPaused
        expr: max(muster_paused) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The federation was restored, and waits for `muster resume`."
      - alert: MusterReservationIsBroken
        expr: max(muster_reservations{state="Broken"}) > min(min_over_time(muster_reservations{state="Broken"}[1h]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A reservation has lost its room; see `muster get reservations`."
      - alert: MusterRoundsAreSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(muster_round_duration_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rounds take more than a second."
      - alert: MusterLogIsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(muster_raft_commit_duration_seconds_bucket[10m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes to the log take more than half a second; check the brokers' disks and network."
      - alert: MusterRefusesCallers
        expr: sum(rate(muster_api_calls_total{code="ResourceExhausted"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A caller keeps running into a limit."
