rule_files: [../rules/stream.yml]
evaluation_interval: 1m

tests:
  - name: under_coverage follows the worker
    interval: 1m
    input_series:
      - series: streamconf_alert_firing{name="eta", instance="a", partition="0", alert="under_coverage"}
        values: 0 0 1 1 1 0 0
      - series: streamconf_keys_firing{name="eta", instance="a", partition="0", alert="under_coverage"}
        values: 0 0 1 1 1 0 0
      - series: streamconf_key_alert_firing{name="eta", instance="a", partition="0", alert="under_coverage", key="JFK"}
        values: _ _ 1 1 1 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamconfUnderCoverage, exp_alerts: []}
      - eval_time: 2m
        alertname: StreamconfUnderCoverage
        exp_alerts:
          - exp_labels: {name: eta, alert: under_coverage, scope: stream, severity: critical}
            exp_annotations:
              summary: "eta: too many labels fall outside their intervals."
              runbook_url: docs/runbook.md#streamconfundercoverage
      - {eval_time: 5m, alertname: StreamconfUnderCoverage, exp_alerts: []}
      - {eval_time: 1m, alertname: StreamconfKeyUnderCoverage, exp_alerts: []}
      - eval_time: 3m
        alertname: StreamconfKeyUnderCoverage
        exp_alerts:
          - exp_labels: {name: eta, alert: under_coverage, scope: key, key: JFK, severity: warning}
            exp_annotations:
              summary: "eta: too many labels fall outside their intervals for the key JFK."
              runbook_url: docs/runbook.md#streamconfkeyundercoverage
      - {eval_time: 5m, alertname: StreamconfKeyUnderCoverage, exp_alerts: []}

  - name: over_coverage follows the worker
    interval: 1m
    input_series:
      - series: streamconf_alert_firing{name="eta", instance="a", partition="0", alert="over_coverage"}
        values: 0 0 1 1 1 0 0
      - series: streamconf_keys_firing{name="eta", instance="a", partition="0", alert="over_coverage"}
        values: 0 0 1 1 1 0 0
      - series: streamconf_key_alert_firing{name="eta", instance="a", partition="0", alert="over_coverage", key="JFK"}
        values: _ _ 1 1 1 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamconfOverCoverage, exp_alerts: []}
      - eval_time: 2m
        alertname: StreamconfOverCoverage
        exp_alerts:
          - exp_labels: {name: eta, alert: over_coverage, scope: stream, severity: info}
            exp_annotations:
              summary: "eta: the intervals are wider than they need be."
              runbook_url: docs/runbook.md#streamconfovercoverage
      - {eval_time: 5m, alertname: StreamconfOverCoverage, exp_alerts: []}
      - {eval_time: 1m, alertname: StreamconfKeyOverCoverage, exp_alerts: []}
      - eval_time: 3m
        alertname: StreamconfKeyOverCoverage
        exp_alerts:
          - exp_labels: {name: eta, alert: over_coverage, scope: key, key: JFK, severity: info}
            exp_annotations:
              summary: "eta: the intervals are wider than they need be for the key JFK."
              runbook_url: docs/runbook.md#streamconfkeyovercoverage
      - {eval_time: 5m, alertname: StreamconfKeyOverCoverage, exp_alerts: []}

  - name: error_growth follows the worker
    interval: 1m
    input_series:
      - series: streamconf_alert_firing{name="eta", instance="a", partition="0", alert="error_growth"}
        values: 0 0 1 1 1 0 0
      - series: streamconf_keys_firing{name="eta", instance="a", partition="0", alert="error_growth"}
        values: 0 0 1 1 1 0 0
      - series: streamconf_key_alert_firing{name="eta", instance="a", partition="0", alert="error_growth", key="JFK"}
        values: _ _ 1 1 1 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamconfErrorGrowth, exp_alerts: []}
      - eval_time: 2m
        alertname: StreamconfErrorGrowth
        exp_alerts:
          - exp_labels: {name: eta, alert: error_growth, scope: stream, severity: warning}
            exp_annotations:
              summary: "eta: the model's errors have grown."
              runbook_url: docs/runbook.md#streamconferrorgrowth
      - {eval_time: 5m, alertname: StreamconfErrorGrowth, exp_alerts: []}
      - {eval_time: 1m, alertname: StreamconfKeyErrorGrowth, exp_alerts: []}
      - eval_time: 3m
        alertname: StreamconfKeyErrorGrowth
        exp_alerts:
          - exp_labels: {name: eta, alert: error_growth, scope: key, key: JFK, severity: warning}
            exp_annotations:
              summary: "eta: the model's errors have grown for the key JFK."
              runbook_url: docs/runbook.md#streamconfkeyerrorgrowth
      - {eval_time: 5m, alertname: StreamconfKeyErrorGrowth, exp_alerts: []}

  - name: labels_stopped follows the worker
    interval: 1m
    input_series:
      - series: streamconf_alert_firing{name="eta", instance="a", partition="0", alert="labels_stopped"}
        values: 0 0 1 1 1 0 0
      - series: streamconf_keys_firing{name="eta", instance="a", partition="0", alert="labels_stopped"}
        values: 0 0 1 1 1 0 0
      - series: streamconf_key_alert_firing{name="eta", instance="a", partition="0", alert="labels_stopped", key="JFK"}
        values: _ _ 1 1 1 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamconfLabelsStopped, exp_alerts: []}
      - eval_time: 2m
        alertname: StreamconfLabelsStopped
        exp_alerts:
          - exp_labels: {name: eta, alert: labels_stopped, scope: stream, severity: critical}
            exp_annotations:
              summary: "eta: predictions go on, but labels have stopped."
              runbook_url: docs/runbook.md#streamconflabelsstopped
      - {eval_time: 5m, alertname: StreamconfLabelsStopped, exp_alerts: []}
      - {eval_time: 1m, alertname: StreamconfKeyLabelsStopped, exp_alerts: []}
      - eval_time: 3m
        alertname: StreamconfKeyLabelsStopped
        exp_alerts:
          - exp_labels: {name: eta, alert: labels_stopped, scope: key, key: JFK, severity: warning}
            exp_annotations:
              summary: "eta: predictions go on, but labels have stopped for the key JFK."
              runbook_url: docs/runbook.md#streamconfkeylabelsstopped
      - {eval_time: 5m, alertname: StreamconfKeyLabelsStopped, exp_alerts: []}

  - name: labels_unmatched follows the worker
    interval: 1m
    input_series:
      - series: streamconf_alert_firing{name="eta", instance="a", partition="0", alert="labels_unmatched"}
        values: 0 0 1 1 1 0 0
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamconfLabelsUnmatched, exp_alerts: []}
      - eval_time: 2m
        alertname: StreamconfLabelsUnmatched
        exp_alerts:
          - exp_labels: {name: eta, alert: labels_unmatched, scope: stream, severity: critical}
            exp_annotations:
              summary: "eta: many labels find no prediction."
              runbook_url: docs/runbook.md#streamconflabelsunmatched
      - {eval_time: 5m, alertname: StreamconfLabelsUnmatched, exp_alerts: []}

  - name: times_wrong follows the worker
    interval: 1m
    input_series:
      - series: streamconf_alert_firing{name="eta", instance="a", partition="0", alert="times_wrong"}
        values: 0 0 1 1 1 0 0
    alert_rule_test:
      - {eval_time: 1m, alertname: StreamconfTimesWrong, exp_alerts: []}
      - eval_time: 2m
        alertname: StreamconfTimesWrong
        exp_alerts:
          - exp_labels: {name: eta, alert: times_wrong, scope: stream, severity: warning}
            exp_annotations:
              summary: "eta: a run of predictions had wrong times."
              runbook_url: docs/runbook.md#streamconftimeswrong
      - {eval_time: 5m, alertname: StreamconfTimesWrong, exp_alerts: []}

  - name: a partition that moves keeps its alerts until the new worker ends them
    interval: 1m
    input_series:
      - series: streamconf_alert_firing{name="eta", instance="a", partition="0", alert="under_coverage"}
        values: 1 1 1 stale
      - series: streamconf_alert_firing{name="eta", instance="b", partition="0", alert="under_coverage"}
        values: _x6 1 1 0 0
      - series: streamconf_keys_firing{name="eta", instance="a", partition="0", alert="under_coverage"}
        values: 2 2 1 stale
      - series: streamconf_keys_firing{name="eta", instance="b", partition="0", alert="under_coverage"}
        values: _x6 1 1 0 0
      - series: streamconf_keys_firing{name="eta", instance="b", partition="1", alert="under_coverage"}
        values: 0x10
      - series: streamconf_key_alert_firing{name="eta", instance="a", partition="0", alert="under_coverage", key="JFK"}
        values: 1 1 1 stale
      - series: streamconf_key_alert_firing{name="eta", instance="b", partition="0", alert="under_coverage", key="JFK"}
        values: _x6 1 1 stale
      - series: streamconf_key_alert_firing{name="eta", instance="a", partition="0", alert="under_coverage", key="recovered"}
        values: 1 1 stale
    alert_rule_test:
      - eval_time: 5m
        alertname: StreamconfUnderCoverage
        exp_alerts:
          - exp_labels: {name: eta, alert: under_coverage, scope: stream, severity: critical}
            exp_annotations:
              summary: "eta: too many labels fall outside their intervals."
              runbook_url: docs/runbook.md#streamconfundercoverage
      - eval_time: 5m
        alertname: StreamconfKeyUnderCoverage
        exp_alerts:
          - exp_labels: {name: eta, alert: under_coverage, scope: key, key: JFK, severity: warning}
            exp_annotations:
              summary: "eta: too many labels fall outside their intervals for the key JFK."
              runbook_url: docs/runbook.md#streamconfkeyundercoverage
      - {eval_time: 8m, alertname: StreamconfUnderCoverage, exp_alerts: []}
      - {eval_time: 8m, alertname: StreamconfKeyUnderCoverage, exp_alerts: []}
    promql_expr_test:
      - eval_time: 7m
        expr: count_over_time(ALERTS{alertstate="firing", scope="stream"}[6m30s])
        exp_samples:
          - labels: '{alertname="StreamconfUnderCoverage", alertstate="firing", name="eta", alert="under_coverage", scope="stream", severity="critical"}'
            value: 7
      - eval_time: 7m
        expr: sum(count_over_time(ALERTS{alertstate="firing", key="JFK"}[6m30s]))
        exp_samples:
          - labels: '{}'
            value: 7

  - name: a second move does not bring back the first worker's verdict
    interval: 1m
    input_series:
      - series: streamconf_alert_firing{name="eta", instance="a", partition="0", alert="under_coverage"}
        values: 1 1 stale
      - series: streamconf_alert_firing{name="eta", instance="b", partition="0", alert="under_coverage"}
        values: _ _ 1 0 stale
    alert_rule_test:
      - {eval_time: 6m, alertname: StreamconfUnderCoverage, exp_alerts: []}

  - name: the alerts of a stream that is gone end after 15 minutes
    interval: 1m
    input_series:
      - series: streamconf_alert_firing{name="eta", instance="a", partition="0", alert="under_coverage"}
        values: 1 1 stale
      - series: streamconf_keys_firing{name="eta", instance="a", partition="0", alert="under_coverage"}
        values: 1 1 stale
      - series: streamconf_key_alert_firing{name="eta", instance="a", partition="0", alert="under_coverage", key="JFK"}
        values: 1 1 stale
    alert_rule_test:
      - eval_time: 15m
        alertname: StreamconfUnderCoverage
        exp_alerts:
          - exp_labels: {name: eta, alert: under_coverage, scope: stream, severity: critical}
            exp_annotations:
              summary: "eta: too many labels fall outside their intervals."
              runbook_url: docs/runbook.md#streamconfundercoverage
      - eval_time: 15m
        alertname: StreamconfKeyUnderCoverage
        exp_alerts:
          - exp_labels: {name: eta, alert: under_coverage, scope: key, key: JFK, severity: warning}
            exp_annotations:
              summary: "eta: too many labels fall outside their intervals for the key JFK."
              runbook_url: docs/runbook.md#streamconfkeyundercoverage
      - {eval_time: 17m, alertname: StreamconfUnderCoverage, exp_alerts: []}
      - {eval_time: 17m, alertname: StreamconfKeyUnderCoverage, exp_alerts: []}

  - name: keys beyond the cap are counted
    interval: 1m
    input_series:
      - series: streamconf_keys_firing{name="eta", instance="a", partition="0", alert="under_coverage"}
        values: 600x3
      - series: streamconf_keys_firing{name="eta", instance="a", partition="1", alert="under_coverage"}
        values: 400x3
      - series: streamconf_key_alert_firing{name="eta", instance="a", partition="0", alert="under_coverage", key="JFK"}
        values: 1x3
      - series: streamconf_keys_firing{name="demand", instance="a", partition="0", alert="under_coverage"}
        values: 3x3
    alert_rule_test:
      - eval_time: 2m
        alertname: StreamconfKeyUnderCoverage
        exp_alerts:
          - exp_labels: {name: eta, alert: under_coverage, scope: key, key: JFK, severity: warning}
            exp_annotations:
              summary: "eta: too many labels fall outside their intervals for the key JFK."
              runbook_url: docs/runbook.md#streamconfkeyundercoverage
          - exp_labels: {name: eta, alert: under_coverage, scope: key, severity: warning}
            exp_annotations:
              summary: "eta: too many labels fall outside their intervals for 999 unnamed key(s)."
              runbook_url: docs/runbook.md#streamconfkeyundercoverage
          - exp_labels: {name: demand, alert: under_coverage, scope: key, severity: warning}
            exp_annotations:
              summary: "demand: too many labels fall outside their intervals for 3 unnamed key(s)."
              runbook_url: docs/runbook.md#streamconfkeyundercoverage
