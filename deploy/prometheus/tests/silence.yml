rule_files: [../rules/workers.yml]
evaluation_interval: 10m

tests:
  - name: a stream falls silent after an hour, and wakes after 30
    interval: 2m
    input_series:
      - series: streamconf_predictions_total{name="eta", instance="a", partition="0", level="0.9"}
        values: 0+1x30 30x869 31+1x30
      - series: streamconf_labels_total{name="eta", instance="a", partition="0", level="0.9"}
        values: 0+1x30 30x869 31+1x30
    alert_rule_test:
      - {eval_time: 26h, alertname: StreamconfNoPredictions, exp_alerts: []}
      - {eval_time: 26h, alertname: StreamconfNoLabels, exp_alerts: []}
      - eval_time: 28h
        alertname: StreamconfNoPredictions
        exp_alerts:
          - exp_labels: {name: eta, severity: warning}
            exp_annotations:
              summary: "eta: no prediction has come for 26 hours."
              runbook_url: docs/runbook.md#streamconfnopredictions
      - eval_time: 28h
        alertname: StreamconfNoLabels
        exp_alerts:
          - exp_labels: {name: eta, severity: warning}
            exp_annotations:
              summary: "eta: no label has been scored for 26 hours."
              runbook_url: docs/runbook.md#streamconfnolabels
      - {eval_time: 30h30m, alertname: StreamconfNoPredictions, exp_alerts: []}
      - {eval_time: 30h30m, alertname: StreamconfNoLabels, exp_alerts: []}

  - name: a new stream, and one that waits for its first label, are left alone
    interval: 2m
    input_series:
      - series: streamconf_predictions_total{name="new", instance="a", partition="0", level="0.9"}
        values: _x800 0x50
      - series: streamconf_labels_total{name="new", instance="a", partition="0", level="0.9"}
        values: _x800 5x50
      - series: streamconf_predictions_total{name="eta", instance="a", partition="0", level="0.9"}
        values: 0+1x850
      - series: streamconf_labels_total{name="eta", instance="a", partition="0", level="0.9"}
        values: 0x850
    alert_rule_test:
      - {eval_time: 28h, alertname: StreamconfNoPredictions, exp_alerts: []}
      - {eval_time: 28h, alertname: StreamconfNoLabels, exp_alerts: []}
