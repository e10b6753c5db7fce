rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_raft_leader{instance="a"}', values: 1 1 1 0 0 0}
      - {series: 'muster_agent_up{instance="a", cluster="east"}', values: 1 0 0 0 0 0}
      - {series: 'muster_clock_offset_seconds{instance="a"}', values: 0 0 -60 -60 -60 -60}
    alert_rule_test:
      - {eval_time: 1m, alertname: MusterClockIsWrong, exp_alerts: []}
      - eval_time: 4m
        alertname: MusterClockIsWrong
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The clock of broker a is far from the others', so it cannot lead."}
      - {eval_time: 2m, alertname: MusterHasNoLeader, exp_alerts: []}
      - eval_time: 5m
        alertname: MusterHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No broker leads, so nothing starts or stops. Running pods carry on."}
      - eval_time: 4m
        alertname: MusterClusterIsSilent
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations: {summary: The agent of cluster east is not heard.}
