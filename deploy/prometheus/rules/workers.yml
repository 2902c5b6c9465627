# Whether the workers run, keep up and can use their input. Fit the thresholds to your traffic.
groups:
  - name: streamconf-workers
    rules:
      # Each confidence level counts the same records, hence the max.
      - record: name:streamconf_predictions:rate5m
        expr: max by (name) (sum by (name, level) (rate(streamconf_predictions_total[5m])))
      - record: name:streamconf_labels:rate5m
        expr: max by (name) (sum by (name, level) (rate(streamconf_labels_total[5m])))
      - record: name_reason:streamconf_rejected:rate5m
        expr: sum by (name, reason) (rate(streamconf_rejected_total[5m]))
      - record: name_level:streamconf_coverage:ratio_rate1h
        expr: |
          1 - sum by (name, level) (
            rate(streamconf_misses_total[1h]) - rate(streamconf_retracted_misses_total[1h])
            or rate(streamconf_misses_total[1h])
          )
          / (sum by (name, level) (rate(streamconf_labels_total[1h])) > 0)
      # The last known lag stands while a partition moves between workers.
      - record: partition:streamconf_consumer_lag:sum
        expr: sum by (name, partition) (max by (name, partition, topic) (streamconf_consumer_lag))
      - record: name:streamconf_consumer_lag:held
        expr: sum by (name) (last_over_time(partition:streamconf_consumer_lag:sum[5m]))

      - alert: StreamconfNoWorkers
        expr: absent(streamconf_partitions)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Prometheus sees no streamconf worker.
          runbook_url: docs/runbook.md#streamconfnoworkers

      - alert: StreamconfWorkerDown
        expr: up{job="streamconf"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The worker at {{ $labels.instance }} does not answer.
          runbook_url: docs/runbook.md#streamconfworkerdown

      # The workers' own count finds a partition that was never served. The last day's series find
      # those of a stream that has no worker left to count them.
      - alert: StreamconfPartitionsUnserved
        expr: |
          max by (name) (streamconf_input_partitions) - sum by (name) (streamconf_partitions) > 0
          or count by (name) (
            max by (name, partition) (last_over_time(streamconf_keys[1d]))
            unless on (name, partition) streamconf_keys
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.name }}: no worker serves {{ $value }} partition(s).
          runbook_url: docs/runbook.md#streamconfpartitionsunserved

      # Each commit writes state, so that is the sign of progress.
      - alert: StreamconfStalled
        expr: |
          last_over_time(partition:streamconf_consumer_lag:sum[5m]) > 0
          unless on (name, partition) rate(streamconf_state_written_bytes_total[5m]) > 0
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.name }}: partition {{ $labels.partition }} has records waiting
            and commits nothing.
          runbook_url: docs/runbook.md#streamconfstalled

      # Lag cannot show this: a worker that is cut off does not learn of new records.
      - alert: StreamconfCutOff
        expr: min by (name) (streamconf_stalled_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.name }}: no worker has made progress for five minutes.
          runbook_url: docs/runbook.md#streamconfcutoff

      - alert: StreamconfLagGrowing
        expr: |
          name:streamconf_consumer_lag:held > 10000
          and deriv(name:streamconf_consumer_lag:held[15m]) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }}: the workers are {{ $value | humanize }} records behind,
            and losing ground.
          runbook_url: docs/runbook.md#streamconflaggrowing

      - alert: StreamconfKafkaErrors
        expr: sum by (name) (increase(streamconf_kafka_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }}: calls to Kafka keep failing.
          runbook_url: docs/runbook.md#streamconfkafkaerrors

      - alert: StreamconfRejections
        expr: |
          name_reason:streamconf_rejected:rate5m
          / on (name) group_left () (
            name:streamconf_predictions:rate5m + name:streamconf_labels:rate5m
            + sum by (name) (name_reason:streamconf_rejected:rate5m)
          )
          > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }}: {{ $value | humanizePercentage }} of records are rejected
            as {{ $labels.reason }}.
          runbook_url: docs/runbook.md#streamconfrejections

      # Also for labels, and for a run that is over before a scrape could see `times_wrong`.
      - alert: StreamconfRecordsMisdated
        expr: sum by (name, topic) (increase(streamconf_misdated_records_total[1h])) >= 5
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }}: records in {{ $labels.topic }} have wrong times.
          runbook_url: docs/runbook.md#streamconfrecordsmisdated

      - alert: StreamconfPredictionsExpiring
        expr: |
          sum by (name) (rate(streamconf_expired_predictions_total[1h]))
          > 0.1 * avg_over_time(name:streamconf_predictions:rate5m[1h])
        for: 15m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.name }}: many predictions expire without a label.
          runbook_url: docs/runbook.md#streamconfpredictionsexpiring

      - alert: StreamconfLabelsExpiring
        expr: |
          sum by (name) (rate(streamconf_expired_labels_total[1h]))
          > 0.05 * avg_over_time(name:streamconf_labels:rate5m[1h])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }}: labels expire without finding their prediction.
          runbook_url: docs/runbook.md#streamconflabelsexpiring

      - alert: StreamconfKeysAtCap
        expr: |
          sum by (name) (
            rate(streamconf_evicted_keys_total[15m]) + rate(streamconf_refused_keys_total[15m])
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }}: there are more keys than --max-keys allows.
          runbook_url: docs/runbook.md#streamconfkeysatcap

      # The workers go by event time, which stands still when nothing arrives. These two go by the
      # wall clock, once the stream is old enough to tell. 26 hours lets a daily batch pass.
      - alert: StreamconfNoPredictions
        expr: |
          max_over_time(name:streamconf_predictions:rate5m[26h]) == 0
          and last_over_time(name:streamconf_predictions:rate5m[1h] offset 26h)
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }}: no prediction has come for 26 hours.
          runbook_url: docs/runbook.md#streamconfnopredictions

      - alert: StreamconfNoLabels
        expr: |
          max_over_time(name:streamconf_labels:rate5m[26h]) == 0
          and last_over_time(name:streamconf_labels:rate5m[1h] offset 26h)
          and on (name) last_over_time(streamconf_labels_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.name }}: no label has been scored for 26 hours.
          runbook_url: docs/runbook.md#streamconfnolabels
