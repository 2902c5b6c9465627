# The workers' own verdicts on the intervals, the model and the labels.
#
# The workers have weighed the evidence already, so these rules add no thresholds. What they add is
# memory. While a partition moves between workers its series vanish, and they come back under
# another `instance`. The recording rules drop that label, and the last verdict then stands for up
# to 15 minutes of silence. Unlike `keep_firing_for`, this does not delay a true recovery.
groups:
  - name: streamconf-stream
    rules:
      - record: name:streamconf_alert_firing:max
        expr: max by (name, alert) (streamconf_alert_firing)
      - record: name:streamconf_alert_firing:held
        expr: last_over_time(name:streamconf_alert_firing:max[15m])

      - record: partition:streamconf_keys_firing:max
        expr: max by (name, partition, alert) (streamconf_keys_firing)
      - record: name:streamconf_keys_firing:held
        expr: sum by (name, alert) (last_over_time(partition:streamconf_keys_firing:max[15m]))

      # A key's series also vanishes when it recovers. So this rule repeats its own last result,
      # but only for partitions that are silent.
      - record: partition_key:streamconf_key_alert_firing:held
        expr: |
          max by (name, partition, alert, key) (streamconf_key_alert_firing)
          or (
            partition_key:streamconf_key_alert_firing:held
            unless on (name, partition) streamconf_keys_firing
            and on (name, partition) last_over_time(partition:streamconf_keys_firing:max[15m])
          )
      # A series for each key that is named, and one without `key` that counts those beyond
      # --metrics-keys.
      - record: key:streamconf_keys_firing:held
        expr: |
          max by (name, alert, key) (partition_key:streamconf_key_alert_firing:held)
          or (
            name:streamconf_keys_firing:held
            - (
              count by (name, alert) (partition_key:streamconf_key_alert_firing:held)
              or 0 * name:streamconf_keys_firing:held
            )
            > 0
          )

      - alert: StreamconfUnderCoverage
        expr: name:streamconf_alert_firing:held{alert="under_coverage"} == 1
        labels: {severity: critical, scope: stream}
        annotations:
          summary: >-
            {{ $labels.name }}: too many labels fall outside their intervals.
          runbook_url: docs/runbook.md#streamconfundercoverage

      - alert: StreamconfOverCoverage
        expr: name:streamconf_alert_firing:held{alert="over_coverage"} == 1
        labels: {severity: info, scope: stream}
        annotations:
          summary: >-
            {{ $labels.name }}: the intervals are wider than they need be.
          runbook_url: docs/runbook.md#streamconfovercoverage

      - alert: StreamconfErrorGrowth
        expr: name:streamconf_alert_firing:held{alert="error_growth"} == 1
        labels: {severity: warning, scope: stream}
        annotations:
          summary: >-
            {{ $labels.name }}: the model's errors have grown.
          runbook_url: docs/runbook.md#streamconferrorgrowth

      - alert: StreamconfLabelsStopped
        expr: name:streamconf_alert_firing:held{alert="labels_stopped"} == 1
        labels: {severity: critical, scope: stream}
        annotations:
          summary: >-
            {{ $labels.name }}: predictions go on, but labels have stopped.
          runbook_url: docs/runbook.md#streamconflabelsstopped

      - alert: StreamconfLabelsUnmatched
        expr: name:streamconf_alert_firing:held{alert="labels_unmatched"} == 1
        labels: {severity: critical, scope: stream}
        annotations:
          summary: >-
            {{ $labels.name }}: many labels find no prediction.
          runbook_url: docs/runbook.md#streamconflabelsunmatched

      - alert: StreamconfTimesWrong
        expr: name:streamconf_alert_firing:held{alert="times_wrong"} == 1
        labels: {severity: warning, scope: stream}
        annotations:
          summary: >-
            {{ $labels.name }}: a run of predictions had wrong times.
          runbook_url: docs/runbook.md#streamconftimeswrong

      - alert: StreamconfKeyUnderCoverage
        expr: key:streamconf_keys_firing:held{alert="under_coverage"}
        for: 1m
        labels: {severity: warning, scope: key}
        annotations:
          summary: >-
            {{ $labels.name }}: too many labels fall outside their intervals for
            {{ with $labels.key }}the key {{ . }}{{ else }}{{ $value }} unnamed key(s){{ end }}.
          runbook_url: docs/runbook.md#streamconfkeyundercoverage

      - alert: StreamconfKeyOverCoverage
        expr: key:streamconf_keys_firing:held{alert="over_coverage"}
        for: 1m
        labels: {severity: info, scope: key}
        annotations:
          summary: >-
            {{ $labels.name }}: the intervals are wider than they need be for
            {{ with $labels.key }}the key {{ . }}{{ else }}{{ $value }} unnamed key(s){{ end }}.
          runbook_url: docs/runbook.md#streamconfkeyovercoverage

      - alert: StreamconfKeyErrorGrowth
        expr: key:streamconf_keys_firing:held{alert="error_growth"}
        for: 1m
        labels: {severity: warning, scope: key}
        annotations:
          summary: >-
            {{ $labels.name }}: the model's errors have grown for
            {{ with $labels.key }}the key {{ . }}{{ else }}{{ $value }} unnamed key(s){{ end }}.
          runbook_url: docs/runbook.md#streamconfkeyerrorgrowth

      - alert: StreamconfKeyLabelsStopped
        expr: key:streamconf_keys_firing:held{alert="labels_stopped"}
        for: 1m
        labels: {severity: warning, scope: key}
        annotations:
          summary: >-
            {{ $labels.name }}: predictions go on, but labels have stopped for
            {{ with $labels.key }}the key {{ . }}{{ else }}{{ $value }} unnamed key(s){{ end }}.
          runbook_url: docs/runbook.md#streamconfkeylabelsstopped
