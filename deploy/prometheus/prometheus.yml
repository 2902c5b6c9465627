global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # StreamconfWorkerDown needs this job name. List each worker, not a load balancer before them.
  - job_name: streamconf
    static_configs:
      - targets: ["127.0.0.1:9464"]
