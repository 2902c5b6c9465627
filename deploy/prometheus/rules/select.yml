# The job `streamconf select`, run with --metrics-file or --pushgateway.
groups:
  - name: streamconf-select
    rules:
      # 26 hours lets a daily job pass. The week's look-back keeps the alert up when the series
      # goes too, as with a dead cron host or a restarted Pushgateway.
      - alert: StreamconfSelectStale
        expr: |
          time() - max by (name) (
            max_over_time(streamconf_select_last_success_timestamp_seconds[7d])
          ) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }}: the select job has not succeeded for over 26 hours."
          runbook_url: docs/runbook.md#streamconfselectstale
