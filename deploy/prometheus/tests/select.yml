rule_files: [../rules/select.yml]
evaluation_interval: 1h

tests:
  - name: a job fails for more than a day, and then succeeds
    interval: 1h
    input_series:
      - series: streamconf_select_last_success_timestamp_seconds{name="eta", instance="a"}
        values: 0x29 108000x5
      - series: streamconf_select_last_success_timestamp_seconds{name="daily", instance="a"}
        values: 0x23 86400x11
    alert_rule_test:
      - {eval_time: 26h, alertname: StreamconfSelectStale, exp_alerts: []}
      - eval_time: 27h
        alertname: StreamconfSelectStale
        exp_alerts: &stale
          - exp_labels: {name: eta, severity: warning}
            exp_annotations:
              summary: "eta: the select job has not succeeded for over 26 hours."
              runbook_url: docs/runbook.md#streamconfselectstale
      - {eval_time: 30h, alertname: StreamconfSelectStale, exp_alerts: []}

  - name: the series goes away with the job's host
    interval: 1h
    input_series:
      - series: streamconf_select_last_success_timestamp_seconds{name="eta", instance="a"}
        values: 0x2 stale
    alert_rule_test:
      - {eval_time: 27h, alertname: StreamconfSelectStale, exp_alerts: *stale}
      - {eval_time: 8d, alertname: StreamconfSelectStale, exp_alerts: []}

  - name: the job moves to another host and leaves its old file behind
    interval: 1h
    input_series:
      - series: streamconf_select_last_success_timestamp_seconds{name="eta", instance="a"}
        values: 0x30
      - series: streamconf_select_last_success_timestamp_seconds{name="eta", instance="b"}
        values: _x24 86400x6
    alert_rule_test:
      - {eval_time: 30h, alertname: StreamconfSelectStale, exp_alerts: []}
