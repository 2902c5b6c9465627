global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: streamconf
    # The name has an address for each worker, so this follows --scale.
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464, refresh_interval: 10s}
