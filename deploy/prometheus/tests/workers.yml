rule_files: [../rules/workers.yml]
evaluation_interval: 1m

tests:
  - name: the only worker dies and comes back
    interval: 1m
    input_series:
      - series: up{job="streamconf", instance="a"}
        values: 1 1 0x7 1 1
      - series: up{job="other", instance="z"}
        values: 0x11
      - series: streamconf_partitions{name="eta", instance="a"}
        values: 1 1 stale _x7 1 1
    alert_rule_test:
      - {eval_time: 6m, alertname: StreamconfNoWorkers, exp_alerts: []}
      - {eval_time: 6m, alertname: StreamconfWorkerDown, exp_alerts: []}
      - eval_time: 7m
        alertname: StreamconfNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Prometheus sees no streamconf worker."
              runbook_url: docs/runbook.md#streamconfnoworkers
      - eval_time: 7m
        alertname: StreamconfWorkerDown
        exp_alerts:
          - exp_labels: {job: streamconf, instance: a, severity: warning}
            exp_annotations:
              summary: "The worker at a does not answer."
              runbook_url: docs/runbook.md#streamconfworkerdown
      - {eval_time: 10m, alertname: StreamconfNoWorkers, exp_alerts: []}
      - {eval_time: 10m, alertname: StreamconfWorkerDown, exp_alerts: []}

  - name: one worker is cut off, then both
    interval: 1m
    input_series:
      - series: streamconf_stalled_seconds{name="eta", instance="a"}
        values: 0+60x15
      - series: streamconf_stalled_seconds{name="eta", instance="b"}
        values: 0x5 60+60x9
    alert_rule_test:
      - {eval_time: 8m, alertname: StreamconfCutOff, exp_alerts: []}
      - eval_time: 12m
        alertname: StreamconfCutOff
        exp_alerts:
          - exp_labels: {name: eta, severity: critical}
            exp_annotations:
              summary: "eta: no worker has made progress for five minutes."
              runbook_url: docs/runbook.md#streamconfcutoff

  - name: one partition moves and another is lost
    interval: 1m
    input_series:
      - series: streamconf_keys{name="eta", instance="a", partition="0"}
        values: 5 5 stale
      - series: streamconf_keys{name="eta", instance="b", partition="0"}
        values: _x4 5x60
      - series: streamconf_keys{name="eta", instance="a", partition="1"}
        values: 5 5 stale
      - series: streamconf_consumer_lag{name="eta", instance="a", partition="1", topic="p"}
        values: 5 5 stale
      - series: streamconf_state_written_bytes_total{name="eta", instance="a", partition="1"}
        values: 0 9 stale
    alert_rule_test:
      - {eval_time: 6m, alertname: StreamconfPartitionsUnserved, exp_alerts: []}
      - eval_time: 60m
        alertname: StreamconfPartitionsUnserved
        exp_alerts:
          - exp_labels: {name: eta, severity: critical}
            exp_annotations:
              summary: "eta: no worker serves 1 partition(s)."
              runbook_url: docs/runbook.md#streamconfpartitionsunserved
      - {eval_time: 6m, alertname: StreamconfStalled, exp_alerts: []}
      - {eval_time: 7m, alertname: StreamconfStalled, exp_alerts: []}

  - name: a partition has no worker from the start, and then gets one
    interval: 1m
    input_series:
      - series: streamconf_input_partitions{name="eta", instance="a"}
        values: 4x10
      - series: streamconf_input_partitions{name="eta", instance="b"}
        values: 4x10
      - series: streamconf_partitions{name="eta", instance="a"}
        values: 2x10
      - series: streamconf_partitions{name="eta", instance="b"}
        values: 1x7 2x2
    alert_rule_test:
      - {eval_time: 4m, alertname: StreamconfPartitionsUnserved, exp_alerts: []}
      - eval_time: 6m
        alertname: StreamconfPartitionsUnserved
        exp_alerts:
          - exp_labels: {name: eta, severity: critical}
            exp_annotations:
              summary: "eta: no worker serves 1 partition(s)."
              runbook_url: docs/runbook.md#streamconfpartitionsunserved
      - {eval_time: 9m, alertname: StreamconfPartitionsUnserved, exp_alerts: []}

  - name: partition 0 stalls, 1 is busy and 2 is idle
    interval: 1m
    input_series:
      - series: streamconf_consumer_lag{name="eta", instance="a", partition="0", topic="p"}
        values: 7x30
      - series: streamconf_state_written_bytes_total{name="eta", instance="a", partition="0"}
        values: 0+9x5 45x14 90+9x9
      - series: streamconf_consumer_lag{name="eta", instance="a", partition="1", topic="p"}
        values: 7x30
      - series: streamconf_state_written_bytes_total{name="eta", instance="a", partition="1"}
        values: 0+9x30
      - series: streamconf_consumer_lag{name="eta", instance="a", partition="2", topic="p"}
        values: 0x30
      - series: streamconf_state_written_bytes_total{name="eta", instance="a", partition="2"}
        values: 9x30
    alert_rule_test:
      - {eval_time: 12m, alertname: StreamconfStalled, exp_alerts: []}
      - eval_time: 18m
        alertname: StreamconfStalled
        exp_alerts:
          - exp_labels: {name: eta, partition: "0", severity: critical}
            exp_annotations:
              summary: "eta: partition 0 has records waiting and commits nothing."
              runbook_url: docs/runbook.md#streamconfstalled
      - {eval_time: 22m, alertname: StreamconfStalled, exp_alerts: []}

  - name: only a large lag that grows counts
    interval: 1m
    input_series:
      - series: streamconf_consumer_lag{name="eta", instance="a", partition="0", topic="p"}
        values: 0+1000x30
      - series: streamconf_consumer_lag{name="catching-up", instance="a", partition="0", topic="p"}
        values: 900000-1000x30
      - series: streamconf_consumer_lag{name="steady", instance="a", partition="0", topic="p"}
        values: 50000x30
      - series: streamconf_consumer_lag{name="small", instance="a", partition="0", topic="p"}
        values: 0+100x30
    alert_rule_test:
      - {eval_time: 20m, alertname: StreamconfLagGrowing, exp_alerts: []}
      - eval_time: 30m
        alertname: StreamconfLagGrowing
        exp_alerts:
          - exp_labels: {name: eta, severity: warning}
            exp_annotations:
              summary: "eta: the workers are 30k records behind, and losing ground."
              runbook_url: docs/runbook.md#streamconflaggrowing

  - name: Kafka fails again and again, not just once
    interval: 1m
    input_series:
      - series: streamconf_kafka_errors_total{name="eta", instance="a"}
        values: 0+2x15
      - series: streamconf_kafka_errors_total{name="once", instance="a"}
        values: 0 0 0 3x12
    alert_rule_test:
      - {eval_time: 7m, alertname: StreamconfKafkaErrors, exp_alerts: []}
      - eval_time: 14m
        alertname: StreamconfKafkaErrors
        exp_alerts:
          - exp_labels: {name: eta, severity: warning}
            exp_annotations:
              summary: "eta: calls to Kafka keep failing."
              runbook_url: docs/runbook.md#streamconfkafkaerrors

  - name: rejections are a share of the records, however many levels there are
    interval: 1m
    input_series:
      - series: streamconf_predictions_total{name="eta", instance="a", partition="0", level="0.5"}
        values: 0+4497x20
      - series: streamconf_predictions_total{name="eta", instance="a", partition="0", level="0.9"}
        values: 0+4497x20
      - series: streamconf_labels_total{name="eta", instance="a", partition="0", level="0.5"}
        values: 0+4497x20
      - series: streamconf_labels_total{name="eta", instance="a", partition="0", level="0.9"}
        values: 0+4497x20
      - series: streamconf_rejected_total{name="eta", instance="a", partition="0", reason="malformed"}
        values: 0+1000x20
      - series: streamconf_rejected_total{name="eta", instance="a", partition="0", reason="late_label"}
        values: 0+6x20
    alert_rule_test:
      - {eval_time: 5m, alertname: StreamconfRejections, exp_alerts: []}
      - eval_time: 20m
        alertname: StreamconfRejections
        exp_alerts:
          - exp_labels: {name: eta, reason: malformed, severity: warning}
            exp_annotations:
              summary: "eta: 10% of records are rejected as malformed."
              runbook_url: docs/runbook.md#streamconfrejections

  - name: many predictions expire, not just a few
    interval: 1m
    input_series:
      - series: streamconf_predictions_total{name="eta", instance="a", partition="0", level="0.9"}
        values: 0+100x70
      - series: streamconf_expired_predictions_total{name="eta", instance="a", partition="0"}
        values: 0+20x70
      - series: streamconf_predictions_total{name="few", instance="a", partition="0", level="0.9"}
        values: 0+100x70
      - series: streamconf_expired_predictions_total{name="few", instance="a", partition="0"}
        values: 0+2x70
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamconfPredictionsExpiring, exp_alerts: []}
      - eval_time: 70m
        alertname: StreamconfPredictionsExpiring
        exp_alerts:
          - exp_labels: {name: eta, severity: info}
            exp_annotations:
              summary: "eta: many predictions expire without a label."
              runbook_url: docs/runbook.md#streamconfpredictionsexpiring

  - name: many labels expire, not just a few
    interval: 1m
    input_series:
      - series: streamconf_labels_total{name="eta", instance="a", partition="0", level="0.9"}
        values: 0+100x70
      - series: streamconf_expired_labels_total{name="eta", instance="a", partition="0"}
        values: 0+20x70
      - series: streamconf_labels_total{name="few", instance="a", partition="0", level="0.9"}
        values: 0+100x70
      - series: streamconf_expired_labels_total{name="few", instance="a", partition="0"}
        values: 0+2x70
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamconfLabelsExpiring, exp_alerts: []}
      - eval_time: 70m
        alertname: StreamconfLabelsExpiring
        exp_alerts:
          - exp_labels: {name: eta, severity: warning}
            exp_annotations:
              summary: "eta: labels expire without finding their prediction."
              runbook_url: docs/runbook.md#streamconflabelsexpiring

  - name: keys are evicted or refused for long
    interval: 1m
    input_series:
      - series: streamconf_evicted_keys_total{name="eta", instance="a", partition="0"}
        values: 0+1x40
      - series: streamconf_refused_keys_total{name="eta", instance="a", partition="0"}
        values: 0x40
      - series: streamconf_evicted_keys_total{name="full", instance="a", partition="0"}
        values: 0x40
      - series: streamconf_refused_keys_total{name="full", instance="a", partition="0"}
        values: 0+1x40
      - series: streamconf_evicted_keys_total{name="once", instance="a", partition="0"}
        values: 0 9x39
      - series: streamconf_refused_keys_total{name="once", instance="a", partition="0"}
        values: 0x40
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamconfKeysAtCap, exp_alerts: []}
      - eval_time: 40m
        alertname: StreamconfKeysAtCap
        exp_alerts:
          - exp_labels: {name: eta, severity: warning}
            exp_annotations:
              summary: "eta: there are more keys than --max-keys allows."
              runbook_url: docs/runbook.md#streamconfkeysatcap
          - exp_labels: {name: full, severity: warning}
            exp_annotations:
              summary: "full: there are more keys than --max-keys allows."
              runbook_url: docs/runbook.md#streamconfkeysatcap

  - name: coverage adds up sides and partitions
    interval: 1m
    input_series:
      - series: streamconf_labels_total{name="eta", instance="a", partition="0", level="0.9"}
        values: 0+60x60
      - series: streamconf_labels_total{name="eta", instance="a", partition="1", level="0.9"}
        values: 0+180x60
      - series: streamconf_misses_total{name="eta", instance="a", partition="0", level="0.9", side="above"}
        values: 0+30x60
      - series: streamconf_misses_total{name="eta", instance="a", partition="1", level="0.9", side="below"}
        values: 0+30x60
      - series: streamconf_labels_total{name="idle", instance="a", partition="0", level="0.9"}
        values: 0x60
      - series: streamconf_misses_total{name="idle", instance="a", partition="0", level="0.9", side="above"}
        values: 0x60
    promql_expr_test:
      - eval_time: 60m
        expr: round(100 * name_level:streamconf_coverage:ratio_rate1h)
        exp_samples:
          - labels: '{name="eta", level="0.9"}'
            value: 75

  - name: a run of wrong times is told for an hour, and a stray one is not
    interval: 1m
    input_series:
      - series: streamconf_misdated_records_total{name="eta", partition="0", topic="eta.labels"}
        values: 0x10 8x80
      - series: streamconf_misdated_records_total{name="eta", partition="0", topic="eta.predictions"}
        values: 0x10 1x80
    alert_rule_test:
      - {eval_time: 9m, alertname: StreamconfRecordsMisdated, exp_alerts: []}
      - eval_time: 15m
        alertname: StreamconfRecordsMisdated
        exp_alerts:
          - exp_labels: {name: eta, topic: eta.labels, severity: warning}
            exp_annotations:
              summary: "eta: records in eta.labels have wrong times."
              runbook_url: docs/runbook.md#streamconfrecordsmisdated
      - {eval_time: 75m, alertname: StreamconfRecordsMisdated, exp_alerts: []}
